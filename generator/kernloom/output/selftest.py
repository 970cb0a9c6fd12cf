"""The calls of a generated self-test: the standard's answers, and cases from the spec that reach more code."""

from __future__ import annotations

from dataclasses import dataclass, field
from random import Random

from kernloom.spec.arguments import Buffer, InContext
from kernloom.spec.cases import forged, in_two_pieces, random_case, typical_numbers, with_inverses
from kernloom.spec.model import Case, Spec
from kernloom.spec.steps import steps_of
from kernloom.targets.c.prototypes import c_name, element_type

_LENGTH = 39  # two blocks of most ciphers, a word and three bytes


@dataclass
class Array:
    type: str
    bits: int
    values: list[int]


@dataclass
class SelfTestCall:
    step: Case
    arguments: list[str] = field(default_factory=list)
    constants: dict[str, Array] = field(default_factory=dict)
    outputs: dict[str, Array] = field(default_factory=dict)  # each has a constant named expected_...


@dataclass
class SelfTest:
    case: Case
    calls: list[SelfTestCall]

    @property
    def contexts(self) -> list[str]:
        return sorted({kind.context.name for call in self.calls for kind in call.step.export.contexts.values()})


def _call(step: Case) -> SelfTestCall:
    call = SelfTestCall(step)

    def array(name: str, data: bytes) -> Array:
        element = step.export.buffers[name].element
        starts = range(0, len(data), element.size)
        values = [int.from_bytes(data[i : i + element.size], "little") for i in starts]
        return Array(element_type(element), element.ir.bits, values)

    for name, kind in step.export.arguments.items():
        given, expected, c = step.inputs.get(name), step.outputs.get(name), c_name(name)
        if isinstance(kind, InContext) or isinstance(given, int):
            call.arguments.append(f"&the_{kind.context.name}" if isinstance(kind, InContext) else f"{given!r}u")
            continue
        if given:
            call.constants[f"given_{c}"] = array(name, given)
        if expected:
            call.constants[f"expected_{c}"] = call.outputs[c] = array(name, expected)
        # Constants are kept unsigned.
        cast = f"(const {element_type(kind.element)} *)" if isinstance(kind, Buffer) and kind.element.signed else ""
        call.arguments.append(f"got_{c}" if expected else f"{cast}given_{c}" if given else "NULL")
    return call


def selftest_cases(spec: Spec) -> list[Case]:
    cases = with_inverses(spec, spec.known_answers)
    for export in (
        export for export in spec.exports.values() if export.stands_alone and (export.outputs or export.tag)
    ):
        case = random_case(export, typical_numbers(export, _LENGTH), Random(0))
        cases += [case, forged(case, 0)] if export.tag else [case]
        cases += [in_two_pieces(case)] if export.streaming else []
    return cases


def selftests(spec: Spec) -> list[SelfTest]:
    return [SelfTest(case, [_call(step) for step in steps_of(case)]) for case in selftest_cases(spec)]
