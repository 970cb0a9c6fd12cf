"""Decides a cone in which each result bit depends on few input bits, as in parallel S-boxes, by trying all values.

Input bits that no result bit combines can take the same values, so one enumeration covers all of them at once.
"""

from __future__ import annotations

from functools import reduce
from itertools import count, zip_longest
from operator import or_

import numpy as np

from kernloom.ir.ops import set_bits
from kernloom.proof.cones import BITWISE, Cone
from kernloom.symbolic import lanes
from kernloom.symbolic.terms import Term
from kernloom.symbolic.wires import WIDTH, picked

_MOST_BITS = 10
Supports = list[int]  # for each bit of a word, a mask of the leaves' bits that it depends on


def _supports(term: Term, args: list[Supports]) -> Supports:
    if term.op == "wires":
        return picked(term.attr, args, 0)
    if term.op == "lookup":
        return [reduce(or_, args[0])] * term.possible.bit_length()
    return [a | b for a, b in zip_longest(*args, fillvalue=0)]


def _colours(supports: set[int]) -> dict[int, int]:
    """Colours the input bits greedily, so that two bits in the same support get different colours."""
    members, colours = {support: set_bits(support) for support in supports}, dict[int, int]()
    for bit in sorted({bit for bits in members.values() for bit in bits}):
        taken = {colours.get(other) for support in supports if support >> bit & 1 for other in members[support]}
        colours[bit] = next(colour for colour in count() if colour not in taken)
    return colours


def is_proved_by_exhaustion(cone: Cone) -> bool:
    cone = cone.above_indices()
    if cone.given != 1 or any(term.op not in BITWISE for term in cone.inner):
        return False
    sides = cone.evaluate(cone.variables(), lambda constant: [], _supports)[:2]
    supports = {a | b for a, b in zip_longest(*sides, fillvalue=0)}
    if any(support.bit_count() > _MOST_BITS for support in supports):
        return False
    colours = _colours(supports)
    if (used := len(set(colours.values()))) > _MOST_BITS:
        return False
    assignments = np.arange(1 << used, dtype=np.uint64)
    values: dict[Term, lanes.Lanes] = {leaf: np.zeros_like(assignments) for leaf in cone.leaves}
    for variable, colour in colours.items():
        values[cone.leaves[variable // WIDTH]] |= (assignments >> colour & 1) << variable % WIDTH
    first, second, _ = cone.on_samples(values)
    return not np.any(first != second)
