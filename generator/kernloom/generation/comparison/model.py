"""Compiles a candidate's primary exports as `generate` would, and times them by the cycle model.

Work is counted in instructions, and a thousand units take about half a second. A result that comes from the cache
counts as the same work, so the cache changes no choice.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from hashlib import sha256
from typing import Any, NamedTuple

from kernloom.base.cache import Cache
from kernloom.base.errors import KernloomError
from kernloom.generation.board import FlashInterface
from kernloom.generation.wait_states import cycles_of_each
from kernloom.ir.nodes import Function, walk_program
from kernloom.ir.text import show
from kernloom.machine.backend.assembly import fingerprint_of, simulate
from kernloom.machine.backend.sharing import trace_together
from kernloom.machine.backend.variant import Variant
from kernloom.machine.compiler import finish, lowered, procedures_of
from kernloom.machine.core import Core
from kernloom.machine.program import Program
from kernloom.spec.cases import benchmark_case, benchmarks_of
from kernloom.spec.model import Benchmark, Case, Spec

_MOST_CALLS, _MOST_BYTES = 8, 1024  # of the benchmarks that are timed for each spec
_MOST_EXECUTED = 250_000  # instructions, in all timed calls of the first candidate
_SLOWEST = 3  # a later candidate is dropped if one call takes this many times as many
_EXECUTED_FOR_A_UNIT, _OPERATIONS_FOR_A_UNIT = 80, 4
_MOST_RECOLOURING = 1000  # units; below that, recolouring takes four for each instruction

_known: dict[str, Any] = {}  # in front of the cache on disk


class Outline(NamedTuple):
    """What is known of a candidate after the passes, before the expensive stages."""

    fingerprint: str
    timing: int
    operations: int  # in the primary exports
    work: int


class Cost(NamedTuple):
    cycles: list[int]  # of each timed call
    flash_bytes: int
    work: int
    calls: list[int]  # the positions of those that were short enough to time


def work_to_compile(instructions: int) -> int:
    return instructions + min(4 * instructions, _MOST_RECOLOURING)


def _digest(*parts: object) -> str:
    return sha256(repr(parts).encode()).hexdigest()


def _shortened(call: Benchmark) -> Benchmark:
    """Cuts a long message, since its first blocks already show what each of them costs."""
    export = call.export
    longest = {n: max(_MOST_BYTES // export.bytes_in(n), kind.least, 1) for n, kind in export.lengths.items()}
    numbers = {name: min(value, longest.get(name, value)) for name, value in call.numbers.items()}
    return call if call.buffers else replace(call, numbers=numbers)


def _calls_of(spec: Spec) -> list[Benchmark]:
    """Returns the declared workload, or else the benchmarks, of which each export's first goes before any second."""
    primary = spec.primary()
    calls = primary.workload or benchmarks_of(primary)
    places = [sum(earlier.export is call.export for earlier in calls[:i]) for i, call in enumerate(calls)]
    return [_shortened(call) for _, call in sorted(zip(places, calls, strict=True), key=lambda p: p[0])][:_MOST_CALLS]


class Model:
    """Times the candidates for some specs that make one program. The first decides which calls are short enough."""

    def __init__(self, references: Sequence[Spec], core: Core, flash: FlashInterface | None) -> None:
        self.core, self._flash = core, flash if flash and flash.wait_states else None
        self._calls = [(member, call) for member, spec in enumerate(references) for call in _calls_of(spec)]
        self._cases: dict[int, Case] = {}
        self._timed: list[int] | None = None

    @property
    def key(self) -> object:
        calls = [(member, call.export.name, call.numbers, call.buffers) for member, call in self._calls]
        return self._flash, calls, self._timed

    def _run(self, position: int, program: Program, group: Sequence[Variant], most: int) -> tuple[int, int]:
        """Returns the cycles and the instructions of one call."""
        member, call = self._calls[position]
        if position not in self._cases:
            self._cases[position] = benchmark_case(call)
        variant = group[member]
        timeline = simulate(replace(program, prefix=variant.prefix), self._cases[position], variant.spec, most)
        return sum(cycles_of_each(timeline, self.core.pipeline, self._flash)), len(timeline)

    def cost_of(self, program: Program, group: Sequence[Variant]) -> Cost:
        runs: dict[int, tuple[int, int]] = {}
        if self._timed is not None:
            runs = {at: self._run(at, program, group, _SLOWEST * _MOST_EXECUTED) for at in self._timed}
        else:
            for at in range(len(self._calls)):
                with suppress(KernloomError):
                    runs[at] = self._run(at, program, group, _MOST_EXECUTED - sum(count for _, count in runs.values()))
        if not runs:
            raise KernloomError("no benchmark is short enough to time")
        executed = sum(count for _, count in runs.values()) * (3 if self._flash else 1)
        work = work_to_compile(sum(1 for _ in program.instructions())) + executed // _EXECUTED_FOR_A_UNIT
        return Cost([cycles for cycles, _ in runs.values()], program.flash_bytes, work, list(runs))

    def keep_to(self, cost: Cost) -> None:
        """Times only the calls of this cost from now on, so that all candidates are comparable."""
        self._timed = cost.calls


class Trial:
    """One candidate on its way through the compiler. Each stage runs only if its result is not remembered."""

    def __init__(self, group: Sequence[Variant], model: Model) -> None:
        self._group, self._model, self._options = group, model, group[0].options
        self._exports = trace_together(group)
        specs = [(v.prefix, v.settings, v.options, [path.read_bytes() for path in v.spec.sources]) for v in group]
        # The traced program shows a change in any data that a spec reads for itself.
        self._key = _digest(model.core.name, specs, show(self._exports))

    @staticmethod
    def _remembered(key: str, make: Callable[[], Sequence[Any]]) -> Any:
        if key not in _known:
            _known[key] = Cache("presets").remember(key, make)
        return _known[key]

    @cached_property
    def _lowered(self) -> list[Function]:
        return lowered(self._exports, self._model.core, self._options)

    def _outline(self) -> Outline:
        primary = [export for export in self._lowered if not export.is_secondary]
        operations, in_all = (sum(1 for _ in walk_program(exports)) for exports in (primary, self._lowered))
        fingerprint, timing = fingerprint_of(self._lowered, self._options), max(v.timing for v in self._group)
        return Outline(_digest(fingerprint), timing, operations, in_all // _OPERATIONS_FOR_A_UNIT)

    def _cost(self) -> Cost:
        core, options, prefix = self._model.core, self._options, self._group[0].prefix
        procedures = [p for p in procedures_of(self._lowered, core, options, prefix) if not p.is_secondary]
        return self._model.cost_of(finish(procedures, core, options, prefix), self._group)

    def outline(self) -> Outline:
        return Outline(*self._remembered(self._key, self._outline))

    def cost(self) -> Cost:
        cost = Cost(*self._remembered(_digest(self._key, self._model.key), self._cost))
        self._model.keep_to(cost)
        return cost
