"""Searches for an order of instructions in which the live values fit the registers."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from operator import itemgetter

from kernloom.machine.code import Instruction, Register
from kernloom.machine.scheduling.dependence import predecessors_of
from kernloom.machine.scheduling.orders import WINDOW, Trail, mask_around, unwound

_WIDTH = 16

# The first three fields rank it: excess, live + outlook, -first. Then come later, live, outlook and the trail.
_PartialOrder = tuple[int, float, int, int, int, float, Trail]


class _Beam:
    """Extends the most promising partial orders by one instruction at a time.

    A partial order has scheduled everything before position `first`, and what the bits of `later` say from there on.
    Its `excess` is that of live values over registers, summed over its instructions. Its `outlook` counts values like
    `live`, except that each reader frees its share of a value.
    """

    def __init__(self, code: Sequence[Instruction], at_end: Collection[Register], registers: int) -> None:
        self._registers = registers
        self._waits_for = [mask_around(position, earlier) for position, earlier in enumerate(predecessors_of(code))]
        # A value is the list of the positions that read it. One that outlives the code has a reader that never comes.
        current: dict[Register, list[int]] = defaultdict(list)
        reads, writes = list[list[tuple[list[int], int]]](), list[list[list[int]]]()
        for position, instruction in enumerate(code):
            values = [current[r] for r in dict.fromkeys(instruction.reads) if not (r.is_pinned or r.rematerialise)]
            reads.append([(readers, len(readers)) for readers in values])
            for readers in values:
                readers.append(position)
            results = [register for register in instruction.writes if not register.is_pinned]
            writes.append([[] for _ in results])
            current.update(zip(results, writes[-1], strict=True))
        for register in current.keys() & at_end:
            current[register].append(len(code) + WINDOW)
        read = {id(readers) for values in reads for readers, _ in values}
        self._arriving = len(read - {id(readers) for values in writes for readers in values})
        self._defined = [sum(map(bool, values)) for values in writes]
        # For each value that an instruction reads: its readers as a mask, and the share of one reader.
        self._operands = [
            [(mask_around(position, each[max(i - WINDOW, 0) : i + WINDOW + 1]), 1 / len(each)) for each, i in values]
            for position, values in enumerate(reads)
        ]

    def _ready(self, first: int, later: int) -> Iterator[tuple[int, int]]:
        """Yields each position that may come next, with a mask around it of the others that are still to come."""
        waiting = ~(((later + 1) << WINDOW) - 1)
        for position, waits_for in enumerate(self._waits_for[first : first + WINDOW], first):
            if not waits_for & waiting and waiting & 1 << WINDOW:
                yield position, waiting ^ 1 << WINDOW
            waiting >>= 1

    def run(self) -> list[int]:
        beam: list[_PartialOrder] = [(0, 0, 0, 0, self._arriving, 0, None)]
        for _ in self._waits_for:
            extended, seen = list[_PartialOrder](), set[tuple[int, int]]()
            for excess, _rank, minus_first, later, live_before, outlook_before, trail in beam:
                for position, waiting in self._ready(first := -minus_first, later):
                    done = later | 1 << position - first
                    passed = (done ^ done + 1).bit_length() - 1
                    # The beam is in order of excess, so the first way to schedule a set is the best one.
                    if (scheduled := (-first - passed, done >> passed)) in seen:
                        continue
                    seen.add(scheduled)
                    live, outlook = live_before + self._defined[position], outlook_before
                    for readers, share in self._operands[position]:
                        live -= not readers & waiting
                        outlook -= share
                    outlook = round(outlook + self._defined[position], 3)
                    total = excess + max(live - self._registers, 0)
                    extended.append((total, live + outlook, *scheduled, live, outlook, (position, trail)))
            beam = sorted(extended, key=itemgetter(0, 1, 2))[:_WIDTH]
        return unwound(beam[0][-1])


def fitting_order(code: Sequence[Instruction], at_end: Collection[Register], registers: int) -> list[Instruction]:
    """Returns the order that exceeds `registers` least, of those that a beam search finds."""
    return [code[position] for position in _Beam(code, at_end, registers).run()]
