"""The calls of a generated self-test: the standard's answers, and cases from the spec that reach more code."""

from __future__ import annotations

from dataclasses import dataclass, field
from random import Random

from kernloom.spec.cases import forged, random_case, typical_numbers, with_inverses
from kernloom.spec.model import Case, Spec
from kernloom.targets.c.prototypes import c_name, element_type

_LENGTH = 39  # two blocks of most ciphers, a word and three bytes


@dataclass
class Array:
    type: str
    bits: int
    values: list[int]


@dataclass
class SelfTestCall:
    case: Case
    arguments: list[str] = field(default_factory=list)
    constants: dict[str, Array] = field(default_factory=dict)
    outputs: dict[str, Array] = field(default_factory=dict)  # each has a constant named expected_...


def _call(case: Case) -> SelfTestCall:
    call = SelfTestCall(case)

    def array(name: str, data: bytes) -> Array:
        element = case.export.buffers[name].element
        values = [int.from_bytes(data[i : i + element.size], "little") for i in range(0, len(data), element.size)]
        return Array(element_type(element), element.ir.bits, values)

    for name in case.export.arguments:
        given, expected, c = case.inputs.get(name), case.outputs.get(name), c_name(name)
        if isinstance(given, int):
            call.arguments.append(f"{given}u")
            continue
        if given:
            call.constants[f"given_{c}"] = array(name, given)
        if expected:
            call.constants[f"expected_{c}"] = call.outputs[c] = array(name, expected)
        call.arguments.append(f"got_{c}" if expected else f"given_{c}" if given else "NULL")
    return call


def selftest_calls(spec: Spec) -> list[SelfTestCall]:
    cases = with_inverses(spec, spec.known_answers)
    for export in spec.exports.values():
        cases.append(random_case(export, typical_numbers(export, _LENGTH), Random(0)))
        cases += [forged(cases[-1], 0)] if export.tag else []
    return [_call(case) for case in cases]
