"""Runs a user's spec on a few short inputs before any command relies on it.

A failure here is the spec's own mistake, and is reported with its line. Later it would look like a wrong kernel.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from random import Random

from kernloom.base.errors import BrokenPromise, SourceError, user_line
from kernloom.base.resources import SPECS
from kernloom.ir.limits import Budget
from kernloom.ir.nodes import Access, Function, Type, calls_in
from kernloom.spec.arguments import RESULT, UNWRITTEN, Creates, Length, Number, Output
from kernloom.spec.cases import forged, in_two_pieces, inverse_case, random_case, random_inputs, typical_numbers
from kernloom.spec.engine import Value
from kernloom.spec.model import Case, Export, Spec
from kernloom.spec.reference import Reference
from kernloom.spec.steps import memory_of, steps_of
from kernloom.spec.tracer import trace
from kernloom.spec.words import Word

Where = tuple[str, int]

_LENGTHS = (19, 1)
_LARGEST_CALL = 1024  # bytes; a longer one would keep every command waiting
_OTHER_FILL = bytes([UNWRITTEN[0] ^ 0xFF])


@dataclass
class _Outcome:
    outputs: dict[str, bytes] = field(default_factory=dict)
    status: int | None = None
    loads: list[tuple[Value, Where]] = field(default_factory=list)


class _Watched(Reference):
    def __init__(self, fill: bytes, outcome: _Outcome) -> None:
        super().__init__(fill)
        self._outcome = outcome

    def load(self, type: Type, address: Word, access: Access) -> Value:
        value = super().load(type, address, access)
        self._outcome.loads.append((value, user_line()))
        return value


def _play(case: Case, fill: bytes = UNWRITTEN, in_place: bool = False) -> _Outcome:
    """Runs a case on the reference, with `fill` in all memory that nothing has written yet."""
    outcome, contexts = _Outcome(), dict[str, bytes]()
    for step in steps_of(case):
        export, memory, aliases = step.export, memory_of(step, contexts, {}), dict[str, str]()
        for name, kind in export.arguments.items():
            if isinstance(kind, Output | Creates):
                memory[name] = fill * len(memory[name])
            if in_place and isinstance(kind, Output) and kind.may_equal:
                aliases[name] = kind.may_equal if len(memory[name]) == len(memory[kind.may_equal]) else name
        after, outcome.status = _Watched(fill, outcome).run(step, memory, aliases)
        contexts |= {kind.context.name: after[name] for name, kind in export.contexts.items()}
        is_aside = step is not case and (step.status == -1 or export.returns)  # a refused finish, or a maker's word
        for name in (name for name in export.outputs if name in case.export.outputs and not is_aside):
            outcome.outputs[name] = outcome.outputs.get(name, b"") + after[name]
    return outcome


def _hex(data: bytes) -> str:
    return data[:96].hex() + ("..." if len(data) > 96 else "")


def _expect(case: Case, promise: str, where: Where, in_place: bool = False) -> None:
    got = _play(case, in_place=in_place)
    if case.pieces is None and got.status != case.status:
        raise BrokenPromise(f"{promise}: {case.title} returns {got.status}, not {case.status}", where)
    for name, data in got.outputs.items():
        if data != (expected := case.outputs[name][: len(data)]):
            if name == RESULT:
                numbers = map(case.export.words[name].number, (data, expected))
                raise BrokenPromise("{}: {} returns {:#x}, not {:#x}".format(promise, case.title, *numbers), where)
            lines = f"  got      {_hex(data)}\n  expected {_hex(expected)}"
            raise BrokenPromise(f"{promise}: {name.rstrip('_')} of {case.title} differs\n{lines}", where)


def _with_results(case: Case) -> Case:
    """Returns the case with its results, and fails if they depend on anything but its inputs."""
    export, first, second = case.export, _play(case), _play(case, _OTHER_FILL)
    for name, data in first.outputs.items():
        pairs = enumerate(zip(data, second.outputs[name], strict=True))
        blank = [at for at, pair in pairs if bytes(pair) == UNWRITTEN + _OTHER_FILL]
        if blank and first.loads == second.loads and not first.status:
            raise SourceError(
                f"{case.title} leaves {len(blank)} of the {len(data)} bytes of {name} unwritten, from offset "
                f"{blank[0]} on; write them all, or declare an InOut",
                export.where,
            )
    if not (first.status and first.status == second.status) and replace(first, loads=second.loads) != second:
        for (value, where), (other, _) in zip(first.loads, second.loads, strict=False):
            if value != other:
                raise SourceError("this reads memory that nothing has written yet, and a result depends on it", where)
        raise SourceError(f"{export.name} gives other results when it is run again on the same input", export.where)
    return replace(case, outputs=first.outputs, status=first.status)


def _check_promises(case: Case, exports: list[Export]) -> None:
    export = case.export
    if any(isinstance(kind, Output) and kind.may_equal for kind in export.arguments.values()):
        _expect(case, "may_equal is declared, but an input is overwritten before it is read", export.where, True)
    if export.streaming:
        _expect(in_two_pieces(case), "streaming does not give the same as one call", export.where)
    if export.tag and case.inputs[export.tag]:
        _expect(forged(case, 0), "a wrong Tag must give -1 and zeroed outputs", export.where)
    for inverse in (other for other in exports if other.inverse_of is export):
        promise = f"{inverse.name} does not undo {export.name}"
        if not export.inverted:
            promise += " (may_equal pairs an output with the input that it must give back)"
        _expect(undoing := inverse_case(inverse, case), promise, inverse.where)
        _check_promises(undoing, exports)


def _check_range(export: Export, numbers: dict[str, int], random: Random) -> None:
    for name, kind in export.arguments.items():
        if isinstance(kind, Number | Length) and kind.invalid:
            outside = numbers | {name: kind.invalid[-1]}
            if _is_short(export, outside):
                promise = f"with {name} outside its range, it must return -1 and write nothing"
                _expect(random_case(export, outside, random), promise, export.where)


def _is_short(export: Export, numbers: dict[str, int]) -> bool:
    return sum(kind.size(numbers) for kind in export.buffers.values()) <= _LARGEST_CALL


def _count_calls(function: Function, counts: dict[Function, int]) -> int:
    """Counts the calls that a function makes, with each loop taken once, and fails if they grow exponentially."""
    if function not in counts:
        budget, counts[function] = Budget(), 0
        for call in calls_in(function):
            budget.spend(lambda: call.origin.where, calls := 1 + _count_calls(call.callee, counts))  # noqa: B023
            counts[function] += calls
    return counts[function]


def rehearse(spec: Spec) -> None:
    for function in trace(spec):  # first, since it refuses a loop on a secret, which might run for hours
        _count_calls(function, {})
    random, exports, cases = Random(0), list(spec.exports.values()), list[Case]()
    for export in (export for export in exports if export.stands_alone and not export.inverse_of):
        for numbers in (typical_numbers(export, length) for length in _LENGTHS):
            if _is_short(export, numbers):
                cases.append(_with_results(Case(export, random_inputs(export, numbers, random))))
        _check_range(export, typical_numbers(export, 1), random)
    for known in spec.known_answers:
        if _is_short(known.export, known.numbers):
            _expect(known, "the spec fails its own known answer", known.where)
    for case in cases:
        if not case.status:
            _check_promises(case, exports)


def rehearse_in_full(spec: Spec, case: Case) -> None:
    """Replays a case that a kernel fails, with the bounds checks that the fast reference skips for long inputs."""
    if not is_built_in(spec) and not case.has_bad_argument:
        _play(case)


def is_built_in(spec: Spec) -> bool:
    """Whether the spec ships with Kernloom. The tests rehearse those, so that commands need not."""
    return SPECS in spec.path.resolve().parents


_passed: set[tuple[object, ...]] = set()


def rehearse_once(spec: Spec) -> None:
    """Rehearses a spec unless it is built in or has already passed, since a sweep loads it hundreds of times."""
    key = (*(path.read_bytes() for path in spec.sources), *spec.values.items())
    if key not in _passed and not is_built_in(spec):
        rehearse(spec)
        _passed.add(key)
