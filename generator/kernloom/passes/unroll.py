"""Unrolls counted loops."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from kernloom.base.errors import SourceError
from kernloom.ir.builder import Values
from kernloom.ir.nodes import Count, Function, Node, calls_in, reachable
from kernloom.ir.rewrite import Rewriter


class Unroller(Rewriter):
    def __init__(self, program: list[Function]) -> None:
        super().__init__()
        self._arguments: dict[Node, list[Node]] = defaultdict(list)
        for function in reachable(program):
            for call in calls_in(function):
                for param, arg in zip(call.callee.params, call.args, strict=True):
                    self._arguments[param].append(arg)

    def _constants(self, old: Node) -> set[int] | None:
        """Returns every value that `old` can have, if it is a constant or a parameter that only gets constants."""
        if old.constant is not None:
            return {old.constant}
        choices = [self._constants(arg) for arg in self._arguments.get(old, [])]
        return None if not choices or None in choices else {c for found in choices for c in found or ()}

    def count(self, old: Count) -> Values:
        if old.step != 1:  # already unrolled
            return super().count(old)
        start, stop, initial = self.one(old.start), self.one(old.stop), self.get_all(old.initial)
        starts = self._constants(old.start) if start.constant is None else {start.constant}
        end = stop.constant
        if end is None:
            stops = self._constants(old.stop) if starts else None
            return self._partly_unrolled(
                old, start, stop, initial, stops and {b - a for a in starts or () for b in stops}
            )
        if end - min(starts or [0]) <= old.unroll:
            entries = sorted({min(first, end) for first in starts}) if starts else list(range(end + 1))
            return self._fully_unrolled(old, start, entries, end, initial)
        return self._partly_unrolled(old, start, stop, initial, starts and {end - first for first in starts})

    def iterations(self, old: Count, first: Node, number: int, carried: Values) -> Values:
        for offset in range(number):
            carried = self.iteration(old, self.b.op("add", first, offset), carried)
        return carried

    def _fully_unrolled(self, old: Count, start: Node, entries: list[int], end: int, initial: Values) -> Values:
        """Emits straight-line code, which a run-time `start` enters at one of `entries`."""
        *earlier, last = entries
        carried = initial
        if earlier:
            self.b.origin = old.origin
            is_earlier = self.b.op("eq", start, earlier[0]) if len(earlier) == 1 else self.b.op("ltu", start, last)
            carried = self.b.branch(
                is_earlier, lambda: self._fully_unrolled(old, start, earlier, last, initial), lambda: initial
            )
        return self.iterations(old, self.b.const(start.type, last), end - last, carried)

    def _partly_unrolled(self, old: Count, start: Node, stop: Node, initial: Values, trips: set[int] | None) -> Values:
        """Emits a loop of `unroll` iterations at a time, then the remainder. `trips` has the possible trip counts."""
        b, group = self.b, old.unroll

        def loop(first: Node, end: Node, step: int, carried: Values, may_be_empty: bool = True) -> Values:
            like = replace(old, step=step, unroll=1, may_be_empty=may_be_empty)
            return self.new_count(like, first, end, carried, lambda i, c: self.iterations(old, i, step, c))

        if group == 1 or (trips and all(trip % group == 0 for trip in trips)):
            return loop(start, stop, group, initial, not trips or min(trips) <= 0)
        if trips and len(trips) == 1:
            left = min(trips) % group
            middle = b.op("sub", stop, left)
            return self.iterations(old, middle, left, loop(start, middle, group, initial, False))
        if group.bit_count() != 1:
            raise SourceError(f"a run-time count unrolls by a power of two, not by {group}", old.origin.where)

        def both() -> Values:
            middle = b.op("add", start, b.op("and", b.op("sub", stop, start), -group))
            return loop(middle, stop, 1, loop(start, middle, group, initial))

        return b.branch(b.op("leu", start, stop), both, lambda: initial)


def unroll(program: list[Function]) -> list[Function]:
    return Unroller(program).run(program)
