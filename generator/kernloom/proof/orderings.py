"""Decides a lemma whose inputs are only compared and selected, by trying every ordering of them, or zeros and ones."""

from __future__ import annotations

from functools import cache
from typing import Any

import numpy as np

from kernloom.ir.slicing.circuits import truth_table
from kernloom.proof.cones import Cone, terms_below
from kernloom.symbolic import lanes
from kernloom.symbolic.terms import COMPARATORS, Term, Value, possible_of

_MOST_INPUTS, _MOST_LEAVES = 7, 24  # for every ordering, and for zeros and ones
_ON_RANKS: dict[str, Any] = {"mi": np.minimum, "ma": np.maximum, "lt": np.less, "eq": np.equal}


@cache
def _rankings(count: int) -> Any:
    """Returns one column for each ordering of `count` values, ties included, with the rank of each value."""
    ranks = np.indices((count,) * count, np.uint8).reshape(count, -1)
    used = np.bitwise_or.reduce(1 << ranks)
    return ranks[:, used & (used + 1) == 0]


def _is_flag(value: Value) -> bool:
    return possible_of(value) <= 1


def _are_words(*values: Value) -> bool:
    return all(isinstance(value, Term) and not _is_flag(value) for value in values)


def _compares(term: Term) -> bool:
    return (term.op in COMPARATORS or term.op in ("ltu", "lts", "eq")) and _are_words(*term.args)


def _depends_on_order_alone(term: Term) -> bool:
    is_logic = len(term.args) <= 3 and all(map(_is_flag, (term, *term.args)))
    return is_logic or _compares(term) or (term.op == "select" and _are_words(*term.args[1:]))


def _apply(term: Term, args: list[Any]) -> Any:
    if _compares(term):
        return _ON_RANKS[term.op[:2]](*args).view(np.uint8)
    if term.op == "select":
        return np.where(*args).astype(np.uint8)
    rows = np.arange(lanes.LANES, dtype=np.uint64)
    results = lanes.MEANINGS[term.op](term.attr, *(rows >> position & 1 for position in range(len(args))))
    return results.astype(np.uint8)[sum(arg << position for position, arg in enumerate(args))]


def _cone_of_comparisons(sides: tuple[Value, Value], given: Value) -> Cone | None:
    """Returns the cone down to the inputs, or None if a term in it depends on more than their order."""
    inner, leaves = list[Term](), list[Term]()
    for term in terms_below(*sides, given):
        (inner if term.args else leaves).append(term)
        if len(leaves) > _MOST_INPUTS or not (_depends_on_order_alone(term) if term.args else _are_words(term)):
            return None
    return Cone(sides, given, sorted(inner, key=lambda term: term.index), leaves)


def holds_in_every_order(sides: tuple[Value, Value], given: Value) -> bool | None:
    """Whether the sides are equal wherever `given` holds, or None if this method cannot tell."""
    if not (_are_words(*sides) or all(map(_is_flag, sides))) or not (cone := _cone_of_comparisons(sides, given)):
        return None
    if len({(term.op[-1], term.attr) for term in cone.inner if _compares(term) and term.op != "eq"}) != 1:
        return None  # signed and unsigned comparisons give different orders
    ranks = dict(zip(cone.leaves, _rankings(len(cone.leaves)), strict=True))
    first, second, holds = cone.evaluate(ranks, int, _apply)
    return not np.any((first != second) & (holds != 0))


def is_proved_by_zeros_and_ones(cone: Cone) -> bool:
    """Applies the 0-1 principle: minima and maxima that agree on zeros and ones agree on all numbers."""
    orders = {(term.op[-1], term.attr) if term.op in COMPARATORS else None for term in cone.inner}
    has_constants = not all(isinstance(side, Term) for side in cone.sides)
    if cone.given != 1 or has_constants or len(orders) != 1 or None in orders or len(cone.leaves) > _MOST_LEAVES:
        return False
    leaves = {leaf: truth_table(position, len(cone.leaves)) for position, leaf in enumerate(cone.leaves)}
    first, second, _ = cone.evaluate(leaves, int, lambda term, x: x[0] & x[1] if term.op[:3] == "min" else x[0] | x[1])
    return first == second
