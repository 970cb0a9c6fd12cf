"""Runs cases on one built implementation, and says exactly what went wrong."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property, lru_cache

from kernloom.check.calls import ALIGNED, Placement
from kernloom.check.emulator import Emulator, Fault, Run
from kernloom.check.image import Image
from kernloom.check.kernel import Implementation
from kernloom.errors import CheckError
from kernloom.spec.model import Case, Export
from kernloom.spec.steps import memory_of, steps_of

_MOST_SHOWN = 96  # bytes of one buffer


class Failure(CheckError):
    def __init__(self, reason: str, case: Case | None = None, placement: Placement | None = None) -> None:
        self.reason, self.case = reason, case
        lines = [reason]
        if case:
            lines.append(f"  case: {case.source or 'random'}" + (f" ({placement})" if placement else ""))
            lines += [f"  streamed in pieces of {case.pieces}"] if case.pieces is not None else []
            lines += [f"  {name.rstrip('_')} = {shown(value)}" for name, value in case.inputs.items()]
        super().__init__("\n".join(lines))


def shown(value: bytes | int) -> str:
    if isinstance(value, int):
        return str(value)
    rest = f"... ({len(value)} bytes; --json has them all)" if len(value) > _MOST_SHOWN else ""
    return value[:_MOST_SHOWN].hex() + rest or "(empty)"


def difference(name: str, got: bytes, expected: bytes) -> str:
    first = next(i for i, (a, b) in enumerate(zip(got, expected, strict=True)) if a != b)
    start = first - first % 16
    window = slice(start, start + 32)
    return f"{name} is wrong at byte {first}: from byte {start} it is {got[window].hex()}, not {expected[window].hex()}"


class Harness:
    def __init__(self, implementation: Implementation, image: Image) -> None:
        self.implementation, self.image = implementation, image
        self.plain = self._emulator()
        self._made = lru_cache(maxsize=4)(self._make)  # a maker has cases of its own, so once is enough here

    def _emulator(self, **watching: bool) -> Emulator:
        return Emulator(self.image, self.implementation.core.name, is_strict=self.implementation.is_strict, **watching)

    @cached_property
    def tracing(self) -> Emulator:
        return self._emulator(traces=True)

    @cached_property
    def interrupted(self) -> Emulator:
        return self._emulator(interrupts=True)

    def offered(self, cases: Iterable[Case]) -> list[Case]:
        return [case for case in cases if self.implementation.interface.offers(case.export)]

    def failure(self, case: Case, reason: str, placement: Placement | None = None, at: Export | None = None) -> Failure:
        symbol = self.implementation.interface.symbol(at or case.export)
        return Failure(f"{symbol} ({self.implementation.name}): {reason}", case, placement)

    def _step(self, step: Case, placement: Placement, contexts: dict[str, bytes], emulator: Emulator) -> Run:
        memory = memory_of(step, contexts, self.implementation.context_sizes)
        call = self.implementation.interface.call(step, placement, memory)
        run = emulator.run(call)
        if call.status is not None and run.status != call.status:
            raise Fault(f"it returns {run.status}, not {call.status}")
        for name, region, expected in call.expected:
            if (got := run.memory.get(region, b"")[: len(expected)]) != expected:
                raise Fault(difference(name, got, expected))
        contexts |= {kind.context.name: run.memory[call.named[name]] for name, kind in step.export.contexts.items()}
        return run

    def _make(self, maker: Export, *inputs: bytes | int) -> dict[str, bytes]:
        contexts: dict[str, bytes] = {}
        self._step(Case(maker, dict(zip(maker.inputs, inputs, strict=True))), ALIGNED, contexts, self.plain)
        return contexts

    def runs(self, case: Case, placement: Placement = ALIGNED, emulator: Emulator | None = None) -> list[Run]:
        """Of each call, once the contexts are made. Raises Failure unless they keep the rules and give its results."""
        runs, contexts = [], dict[str, bytes]()
        for step in steps_of(case):
            try:
                if step.export in case.export.makers:
                    contexts |= self._made(step.export, *(step.inputs[name] for name in step.export.inputs))
                else:
                    runs.append(self._step(step, placement, contexts, emulator or self.plain))
            except Fault as fault:
                raise self.failure(case, str(fault), placement, step.export) from None
        return runs

    def traced_steps(self, case: Case) -> list[Run]:
        """Of every call, those that make the contexts included."""
        contexts: dict[str, bytes] = {}
        return [self._step(step, ALIGNED, contexts, self.tracing) for step in steps_of(case)]

    def run(self, case: Case, placement: Placement = ALIGNED, emulator: Emulator | None = None) -> Run:
        return self.runs(case, placement, emulator)[-1]
