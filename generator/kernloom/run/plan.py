"""Chooses the cases that `verify` runs, from the spec's declarations and a fixed seed."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations_with_replacement, cycle, pairwise, product
from random import Random

from kernloom.machine.family import Family
from kernloom.run.calls import Placement
from kernloom.spec.arguments import Key, Length, Number
from kernloom.spec.cases import in_two_pieces, random_case, random_inputs, streamed, typical_numbers, with_inverses
from kernloom.spec.model import Case, Export, Spec
from kernloom.spec.reference import LONGEST_DIRECT, run_reference

_EVERY_LENGTH = range(66)
_SOME_LENGTHS = (0, 1, 2, 3, 4, 7, 8, 13, 15, 16, 17, 31, 32, 33, 48, 65)
_FEWEST_CASES = 8
_CUT_EVERY_WAY = 19  # bytes
_PAST_A_CARRY = 83  # bytes: more than five blocks of most ciphers
_LONGEST_COUNTER = 32  # bytes

PLACEMENTS = (
    Placement(),
    *(Placement(offset) for offset in (1, 2, 3)),
    Placement(1, spread=1, null_if_empty=True),
    Placement(0, in_place=True),
    Placement(3, spread=3, in_place=True, null_if_empty=True),
)


@dataclass
class Plan:
    """The cases that every implementation of a spec must pass."""

    spec: Spec
    is_quick: bool
    known: list[Case]
    short: list[Case]
    long: list[Case]
    streamed: list[Case]
    typical: list[Case]  # for each export, whole and streamed, for the checks that follow every instruction
    carries: list[Case]  # whole and streamed, with a counter that is about to carry

    @cached_property
    def quick(self) -> Plan:
        return self if self.is_quick else make_plan(self.spec, is_quick=True)

    def placed(self) -> Iterator[tuple[Case, Placement]]:
        """Yields the cases on random inputs, each with every placement at which it is to run."""
        for position, case in enumerate(self.short):
            some = [PLACEMENTS[(3 * position + i) % len(PLACEMENTS)] for i in range(3)]
            yield from ((case, placement) for placement in (some if self.is_quick else PLACEMENTS))
        yield from zip(self.carries, cycle(PLACEMENTS))
        yield from ((case, placement) for case in self.long for placement in (PLACEMENTS[0], PLACEMENTS[-1]))


def _values(kind: Length | Number, is_quick: bool) -> list[int]:
    if isinstance(kind, Length):
        return [*(_SOME_LENGTHS if is_quick else _EVERY_LENGTH), *kind.also]
    huge = (1 << 31, (1 << 32) - 1) if kind.type is not Length.type else ()  # As a size, it would need such a buffer.
    return [*kind.valid[:64], kind.valid[-1], *kind.invalid, *huge]


def _any_value(kind: Length | Number, random: Random) -> int:
    if isinstance(kind, Number):
        return random.choice(kind.valid)
    return kind.usual if kind.usual and random.randrange(4) else max(random.choice(_SOME_LENGTHS), kind.least)


def _short_numbers(export: Export, is_quick: bool, random: Random) -> Iterator[dict[str, int]]:
    if not (kinds := export.scalars):
        yield from [{}] * (_FEWEST_CASES if is_quick else 8 * _FEWEST_CASES)
    yield {name: kind.valid[0] for name, kind in kinds.items()}
    for name, kind in kinds.items():
        for value in _values(kind, is_quick):
            others = {n: _any_value(k, random) for n, k in kinds.items()}
            yield others | {name: value}


def long_lengths(export: Export, most_bytes: int) -> Iterator[tuple[str, Length, int]]:
    """Yields each length with its declaration, and the value that fills `most_bytes` or is the longest declared."""
    for name, kind in export.lengths.items():
        most = -(-most_bytes // export.bytes_in(name))
        yield name, kind, min(kind.longest or most, most)


def _can_stream(case: Case) -> bool:
    return bool(case.export.streaming) and case.pieces is None and not case.has_bad_argument


def _in_random_pieces(case: Case, random: Random) -> Case:
    def cut(length: int) -> list[int]:
        cuts = sorted(random.randint(0, length) for _ in range(random.randrange(4)))
        return [end - start for start, end in pairwise([0, *cuts, length])]

    return streamed(case, cut, random.randrange(64))


def _in_every_way(case: Case) -> Iterator[Case]:
    """Yields a case cut into three pieces in every way, empty ones included, and then into single elements."""
    for position, cuts in enumerate(combinations_with_replacement(range(_CUT_EVERY_WAY + 1), 2)):
        yield streamed(case, lambda n, cuts=cuts: [b - a for a, b in pairwise([0, *cuts, n])], position)  # type: ignore[misc]
    yield streamed(case, lambda length: [1] * length)


def _at_carry_edges(size: int, is_quick: bool) -> Iterator[bytes]:
    """Yields numbers of `size` bytes, in both byte orders, that carry out of a run of ff bytes within four steps."""
    runs = [run for run in range(1, size + 1) if run % 4 == 0 or run == size or (run <= 2 and not is_quick)]
    for run, steps in product(runs, range(1, 2 if is_quick else 5)):
        number = (1 << 8 * run) - steps
        yield from (number.to_bytes(size, "big"), number.to_bytes(size, "little"))


def _carry_cases(export: Export, is_quick: bool, random: Random) -> Iterator[Case]:
    """Yields cases in which a short input other than a key, which may be a counter, is about to carry."""
    lengths = [name for name, kind in export.lengths.items() if not kind.usual]
    numbers = typical_numbers(export, _PAST_A_CARRY)
    for name, kind in export.buffers.items() if lengths else ():
        is_short = name in export.arguments and kind.length not in lengths and kind.size(numbers) <= _LONGEST_COUNTER
        if is_short and name in export.inputs and not isinstance(kind, Key):
            inputs = random_inputs(export, numbers, random)
            for edge in dict.fromkeys(_at_carry_edges(export.buffers[name].size(numbers), is_quick)):
                case = run_reference(export, inputs | {name: edge}, longest_direct=0)
                yield replace(case, source=f"{name.rstrip('_')} about to carry")


def _with_pieces(case: Case) -> Iterator[Case]:
    """Yields a case, and the same in small pieces, since a stream may increment its counter elsewhere for those."""
    yield case
    if _can_stream(case):
        yield streamed(case, lambda length: [3] * (length // 3) + [length % 3])


def make_plan(spec: Spec, is_quick: bool, most_bytes: int = Family.longest_input) -> Plan:
    random, short, long, typical = Random(0), list[Case](), list[Case](), list[Case]()
    direct = 16 if is_quick else LONGEST_DIRECT
    forward = [export for export in spec.exports.values() if export.stands_alone and not export.inverse_of]
    for export in forward:
        numbers = list(_short_numbers(export, is_quick, random))[:: 4 if is_quick and export.is_secondary else 1]
        longest_direct = direct if export.outputs or export.tag else 0  # otherwise there is only a status to expect
        short += [random_case(export, each, random, False, longest_direct) for each in numbers]
        short += [random_case(export, each, random, True, longest_direct) for each in numbers[::4]]
        typical.append(random_case(export, typical_numbers(export, 23 if is_quick else 39), random, False, direct))
        longest = {name: kind.usual or length for name, kind, length in long_lengths(export, most_bytes)}
        if longest and not is_quick:
            long.append(random_case(export, typical_numbers(export, 1) | longest, random))
    known, short, long, typical = (with_inverses(spec, cases) for cases in (spec.known_answers, short, long, typical))
    cuts = [_in_random_pieces(case, random) for case in (*known, *short, *long) if _can_stream(case)]
    for case in [case for case in typical if case.export.streaming]:
        typical.append(in_two_pieces(case))
        if not is_quick and not case.export.is_secondary:
            lengths = dict.fromkeys(case.export.streaming.lengths if case.export.streaming else (), _CUT_EVERY_WAY)
            cuts += _in_every_way(random_case(case.export, typical_numbers(case.export, 19) | lengths, random))
    edges = with_inverses(spec, [case for export in forward for case in _carry_cases(export, is_quick, random)])
    carries = [each for case in edges for each in _with_pieces(case)]
    return Plan(spec, is_quick, known, short, long, cuts, typical, carries)
