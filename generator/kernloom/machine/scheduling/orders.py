"""Enumerates the orders that a block may take, one instruction at a time, within a number of registers.

An instruction may go early only if the rest could still follow in the given order without more registers, so no order
is a dead end. None overtakes more than a window of others, so a set of them is a small mask, however long the block.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import NamedTuple

from kernloom.machine.code import FLAGS, Instruction, Register
from kernloom.machine.scheduling.dependence import must_keep_order

FAR = 128  # a value that nothing mentions for so many instructions can spill at little cost
WINDOW = 20  # how far an instruction may move up; a wider window fills the registers with work that is begun too early

Unit = list[Instruction]  # what is scheduled as one: an instruction, or a run of conditional ones
Trail = tuple[int, "Trail"] | None  # the positions scheduled so far, as a linked list that starts at the latest


class Done(NamedTuple):
    """The units that are scheduled already."""

    first: int  # the first unit that is not scheduled
    later: int  # a bit for each unit from `first` on, which is set if it is scheduled
    live: int  # how many values are live after the scheduled units


def unwound(trail: Trail) -> list[int]:
    """Returns the positions of a trail in the order in which they were scheduled."""
    backwards = []
    while trail:
        position, trail = trail
        backwards.append(position)
    return backwards[::-1]


def _live_ranges(units: Sequence[Unit], at_end: Mapping[Register, int]) -> Iterator[list[int]]:
    """Yields for each live range the units that mention it. A mention in another block is a window away."""
    current: dict[Register, list[int]] = {}
    for position, unit in enumerate(units):
        for instruction in unit:
            for register in (r for r in dict.fromkeys(instruction.reads + instruction.writes) if not r.is_pinned):
                is_read = register in instruction.reads
                mentions = current.setdefault(register, [-WINDOW] if is_read and not register.rematerialise else [])
                if mentions and (not is_read or position - mentions[-1] >= FAR):
                    yield mentions
                    mentions = current[register] = []
                mentions.append(position)
    for register, distance in at_end.items():
        if register in current:
            is_held = len(units) - current[register][-1] < FAR
        else:
            is_held = len(units) + distance < FAR and not (register.is_pinned or register.rematerialise)
        if is_held:
            current.setdefault(register, [-WINDOW]).append(len(units) + WINDOW)
    yield from current.values()


def mask_around(position: int, others: Iterable[int]) -> int:
    """Returns `others` as a mask with `position` in its middle. Those that are further off take its outermost bits.

    Whenever `position` may be scheduled, what the lowest bit stands for is done, and what the highest does is not.
    """
    return sum({1 << min(max(other - position + WINDOW, 0), 2 * WINDOW) for other in others})


def _done_around(done: Done, position: int) -> int:
    """Returns the scheduled units as a mask with `position` in its middle."""
    return (((done.later + 1) << WINDOW) - 1) >> (position - done.first)


def _predecessors(units: Sequence[Unit], at_end: Mapping[Register, int]) -> list[list[int]]:
    """Returns for each unit those within a window that it must follow."""
    # Copies for the next block stay at the end, where they can vanish, and so does a test that its branch may absorb.
    end = len(units)
    while end and ((last := units[end - 1][-1]).kind == "moves" or (FLAGS in at_end and last.writes == [FLAGS])):
        end -= 1
    return [
        [
            other
            for other in range(max(position - WINDOW + 1, 0), position)
            if position >= end or any(must_keep_order(a, b) for a in units[other] for b in unit)
        ]
        for position, unit in enumerate(units)
    ]


class Orders:
    """The valid orders of one block's code, as steps from one set of scheduled units to the next."""

    def __init__(self, code: Sequence[Instruction], at_end: Mapping[Register, int], registers: int) -> None:
        """`at_end` has the distance to each live register's next use."""
        self.units: list[Unit] = []
        for instruction in code:
            if instruction.condition and self.units and self.units[-1][-1].condition:
                self.units[-1].append(instruction)
            else:
                self.units.append([instruction])
        self.predecessors = _predecessors(self.units, at_end)
        self._waits_for = [mask_around(position, others) for position, others in enumerate(self.predecessors)]
        self._ranges_at: dict[int, list[int]] = defaultdict(list)
        changes = [0] * (len(self.units) + WINDOW + 2)
        for mentions in _live_ranges(self.units, at_end):
            changes[max(mentions[0] + 1, 0)] += 1
            changes[max(mentions[-1] + 1, 0)] -= 1
            for i, position in enumerate(mentions):
                if position not in mentions[i + 1 : i + 2]:
                    near = mentions[max(i - WINDOW, 0) : i + WINDOW + 1]
                    self._ranges_at[position].append(mask_around(position, near))
        given = list(accumulate(changes))  # how many are live before each unit
        self.start = Done(0, 0, given[0])
        self._limits = [max(registers, live) for live in given]
        self._fitting: dict[Done, bool] = {}

    def _with(self, done: Done, position: int) -> Done:
        before, live = _done_around(done, position), done.live
        for mentions in self._ranges_at[position]:
            live += (not mentions & before) - (mentions & ~before == 1 << WINDOW)
        later = done.later | 1 << (position - done.first)
        passed = (later ^ (later + 1)).bit_length() - 1
        return Done(done.first + passed, later >> passed, live)

    def _fits(self, done: Done) -> bool:
        if done.later and done not in self._fitting:
            self._fitting[done] = done.live <= self._limits[done.first] and self._fits(self._with(done, done.first))
        return self._fitting.get(done, True)

    def after(self, done: Done) -> Iterator[tuple[int, Done]]:
        """Yields each unit that may come next, with the set that results. The first that is left always may."""
        for position, waits_for in enumerate(self._waits_for[done.first : done.first + WINDOW], done.first):
            around = _done_around(done, position)
            is_ready = not around >> WINDOW & 1 and not waits_for & ~around
            if is_ready and self._fits(longer := self._with(done, position)):
                yield position, longer
