"""Operations on a 64-bit word that need it as plain halves."""

from __future__ import annotations

from kernloom.errors import SourceError
from kernloom.ir.builder import Builder, Values
from kernloom.ir.nodes import U32, Node


def _bit(b: Builder, condition: Node) -> Node:
    return b.op("select", condition, b.const(U32, 1), b.const(U32, 0))


def on_halves(b: Builder, op: str, operands: list[Values]) -> Values:
    if op not in ("add", "sub", "ltu", "leu"):
        what = "multiplication" if op == "mul" else "a shift by a run-time distance"
        raise SourceError(f"{what} is not available for u64; use u32 halves", b.origin.where)
    (low, high), (other_low, other_high) = operands
    if op == "add":
        total = b.op("add", low, other_low)
        return [total, b.op("add", b.op("add", high, other_high), _bit(b, b.op("ltu", total, low)))]
    if op == "sub":
        borrow = _bit(b, b.op("ltu", low, other_low))
        return [b.op("sub", low, other_low), b.op("sub", b.op("sub", high, other_high), borrow)]
    by_low, by_high = _bit(b, b.op(op, low, other_low)), _bit(b, b.op("ltu", high, other_high))
    return [b.op("ne", b.op("select", b.op("eq", high, other_high), by_low, by_high), 0)]
