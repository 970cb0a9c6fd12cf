"""Factors an XOR of rotations of one word.

Such a sum is a polynomial modulo x^32 + 1, in which x^n is a rotation by n. A chain builds it in steps of one XOR,
each of which adds a rotation of the word or of the sum so far. The search runs backwards: it drops a term, or divides.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache, reduce
from math import gcd
from operator import xor
from typing import NamedTuple

from kernloom.ir.ops import MEANINGS, set_bits
from kernloom.ir.slicing.operations import WORD

_BEAM = 48  # how many quotients with the fewest terms are divided again
_DIVISIONS = 3


class Link(NamedTuple):
    distance: int
    adds_the_sum: bool = False  # or else the word


Chain = tuple[Link, ...]


def times_x(polynomial: int, power: int) -> int:
    return MEANINGS["ror"](WORD, polynomial, -power)


@cache
def _division(distance: int) -> tuple[list[int], list[int]]:
    """Prepares division by 1 + x^distance. Returns the cycles of powers that it links, and each power's quotient."""
    cycles, shares = [], [0] * WORD
    for first in range(number := gcd(distance, WORD)):
        rest = 0
        for step in reversed(range(WORD // number)):
            power = (first + step * distance) % WORD
            shares[power] = rest = rest | 1 << power
        cycles.append(rest)
    return cycles, shares


def _quotients(polynomial: int) -> Iterator[tuple[int, Chain]]:
    """Yields the quotients by each 1 + x^n that divides the polynomial, or does once a term is added to it."""
    terms = set_bits(polynomial)
    for distance in range(1, WORD // 2 + 1):
        cycles, shares = _division(distance)  # It divides if each cycle holds an even number of terms.
        if len(odd := [cycle for cycle in cycles if (polynomial & cycle).bit_count() % 2]) > 1:
            continue
        partial = reduce(xor, (shares[power] for power in terms), 0)
        for added, share in [((Link(power),), shares[power]) for power in set_bits(odd[0])] if odd else [((), 0)]:
            quotient = partial ^ share
            for cycle in cycles:  # a whole cycle more or less makes no difference
                quotient ^= cycle * (2 * (quotient & cycle).bit_count() > cycle.bit_count())
            if quotient:
                yield quotient, (Link(distance, adds_the_sum=True), *added)


@cache
def _shortest(polynomial: int) -> Chain:
    def length(state: tuple[int, Chain]) -> int:
        return state[0].bit_count() + len(state[1])

    beam: list[tuple[int, Chain]] = [(polynomial, ())]
    best = beam[0]
    for _ in range(_DIVISIONS):
        divided = {quotient: links + later for rest, later in beam for quotient, links in _quotients(rest)}
        beam = sorted(divided.items(), key=length)[:_BEAM]
        best = min([best, *beam], key=length)
    return (*map(Link, set_bits(best[0])), *best[1])


def chain_for(polynomial: int) -> Chain:
    """Finds a short chain that builds a polynomial from zero. All rotations of a polynomial share one search."""
    rotation = min(range(WORD), key=lambda power: times_x(polynomial, -power))
    links = _shortest(times_x(polynomial, -rotation))
    return tuple(link if link.adds_the_sum else Link((link.distance + rotation) % WORD) for link in links)
