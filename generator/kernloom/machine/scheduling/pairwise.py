"""Orders code for a pipeline in which only neighbours affect each other.

It keeps the order that the code has, and moves an instruction wherever the core's timing rewards that and registers
allow it: loads into runs, stores behind loads, and independent work into stalls.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from kernloom.machine.code import Instruction
from kernloom.machine.liveness import Live, live_after_each
from kernloom.machine.scheduling.dependence import BARRIERS, must_keep_order
from kernloom.machine.target import PairwisePipeline, timed

_LOOKAHEAD = 28  # how far off a load may be and still be pulled into a run of loads
_STORE_REACH = 12  # how far a store may move to get behind a load
REACH = 6  # how far an instruction may move to fill a stall

Order = list[Instruction]
Pressure = Callable[[Sequence[Live], int, int], int]  # the registers that a span needs, given what is live in it


class LocalSearch:
    """Improves an order by local changes, each of which the pipeline must approve."""

    def __init__(
        self, code: Order, at_end: Live, pipeline: PairwisePipeline, registers: int, pressure: Pressure
    ) -> None:
        self._order, self._pipeline, self._registers, self._pressure = list(code), pipeline, registers, pressure
        self._timed = {instruction: timed(instruction) for instruction in code}
        self._live = live_after_each(code, at_end)

    def _cycles(self, start: int, window: Order) -> int:
        """Returns the cycles that `window` and the instruction after it would take if it stood at `start`."""
        order, end = self._order, start + len(window)
        around = [self._timed[i] for i in (*order[max(start - 1, 0) : start], *window, *order[end : end + 1])]
        first = self._pipeline.cycles(None, around[0]) if start == 0 else 0
        return first + sum(self._pipeline.cycles(a, b) for a, b in pairwise(around))

    def _try(self, start: int, window: Order, gain: int = 1) -> bool:
        """Puts `window` at `start`, if that saves `gain` cycles and the registers suffice."""
        span = slice(start, start + len(window))
        if self._cycles(start, window) > self._cycles(start, self._order[span]) - gain:
            return False
        lives = live_after_each(window, self._live[span.stop - 1])
        needed = self._pressure(lives, start, span.stop)
        if needed > self._registers and needed > self._pressure(self._live[span], start, span.stop):
            return False
        self._order[span], self._live[span] = window, lives
        return True

    def _try_move(self, source: int, target: int) -> bool:
        moved = self._order[source]
        passed = self._order[target:source] if target < source else self._order[source + 1 : target + 1]
        is_legal = not any(must_keep_order(moved, other) for other in passed)
        return is_legal and self._try(min(source, target), [moved, *passed] if target < source else [*passed, moved])

    def _kind(self, position: int) -> str:
        return self._order[position].kind if 0 <= position < len(self._order) else ""

    def _joined(self, start: int, end: int, position: int) -> Order | None:
        """Returns an order in which the load at `position` is part of the run from `start` to `end`."""
        run, pulled, rest = self._order[start:end], [self._order[position]], list[Instruction]()
        for instruction in reversed(self._order[end:position]):
            is_needed = any(must_keep_order(instruction, later) for later in pulled)
            (pulled if is_needed else rest).insert(0, instruction)
        *needed, load = pulled
        is_blocked = any(must_keep_order(member, later) for later in pulled for member in run)
        return None if is_blocked else [*needed, *run, load, *rest]

    def _extend_run(self, start: int, end: int) -> int | None:
        """Joins the next load to the run from `start` to `end`. Returns where the run then starts."""
        for position in range(end, min(end + _LOOKAHEAD, len(self._order))):
            if self._kind(position) in BARRIERS:
                break
            if self._kind(position) == "load":
                if (order := self._joined(start, end, position)) and self._try(start, order, gain=0):
                    return start + next(i for i, instruction in enumerate(order) if instruction.kind == "load")
                break  # a later load does better to join the run that this one starts
        return None

    def _gather_loads(self) -> None:
        """Moves loads next to each other, where each overlaps with the one before it."""
        start = 0
        while start < len(self._order):
            length = int(self._kind(start) == "load")
            while length and (moved := self._extend_run(start, start + length)) is not None:
                start, length = moved, length + 1
            start += max(length, 1)

    def _pairings(self, load: int) -> Iterator[tuple[int, int]]:
        """Yields the moves that put a store directly behind this load, the shortest first."""
        for distance in range(1, _STORE_REACH):
            if self._kind(load - distance) == "store":
                yield load - distance, load
                yield load, load - distance
            if self._kind(load + 1 + distance) == "store":
                yield load + 1 + distance, load + 1

    def _pair_stores(self) -> None:
        """Ends each run of loads with a store, which then shares the last load's second cycle."""
        for position in range(len(self._order)):
            if self._kind(position) == "load" and self._kind(position + 1) not in ("load", "store"):
                any(self._try_move(*move) for move in self._pairings(position))

    def _fill_stalls(self) -> None:
        """Separates each instruction from the one before it, if that delays it and another can go between."""
        for position in range(1, len(self._order)):
            before, here = self._timed[self._order[position - 1]], self._timed[self._order[position]]
            if before.results & here.address or self._pipeline.cycles(before, here) > self._pipeline.cycles(None, here):
                later = range(position + 1, min(position + REACH, len(self._order)))
                earlier = range(position - 2, max(position - REACH, 0) - 1, -1)
                moves = [(source, position) for source in later] + [(source, position - 1) for source in earlier]
                moves += [(position - 1, target) for target in earlier] + [(position, target) for target in later]
                any(self._try_move(*move) for move in moves)

    def run(self) -> Order:
        for change in (self._pair_stores, self._gather_loads, self._pair_stores, self._fill_stalls):
            change()
        return self._order
