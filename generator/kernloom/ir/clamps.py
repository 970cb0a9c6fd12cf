"""Recognises the selects that keep a signed word within constant limits, however their comparisons are written."""

from __future__ import annotations

from typing import NamedTuple

from kernloom.ir.nodes import Node
from kernloom.ir.ops import signed


class Clamp(NamedTuple):
    word: Node
    lowest: int
    highest: int


class _Limit(NamedTuple):
    """A select that gives `value` wherever `tested` passes it, and `otherwise` elsewhere."""

    tested: Node
    value: int
    is_lower: bool
    otherwise: Node


def _limit_of(node: Node) -> _Limit | None:
    if node.op != "select" or node.args[0].op not in ("lts", "les", "ltu", "leu"):
        return None
    (condition, yes, no), bits = node.args, node.type.bits
    x, y = condition.args
    tested, threshold = (x, y) if x.constant is None else (y, x)
    limit, otherwise = (no, yes) if yes.constant is None else (yes, no)
    if limit.constant is None or threshold.constant is None or tested.type != node.type:
        return None
    if condition.op.endswith("u") and (tested.possible_bits | threshold.constant) >> bits - 1:
        return None
    # The comparison tells the words below `cut` from the others.
    cut = signed(threshold.constant, bits) + (condition.op.startswith("le") == (tested is x))
    value, is_lower = signed(limit.constant, bits), (tested is x) == (limit is yes)
    return _Limit(tested, value, is_lower, otherwise) if cut in (value, value + 1) else None


def clamp_of(node: Node) -> Clamp | None:
    """Returns the clamp that one select, or two nested ones, amount to."""
    if not (outer := _limit_of(node)):
        return None
    inner, half = _limit_of(outer.otherwise), 1 << node.type.bits - 1
    if inner and inner.tested is inner.otherwise and outer.tested in (inner.tested, outer.otherwise):
        lower, upper = (outer, inner) if outer.is_lower else (inner, outer)
        if inner.is_lower != outer.is_lower and lower.value <= upper.value:
            return Clamp(inner.tested, lower.value, upper.value)
    limits = (outer.value, half - 1) if outer.is_lower else (-half, outer.value)
    return Clamp(outer.tested, *limits) if outer.tested is outer.otherwise else None
