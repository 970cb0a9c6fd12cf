"""Improves the register numbers of a whole program, so that moves vanish and short encodings fit.

A step exchanges two numbers along a chain of stays that overlap, which keeps the allocation valid. Chains
run through calls, so this also settles each private routine's convention. The steps are seeded and counted:
the result never depends on the machine or the clock.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from random import Random
from typing import NamedTuple

from kernloom.machine.code import Instruction, Procedure, Register, pairs_of
from kernloom.machine.liveness import Liveness, interference
from kernloom.machine.target import InstructionSet

_STEPS_FOR_EACH_STAY = 120
_MOST_STEPS = 90_000
_LONGEST_CHAIN = 400
_SHORT_SAVES = 2  # bytes, the unit of all costs here

Way = tuple[tuple[int, ...], int, int]  # stays that must be low, and two that must be equal


class Wish(NamedTuple):
    """Costs `weight` unless one of its `ways` holds."""

    weight: float
    ways: tuple[Way, ...]


def _members(mask: int) -> Iterator[int]:
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def _call_frequencies(procedures: Sequence[Procedure]) -> dict[Procedure, float]:
    frequencies = {procedure: float(procedure.exported) for procedure in procedures}
    for procedure in reversed(procedures):
        for block in procedure.blocks:
            for instruction in block.instructions:
                if instruction.callee:
                    frequencies[instruction.callee] += frequencies[procedure] * block.weight
    return frequencies


class _Problem:
    """Stays are numbered in order of appearance, and a set of them is a bit mask."""

    def __init__(self, procedures: Sequence[Procedure], isa: InstructionSet, cycle_cost: float) -> None:
        own = {p: [*p.params, *(r for i in p.instructions() for r in i.registers)] for p in procedures}
        self.stays = list(dict.fromkeys(stay for stays in own.values() for stay in stays))
        self._index = {stay: i for i, stay in enumerate(self.stays)}
        self.conflicts = [0] * len(self.stays)
        self.allowed = [{s.number} if s.is_pinned else set[int | None](isa.allocatable) for s in self.stays]
        self.wishes: list[Wish] = []
        self.copies: list[list[tuple[int, float]]] = [[] for _ in self.stays]
        for procedure, frequency in _call_frequencies(procedures).items():
            self._add_conflicts(procedure, own, isa)
            for block in procedure.blocks:
                for instruction in block.instructions:
                    self._add_wishes(instruction, _SHORT_SAVES + cycle_cost * frequency * block.weight)

    def _forbid(self, stays: Sequence[Register], numbers: set[int | None]) -> None:
        for stay in stays:
            if not stay.is_pinned and stay in self._index:
                self.allowed[self._index[stay]] -= numbers

    def _add_conflicts(self, procedure: Procedure, own: dict[Procedure, list[Register]], isa: InstructionSet) -> None:
        index = self._index
        for stay, others in interference(procedure).items():
            self.conflicts[index[stay]] |= sum(1 << index[other] for other in others)
        for instruction, live in Liveness(procedure).walk():
            if instruction.callee:
                survivors = [stay for stay in live.difference(instruction.writes) if not stay.is_pinned]
                inside = {index[s] for p in instruction.callee.with_callees() for s in own[p] if not s.is_pinned}
                for group, others in ((inside, [index[s] for s in survivors]), ([index[s] for s in survivors], inside)):
                    mask = sum(1 << other for other in others)
                    for member in group:
                        self.conflicts[member] |= mask
                self._forbid([*survivors, *instruction.registers], {isa.link})
        # A number that is not in use yet would cost a push and a pop.
        unsaved: set[int | None] = {n for n in (*isa.callee_saved, isa.link) if n not in procedure.clobbers}
        for reached in procedure.with_callees() if procedure.exported else ():
            self._forbid(own[reached], unsaved)
        self._forbid(own[procedure], unsaved & {isa.link})

    def _add_wishes(self, instruction: Instruction, move_cost: float) -> None:
        for destination, source in pairs_of(instruction):
            a, b = self._index[destination], self._index[source]
            self.wishes.append(Wish(move_cost, (((), a, b),)))
            self.copies[a].append((b, move_cost))
            self.copies[b].append((a, move_cost))
        operands, ways = instruction.operands, []
        for short in instruction.form.shorts:
            if short.fits(operands):
                first, second = (self._index[operands[position]] for position in short.same or (0, 0))
                ways.append((tuple(self._index[operands[position]] for position in short.low), first, second))
        if ways:
            self.wishes.append(Wish(_SHORT_SAVES, tuple(ways)))


class _Search:
    def __init__(self, problem: _Problem, isa: InstructionSet) -> None:
        self._problem, self._isa, self._random = problem, isa, Random(0).random
        self.numbers = [stay.number or 0 for stay in problem.stays]
        self._is_low = [number in isa.low for number in range(len(isa.registers))]
        self._holders = [0] * len(isa.registers)
        for stay, number in enumerate(self.numbers):
            self._holders[number] |= 1 << stay
        self._wishes_of: list[list[int]] = [[] for _ in problem.stays]
        for position, wish in enumerate(problem.wishes):
            for stay in {stay for low, a, b in wish.ways for stay in (*low, a, b)}:
                self._wishes_of[stay].append(position)
        self._costs = [self._cost(wish) for wish in problem.wishes]
        self.total = sum(self._costs)

    def _cost(self, wish: Wish) -> float:
        numbers, is_low = self.numbers, self._is_low
        for low, a, b in wish.ways:
            if numbers[a] == numbers[b]:
                for stay in low:
                    if not is_low[numbers[stay]]:
                        break
                else:
                    return 0
        return wish.weight

    def _chain(self, start: int, other: int, glue: float) -> list[int] | None:
        """All that must change with `start`, and all that a copy dearer than `glue` ties to those."""
        problem, numbers = self._problem, self.numbers
        both = numbers[start] + other
        outside, chain = (self._holders[numbers[start]] | self._holders[other]) ^ 1 << start, [start]
        for stay in chain:
            if both - numbers[stay] not in problem.allowed[stay] or len(chain) > _LONGEST_CHAIN:
                return None
            reached = problem.conflicts[stay]
            for partner, weight in problem.copies[stay]:
                if weight > glue and numbers[partner] == numbers[stay] and len(problem.allowed[partner]) > 1:
                    reached |= 1 << partner
            if reached := reached & outside:
                outside ^= reached
                chain.extend(_members(reached))
        return chain

    def _exchange(self, start: int, other: int, glue: float, tolerance: float) -> None:
        numbers, first = self.numbers, self.numbers[start]
        if first == other or not (chain := self._chain(start, other, glue)):
            return
        for stay in chain:
            numbers[stay] = first + other - numbers[stay]
        touched = {position for stay in chain for position in self._wishes_of[stay]}
        costs = {position: self._cost(self._problem.wishes[position]) for position in touched}
        change = sum(cost - self._costs[position] for position, cost in costs.items())
        if change > tolerance:
            for stay in chain:
                numbers[stay] = first + other - numbers[stay]
            return
        mask = sum(1 << stay for stay in chain)
        self._holders[first] ^= mask
        self._holders[other] ^= mask
        self.total += change
        for position, cost in costs.items():
            self._costs[position] = cost

    def _pick(self, items: Sequence[int]) -> int:
        return items[int(self._random() * len(items))]

    def run(self) -> list[int]:
        wishes, random = self._problem.wishes, self._random
        steps = min(_MOST_STEPS, _STEPS_FOR_EACH_STAY * len(self.numbers))
        best, best_total = self.numbers[:], self.total
        unmet: list[int] = []
        for step in range(steps):
            if step % 64 == 0:
                # Dear wishes are drawn more often.
                unmet = [p for p, cost in enumerate(self._costs) if cost for _ in range(min(int(cost), 16) // 2)]
                if not unmet:
                    break
            wish = wishes[self._pick(unmet)]
            low, a, b = wish.ways[int(random() * len(wish.ways))]
            start = self._pick((*low, a, b))
            wanted = self.numbers[a + b - start] if start in (a, b) else self.numbers[start]
            if wanted == self.numbers[start] or random() < 0.5:
                wanted = self._pick(self._isa.allocatable)
            glue = (0, wish.weight - 1, wish.weight)[int(random() * 3)]
            heat = 1 - step / steps
            self._exchange(start, wanted, glue, heat * wish.weight * random() ** 8 * 2)
            if self.total < best_total:
                best, best_total = self.numbers[:], self.total
        return best


def recolour(procedures: Sequence[Procedure], isa: InstructionSet, goal: str) -> None:
    """`procedures` lists each callee before its callers."""
    problem = _Problem(procedures, isa, cycle_cost=4 if goal == "speed" else 1 / 64)
    for stay, number in zip(problem.stays, _Search(problem, isa).run(), strict=True):
        stay.number = number
