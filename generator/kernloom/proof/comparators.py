"""Decides a cone of minima and maxima. Two such functions that agree on zeros and ones agree on all numbers."""

from __future__ import annotations

from kernloom.proof.cones import Cone
from kernloom.symbolic.terms import COMPARATORS, Term

MOST_LEAVES = 24


def _column(position: int, leaves: int) -> int:
    """One bit for each assignment of zeros and ones: the value that it gives to this leaf."""
    column, length = (1 << (1 << position)) - 1 << (1 << position), 2 << position
    while length < 1 << leaves:
        column, length = column | column << length, 2 * length
    return column


def is_proved_by_zeros_and_ones(cone: Cone) -> bool:
    orders = {(term.op[-1], term.attr) if term.op in COMPARATORS else None for term in cone.inner}
    has_constants = not all(isinstance(side, Term) for side in cone.sides)
    if cone.given != 1 or has_constants or len(orders) != 1 or None in orders or len(cone.leaves) > MOST_LEAVES:
        return False
    leaves = {leaf: _column(position, len(cone.leaves)) for position, leaf in enumerate(cone.leaves)}
    first, second, _ = cone.evaluate(leaves, int, lambda term, x: x[0] & x[1] if term.op[:3] == "min" else x[0] | x[1])
    return first == second
