"""Words whose every bit is a constant or a bit of another word, inverted or not.

Shifts, rotations, masks and byte swaps only rewire bits, so all ways to write one rearrangement give the same pattern.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import TypeVar

T = TypeVar("T")
WIDTH = 64
ZERO, ONE = 0, 1  # any other code names a bit of a source word, and is odd if that bit is inverted
Positions = tuple[int, ...]  # for each bit of a result, the bit that it takes, or -1 for zero


def code_of(source: int, bit: int) -> int:
    return 2 + 2 * (WIDTH * source + bit)


def place_of(code: int) -> tuple[int, int]:
    """Returns the source and the bit that a code names."""
    return divmod(code // 2 - 1, WIDTH)


class Pattern:
    """The wiring of a word: a code for each bit. Patterns are interned, so equal ones are identical."""

    __slots__ = ("codes", "inverted", "ones", "possible", "runs")

    def __init__(self, codes: tuple[int, ...]) -> None:
        self.codes = codes
        self.possible = sum(1 << bit for bit, code in enumerate(codes) if code != ZERO)
        self.ones = sum(1 << bit for bit, code in enumerate(codes) if code == ONE)
        self.inverted = sum((code & 1) << bit for bit, code in enumerate(codes))
        self.runs: dict[tuple[int, int], int] = {}  # (source, distance to the left) -> the mask of result bits
        for bit, code in enumerate(codes):
            if code > ONE:
                source, source_bit = place_of(code)
                self.runs[source, bit - source_bit] = self.runs.get((source, bit - source_bit), 0) | 1 << bit


def picked(pattern: Pattern, sources: Sequence[Sequence[T]], constant: T) -> list[T]:
    """Rewires sources that are given bit by bit. It inverts nothing, and puts `constant` for each constant bit."""
    return [sources[place_of(code)[0]][place_of(code)[1]] if code > ONE else constant for code in pattern.codes]


@cache
def pattern_of(codes: tuple[int, ...]) -> Pattern:
    return pattern_of(codes[:-1]) if codes and codes[-1] == ZERO else Pattern(codes)


@cache
def identity(possible: int) -> Pattern:
    return pattern_of(tuple(code_of(0, bit) * (possible >> bit & 1) for bit in range(possible.bit_length())))


@lru_cache(maxsize=4096)
def constant(value: int) -> Pattern:
    return pattern_of(tuple(value >> bit & 1 for bit in range(value.bit_length())))


def _renumbered(codes: list[int]) -> tuple[Pattern, tuple[int, ...]]:
    """Renumbers the sources in order of first use. Returns the pattern, and the old number of each source."""
    order = list(dict.fromkeys(place_of(code)[0] for code in codes if code > ONE))
    shifts = {old: code_of(new, 0) - code_of(old, 0) for new, old in enumerate(order)}
    return pattern_of(tuple(code + shifts[place_of(code)[0]] if code > ONE else code for code in codes)), tuple(order)


@lru_cache(maxsize=1 << 16)
def gathered(pattern: Pattern, positions: Positions) -> tuple[Pattern, tuple[int, ...]]:
    return _renumbered([pattern.codes[bit] if 0 <= bit < len(pattern.codes) else ZERO for bit in positions])


def _bit(op: str, a: int, b: int) -> int | None:
    a, b = sorted((a, b))
    if op == "add":
        return b if a == ZERO else None
    if op == "xor":
        return a ^ b if a <= ONE or a ^ b <= ONE else None
    absorbing = ZERO if op == "and" else ONE
    if a == absorbing or (a ^ b == ONE):
        return absorbing
    return b if a in (absorbing ^ ONE, b) else None


@lru_cache(maxsize=1 << 16)
def combined(op: str, a: Pattern, b: Pattern, sources: tuple[int, ...]) -> tuple[Pattern, tuple[int, ...]] | None:
    """Applies and, or, xor or add, or returns None if a bit needs a gate. `sources` renumbers b's sources to a's."""
    codes = []
    for position in range(max(len(a.codes), len(b.codes))):
        first, second = (p.codes[position] if position < len(p.codes) else ZERO for p in (a, b))
        if second > ONE:
            source, bit = place_of(second)
            second = code_of(sources[source], bit) | second & 1
        if (code := _bit(op, first, second)) is None:
            return None
        codes.append(code)
    return _renumbered(codes)
