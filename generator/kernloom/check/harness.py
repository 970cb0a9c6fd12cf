"""Runs cases on one built implementation, and says exactly what went wrong."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cached_property

from kernloom.check.calls import Placement
from kernloom.check.emulator import Emulator, Fault, Run
from kernloom.check.image import Image
from kernloom.check.kernel import Implementation
from kernloom.errors import CheckError
from kernloom.spec.model import Case

_MOST_SHOWN = 96  # bytes of one buffer


class Failure(CheckError):
    def __init__(self, reason: str, case: Case | None = None, placement: Placement | None = None) -> None:
        self.reason, self.case, self.placement = reason, case, placement
        lines = [reason]
        if case:
            lines.append(f"  case: {case.source or 'random'}" + (f" ({placement})" if placement else ""))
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

    def failure(self, case: Case, reason: str, placement: Placement | None = None) -> Failure:
        symbol = self.implementation.interface.symbol(case.export)
        return Failure(f"{symbol} ({self.implementation.name}): {reason}", case, placement)

    def run(self, case: Case, placement: Placement = Placement(), emulator: Emulator | None = None) -> Run:  # noqa: B008
        """Raises Failure unless the call keeps the rules and gives the case's results."""
        call = self.implementation.interface.call(case, placement)
        try:
            run = (emulator or self.plain).run(call)
        except Fault as fault:
            raise self.failure(case, str(fault), placement) from None
        if call.status is not None and run.status != call.status:
            raise self.failure(case, f"it returns {run.status}, not {call.status}", placement)
        for name, region, expected in call.expected:
            if (got := run.memory.get(region, b"")[: len(expected)]) != expected:
                raise self.failure(case, difference(name, got, expected), placement)
        return run
