"""Orders a block for a pipeline that overlaps instructions: by issuing two at once, or with results that take long.

It is a list scheduler that follows a few orders side by side, and asks the pipeline what each has cost so far.
"""

from __future__ import annotations

from collections.abc import Sequence
from heapq import nsmallest
from itertools import chain
from typing import NamedTuple

from kernloom.machine.code import Instruction
from kernloom.machine.scheduling.orders import Done, Orders, Trail, unwound
from kernloom.machine.target import InstructionSet, Pipeline, Progress, Timed

_WIDTH = 4
_FOR_EACH_FOLLOWER, _FOR_EACH_PLACE = 0.01, 0.005  # cycles, so that these only break ties


class _Partial(NamedTuple):
    """An order of some of the units."""

    rank: float  # its cycles, less its credit
    credit: float
    done: Done
    progress: Progress
    trail: Trail


def _credits(orders: Orders, timings: Sequence[Sequence[Timed]], pipeline: Pipeline) -> list[float]:
    """Returns for each unit what it is worth, in cycles, to have it scheduled.

    A unit that cannot overlap with others of its kind will be as hard to place later, so it earns half of its cycles
    back. Ties go to the longer chain of dependent instructions, and then to the given order.
    """
    chains = [0] * len(timings)
    for position in reversed(range(len(timings))):
        for earlier in orders.predecessors[position]:
            chains[earlier] = max(chains[earlier], chains[position] + 1)
    credits = []
    for position, own in enumerate(timings):
        cycles = pipeline.cycles_in_line(2 * [this._replace(results=frozenset()) for this in own]) / 2
        credits.append(cycles / 2 + len(own) / 4 + _FOR_EACH_FOLLOWER * chains[position] - _FOR_EACH_PLACE * position)
    return credits


def overlapped(orders: Orders, isa: InstructionSet, pipeline: Pipeline) -> list[Instruction]:
    """Returns the block's code in the quickest order found. The given order wins a tie."""
    timings = [[isa.timed(issued, 4) for issued in isa.issued_as(unit)] for unit in orders.units]
    credits, beam = _credits(orders, timings, pipeline), [_Partial(0, 0, orders.start, Progress(), None)]
    for _ in timings:
        best: dict[Done, _Partial] = {}
        for partial in beam:
            for position, done in orders.after(partial.done):
                progress, credit = partial.progress, partial.credit + credits[position]
                for this in timings[position]:
                    progress = pipeline.issue(progress, this)
                rank = round(progress.cycles - progress.has_room / 2 - credit, 4)
                if done not in best or rank < best[done].rank:
                    best[done] = _Partial(rank, credit, done, progress, (position, partial.trail))
        beam = nsmallest(_WIDTH, best.values(), key=lambda partial: partial.rank)
    is_quicker = beam[0].progress.cycles < pipeline.cycles_in_line(chain(*timings))
    return list(chain(*(map(orders.units.__getitem__, unwound(beam[0].trail)) if is_quicker else orders.units)))
