"""Which cases `verify` runs. They come from the spec's declarations alone, and from a fixed seed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from kernloom.check.calls import Placement
from kernloom.spec.arguments import Length, Number
from kernloom.spec.cases import random_case, typical_numbers, with_inverses
from kernloom.spec.model import Case, Export, Spec

LONG = 65_537  # past any 16-bit counter
_EVERY_LENGTH = range(66)
_SOME_LENGTHS = (0, 1, 2, 3, 4, 7, 8, 13, 15, 16, 17, 31, 32, 33, 48, 65)
_FEWEST_CASES = 8

PLACEMENTS = (
    Placement(),
    *(Placement(offset) for offset in (1, 2, 3)),
    Placement(1, spread=1, null_if_empty=True),
    Placement(0, in_place=True),
    Placement(3, spread=3, in_place=True, null_if_empty=True),
)


@dataclass
class Plan:
    is_quick: bool
    known: list[Case]
    vectors: list[Case]
    short: list[Case]
    long: list[Case]
    typical: list[Case]  # one for each export, for the checks that follow every instruction


def _values(kind: Length | Number, is_quick: bool) -> list[int]:
    if isinstance(kind, Length):
        return list(_SOME_LENGTHS if is_quick else _EVERY_LENGTH)
    outside = {kind.valid.start - 1, kind.valid.stop, 1 << 31, -1}
    return [*kind.valid[:64], kind.valid[-1], *sorted({value % (1 << 32) for value in outside})]


def _short_numbers(export: Export, is_quick: bool, random: Random) -> Iterator[dict[str, int]]:
    kinds = {name: kind for name, kind in export.arguments.items() if isinstance(kind, Length | Number)}
    yield from [typical_numbers(export, 20)] * (_FEWEST_CASES if not kinds else 0)
    yield {name: 0 if isinstance(kind, Length) else kind.valid[0] for name, kind in kinds.items()}
    for name, kind in kinds.items():
        for value in _values(kind, is_quick):
            others = {n: random.choice(k.valid if isinstance(k, Number) else _SOME_LENGTHS) for n, k in kinds.items()}
            yield others | {name: value}


def make_plan(spec: Spec, vectors: list[Case], is_quick: bool) -> Plan:
    random, short, long, typical = Random(0), list[Case](), list[Case](), list[Case]()
    for export in (export for export in spec.exports.values() if not export.inverse_of):
        short += [random_case(export, numbers, random) for numbers in _short_numbers(export, is_quick, random)]
        typical.append(random_case(export, typical_numbers(export, 39), random))
        lengths = [name for name in export.numbers if isinstance(export.arguments[name], Length)]
        if lengths and not is_quick:
            long.append(random_case(export, typical_numbers(export, 1) | dict.fromkeys(lengths, LONG), random))
    known, short, long, typical = (with_inverses(spec, cases) for cases in (spec.known_answers, short, long, typical))
    return Plan(is_quick, known, vectors, short, long, typical)
