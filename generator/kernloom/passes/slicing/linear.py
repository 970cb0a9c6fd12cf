"""Factors linear maps of bytes over GF(2) into steps that each XOR one bit into another.

On bitsliced words such a step needs no spare register, and a mask lets it serve some of several maps at once.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from itertools import permutations
from typing import NamedTuple

Matrix = int  # byte j is the image of bit j
IDENTITY: Matrix = 0x8040201008040201
_COLUMN, _ROW = 0xFF, 0x0101010101010101
_BEAM_WIDTH, _MOST_STEPS = 16, 64


class XorStep(NamedTuple):
    """XORs bit `source` into bit `target`, in those of the `maps` that it lists."""

    target: int
    source: int
    maps: frozenset[Matrix]


class Factors(NamedTuple):
    """The steps that compute a map. After them, bit i of the result is at `places[i]`."""

    steps: list[XorStep]
    places: list[int]


def span(basis: Sequence[int]) -> list[int]:
    """Tabulates the linear map that takes bit j to `basis[j]`."""
    table = [0]
    for vector in basis:
        table += [entry ^ vector for entry in table]
    return table


def inverse_of(matrix: Matrix) -> Matrix:
    table = span(matrix.to_bytes(8, "little"))
    return int.from_bytes([table.index(1 << bit) for bit in range(8)], "little")


def _shifts(target: int, source: int, is_first: bool) -> tuple[int, int, int]:
    """A step before a map adds one column to another, and a step after it one row: `m ^ (m >> down & kept) << up`."""
    return (8 * target, _COLUMN, 8 * source) if is_first else (source, _ROW, target)


_Move = tuple[int, int, bool]
_MOVES = {
    (*pair, is_first): (_shifts(*pair, is_first), _shifts(*pair, not is_first))  # on a matrix, and on its inverse
    for pair in permutations(range(8), 2)
    for is_first in (False, True)
}


class _Rest(NamedTuple):
    """What is left of each map, with its inverse, once some steps are taken off its two ends."""

    matrices: tuple[tuple[Matrix, Matrix], ...]
    first: tuple[XorStep, ...] = ()
    last: tuple[XorStep, ...] = ()

    def after(self, move: _Move, chosen: Sequence[int], maps: Sequence[Matrix]) -> _Rest:
        if not any(chosen):
            return self
        matrices = tuple(
            (m ^ (m >> down & kept) << up, n ^ (n >> down_n & kept_n) << up_n) if is_chosen else (m, n)
            for (down, kept, up), (down_n, kept_n, up_n) in [_MOVES[move]]
            for (m, n), is_chosen in zip(self.matrices, chosen, strict=True)
        )
        step = XorStep(*move[:2], frozenset(each for each, is_chosen in zip(maps, chosen, strict=True) if is_chosen))
        if move[2]:
            return _Rest(matrices, (*self.first, step), self.last)
        return _Rest(matrices, self.first, (step, *self.last))

    def options(self, goal: Matrix) -> Iterator[tuple[int, _Move, list[bool]]]:
        """Gives the bits that differ from the goal after each move that helps, and the maps that should take it."""
        now = [(m ^ goal).bit_count() + (n ^ goal).bit_count() for m, n in self.matrices]
        then = [
            [
                (m ^ goal ^ (m >> down & kept) << up).bit_count()
                + (n ^ goal ^ (n >> down_n & kept_n) << up_n).bit_count()
                for (down, kept, up), (down_n, kept_n, up_n) in _MOVES.values()
            ]
            for m, n in self.matrices
        ]
        for move, counts in zip(_MOVES, zip(*then, strict=True), strict=True):
            if any(chosen := list(map(int.__le__, counts, now))):
                yield sum(map(min, counts, now)), move, chosen


def _searched(maps: Sequence[Matrix], goal: Matrix) -> _Rest:
    """Runs a beam search until every map is a permutation, which is the identity if that is the goal."""
    beam = [_Rest(tuple((matrix, inverse_of(matrix)) for matrix in maps))]
    seen = {beam[0].matrices}
    for _ in range(_MOST_STEPS):
        if all((m ^ goal).bit_count() == (IDENTITY ^ goal).bit_count() for m, _ in beam[0].matrices):
            return beam[0]
        options = sorted((*option, number) for number, rest in enumerate(beam) for option in rest.options(goal))
        following = list[_Rest]()
        for _, move, chosen, number in options:
            if (rest := beam[number].after(move, chosen, maps)).matrices not in seen:
                seen.add(rest.matrices)
                following.append(rest)
            if len(following) == _BEAM_WIDTH:
                break
        beam = following or beam
    return _eliminated(beam[0], maps)


def _eliminated(rest: _Rest, maps: Sequence[Matrix]) -> _Rest:
    """Gauss-Jordan elimination finishes what the search could not."""
    for pivot in range(8):
        for row in range(pivot + 1, 8):
            columns = [m >> 8 * pivot for m, _ in rest.matrices]
            rest = rest.after((pivot, row, False), [~column >> pivot & column >> row & 1 for column in columns], maps)
        for row in sorted(set(range(8)) - {pivot}):
            rest = rest.after((row, pivot, False), [m >> 8 * pivot + row & 1 for m, _ in rest.matrices], maps)
    return rest


def factors_of(matrix: Matrix) -> Factors:
    """Factors a single invertible map, for which a new order of the bits costs nothing."""
    rest = _searched([matrix], goal=0)
    places = [column.bit_length() - 1 for column in rest.matrices[0][1].to_bytes(8, "little")]
    last = [XorStep(places[step.target], places[step.source], step.maps) for step in rest.last]
    return Factors([*rest.first, *last], places)


@cache
def shared_steps(maps: tuple[Matrix, ...]) -> list[XorStep]:
    """Factors several invertible maps together, and leaves each bit in its place."""
    others = sorted(set(maps) - {IDENTITY})
    rest = _searched(others, goal=IDENTITY)
    return [*rest.first, *rest.last]
