"""Finds networks of exchanges for a permutation of the bits of some words.

A bit's index has five bits for its position, and above them its word's number. One layer of exchanges makes two
bits of every index trade places.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from itertools import product
from typing import NamedTuple

from kernloom.ir.slicing.operations import WORD, Sources, inverse

POSITION_BITS = 5
_LONG_CYCLE = 4  # For a cycle of this many position bits, a detour through the word's number is shorter.


class Exchange(NamedTuple):
    """Swaps the `mask` bits of word `low` with those `distance` higher in word `high`, which may be the same word."""

    high: int
    low: int
    distance: int
    mask: int


class Rotation(NamedTuple):
    word: int
    distance: int  # to the right


class Network(NamedTuple):
    steps: tuple[Exchange | Rotation, ...]
    results: tuple[int, ...]  # which word ends up as each result

    def backwards(self) -> Network:
        names = inverse(self.results)
        steps = [
            Rotation(names[step.word], -step.distance % WORD)
            if isinstance(step, Rotation)
            else step._replace(high=names[step.high], low=names[step.low])
            for step in reversed(self.steps)
        ]
        return Network(tuple(steps), names)


class _Routing:
    """Records exchanges, and tracks where each bit still has to go after them."""

    def __init__(self, goals: Sources) -> None:
        self.goals, self.words = list(goals), len(goals) // WORD
        self.steps: list[Exchange | Rotation] = []
        self.index_bits = range((len(goals) & -len(goals)).bit_length() - 1)  # those that pair all bits up

    def swap(self, pairs: list[tuple[int, int]]) -> None:
        masks = Counter[tuple[int, int, int]]()
        for pair in pairs:
            low, high = sorted(pair, key=lambda index: index % WORD)
            self.goals[low], self.goals[high] = self.goals[high], self.goals[low]
            masks[high // WORD, low // WORD, high % WORD - low % WORD] |= 1 << low % WORD
        self.steps += [Exchange(*place, mask) for place, mask in masks.items()]

    def _trade(self, first: int, second: int, inverts: int) -> None:
        """Adds a layer in which two bits of each index trade places, and both are inverted if `inverts` is 1."""
        moving = (i for i in range(len(self.goals)) if not i >> first & 1 and i >> second & 1 != inverts)
        self.swap([(i, i ^ (1 << first | 1 << second)) for i in moving])

    def _holder(self, bit: int) -> int:
        """Finds the bit of the current index that determines `bit` of the goal."""
        return next(held for held in self.index_bits if (self.goals[1 << held] ^ self.goals[0]) >> bit & 1)

    def _cycle_length(self, bit: int) -> int:
        length, held = 1, self._holder(bit)
        while held != bit:
            length, held = length + 1, self._holder(held)
        return length

    def reach_positions(self) -> None:
        """Moves every bit to its position within a word. Each layer settles one bit of the position."""
        while wrong := [bit for bit in range(POSITION_BITS) if self._holder(bit) != bit or self.goals[0] >> bit & 1]:
            bit = max(wrong, key=lambda bit: (self._holder(bit) >= POSITION_BITS, bit))
            held = self._holder(bit)
            if held == bit:
                self.swap([(i, i | 1 << bit) for i in range(len(self.goals)) if not i >> bit & 1])
            elif held < POSITION_BITS and self.words % 2 == 0 and self._cycle_length(bit) >= _LONG_CYCLE:
                self._trade(bit, POSITION_BITS, 0)
            else:
                self._trade(bit, held, self.goals[0] >> bit & 1)

    def reach_words(self) -> tuple[int, ...]:
        """Makes each word the result of which it has the most bits, and exchanges the rest with other words."""
        homes: dict[int, int] = {}
        for (result, word), _ in Counter((goal // WORD, i // WORD) for i, goal in enumerate(self.goals)).most_common():
            if result not in homes and word not in homes.values():
                homes[result] = word
        spare = (word for word in range(self.words) if word not in homes.values())
        results = tuple(homes[result] if result in homes else next(spare) for result in range(self.words))
        for result, home in enumerate(results):
            strays = (i for i, goal in enumerate(self.goals) if goal // WORD == result and i // WORD != home)
            self.swap([(i, home * WORD + i % WORD) for i in strays])
        return results


def _rotations_after(goals: Sources, position_of: Callable[[int], int]) -> dict[int, int] | None:
    """Finds the rotation that finishes each result once its bits are at those positions, if there is one."""
    rotations: dict[int, int] = {}
    for index, goal in enumerate(goals):
        distance = (position_of(index) - goal) % WORD
        if rotations.setdefault(goal // WORD, distance) != distance:
            return None
    return rotations


def _by_index_bits(goals: Sources) -> Iterator[Network]:
    """Yields networks for a permutation in which each final position is bits of the index, up to a rotation."""
    first, index_bits = inverse(goals)[:WORD], _Routing(goals).index_bits
    for rotation in range(WORD):
        rotated = first[-rotation:] + first[:-rotation]
        differences = [rotated[1 << bit] ^ rotated[0] for bit in range(POSITION_BITS)]
        for holders in _holders(differences, index_bits):

            def position_of(index: int, holders: tuple[int, ...] = holders, origin: int = rotated[0]) -> int:
                return sum(((index ^ origin) >> held & 1) << bit for bit, held in enumerate(holders))

            if (rotations := _rotations_after(goals, position_of)) is not None:
                routing = _Routing(tuple(goal - goal % WORD + position_of(i) for i, goal in enumerate(goals)))
                routing.reach_positions()
                results = routing.reach_words()
                last = [Rotation(results[result], distance) for result, distance in sorted(rotations.items())]
                yield Network((*routing.steps, *last), results)


def _holders(differences: list[int], index_bits: range) -> Iterator[tuple[int, ...]]:
    """Yields the choices of an index bit for each position bit, given how the index changes with each of those."""
    choices, taken = list[list[int]](), 0
    for difference in differences:
        choices.append([held for held in index_bits if (difference & ~taken) >> held & 1])
        taken |= difference
    return (holders[::-1] for holders in product(*reversed(choices)))


def _benes(goals: Sources) -> Network:
    """Routes any permutation of 2^n bits through a Benes network of 2n - 1 layers, with no needless exchange."""
    routing = _Routing(goals)
    for bit in reversed(routing.index_bits[1:]):
        # Two bits whose goals differ only in this bit, and in those above, must go through different halves.
        half, sides = 1 << bit, dict[int, int]()
        holders = {i & -2 * half | goal % (2 * half): i for i, goal in enumerate(routing.goals)}
        for i in range(len(goals)):
            while i not in sides:
                sides[i], sides[i ^ half] = 0, 1
                i = holders[i & -2 * half | routing.goals[i ^ half] % (2 * half) ^ half]
        routing.swap([(i, i | half) for i in range(len(goals)) if not i & half and sides[i]])
    for bit in routing.index_bits:
        routing.swap([(i, i | 1 << bit) for i, goal in enumerate(routing.goals) if goal >> bit & ~i >> bit & 1])
    return Network(tuple(routing.steps), tuple(range(routing.words)))


def networks_for(sources: Sources) -> Iterator[Network]:
    """Yields candidate networks for a permutation of the bits of some whole words."""
    yield from _by_index_bits(inverse(sources))
    yield from (network.backwards() for network in _by_index_bits(sources))
    if len(sources).bit_count() == 1:
        yield _benes(inverse(sources))
        yield _benes(sources).backwards()
