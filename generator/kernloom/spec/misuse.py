"""Test cases that use a stream that is not live. Its outputs must be zeros, and its finish must return -1."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from random import Random

from kernloom.spec.arguments import Length, Number, Reads
from kernloom.spec.cases import random_case, random_inputs, streamed, typical_numbers
from kernloom.spec.model import Case, Export, Streaming
from kernloom.spec.steps import as_refused, steps_of

_LENGTH = 5  # a word and a byte


def _after(prelude: Sequence[Case], case: Case, what: str) -> Case:
    return replace(case, prelude=tuple(prelude), source=f"a stream that {what}")


def _short_case(export: Export) -> Case:
    case = random_case(export, typical_numbers(export, _LENGTH), Random(0), longest_direct=0)
    return streamed(case, lambda length: [length, 0])


def _until(part: Export, case: Case) -> list[Case]:
    """Returns the case's calls up to the first one of `part`, which comes last."""
    steps = steps_of(case)
    return steps[: [step.export for step in steps].index(part) + 1]


def after_its_finish(export: Export) -> Case:
    case = _short_case(export)
    return _after(steps_of(case), case, "has ended")


def reading_zeros(export: Export) -> list[Case]:
    """Returns a call on an all-zero stream, if the export reads a stream outside `streaming()`."""
    if not (export.stands_alone and any(isinstance(export.arguments[name], Reads) for name in export.streams)):
        return []
    return [_after([], random_case(export, typical_numbers(export, _LENGTH), Random(0)), "is all zeros")]


def _refused(case: Case, stream: Streaming) -> Iterator[Case]:
    for part in (stream.start, *stream.updates):
        for name, kind in part.arguments.items():
            if isinstance(kind, Number | Length) and kind.invalid:
                *before, good = _until(part, case)
                bad = Case(part, random_inputs(part, good.numbers | {name: kind.invalid[-1]}, Random(0)), status=-1)
                yield _after([*before, bad], case, f"{part.name} has refused")
                yield _after([*before, good, bad], case, f"was live until {part.name} refused a call")


def _past_a_limit(case: Case, stream: Streaming) -> Iterator[Case]:
    for update in stream.updates:
        for name, most in update.limits.items():
            *before, piece = _until(update, case)
            fits, too_long = (replace(piece, totals={name: most - piece.numbers[name] + more}) for more in (0, 1))
            yield _after([*before, fits, as_refused(piece)], case, f"has reached its limit of {name}")
            yield _after([*before, as_refused(too_long)], case, f"would pass its limit of {name} by 1")


def misuses(export: Export, others: Sequence[Export], knows_layout: bool = True) -> Iterator[Case]:
    """Yields the misuses of an export's stream, including one that another export in `others` has started.

    The cases near a length limit write into the stream's totals, so they need `knows_layout`.
    """
    case, stream = _short_case(export), export.streaming
    assert stream
    yield after_its_finish(export)
    yield _after([], case, "is all zeros")
    yield from _refused(case, stream)
    yield from _past_a_limit(case, stream) if knows_layout else ()
    for other in others:
        start = other.streaming.start if other.streaming else stream.start
        if start.mark != stream.start.mark and set(start.streams.values()) == set(stream.start.streams.values()):
            yield _after(_until(start, _short_case(other)), case, f"{start.name} began")
            return
