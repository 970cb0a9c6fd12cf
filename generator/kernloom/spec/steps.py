"""The calls that make up one case: first those that fill its contexts, then itself, whole or streamed."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from kernloom.spec.arguments import UNWRITTEN, Buffer, Creates, InContext, Number
from kernloom.spec.model import Case, Export, Values


def _piece(update: Export, case: Case, start: int, length: int) -> Case:
    step = Case(update, dict.fromkeys(update.numbers, length), status=0 if update.returns_status else None)
    for name, kind in update.buffers.items():
        span = slice(kind.size(dict.fromkeys(update.numbers, start)), None)
        for source, target in ((case.inputs, step.inputs), (case.outputs, step.outputs)):
            if isinstance(data := source.get(name), bytes):
                target[name] = data[span][: kind.size(step.numbers)]
    return step


def _finish(finish: Export, case: Case, choice: int) -> Iterator[Case]:
    """A number that only `finish` takes cuts its output short. A bad one must leave the stream as it is."""
    ranges = {name: kind.valid for name, kind in finish.arguments.items() if isinstance(kind, Number)}
    for name, valid in ranges.items():
        bad: Values = {name: valid.stop if choice % 2 or not valid.start else valid.start - 1}
        step = Case(finish, bad, status=-1)
        yield replace(step, outputs={n: UNWRITTEN * finish.buffers[n].size(step.numbers) for n in finish.outputs})
    step = Case(finish, {name: valid[-1 - choice % len(valid)] for name, valid in ranges.items()})
    outputs = {name: case.outputs[name][: finish.buffers[name].size(step.numbers)] for name in finish.outputs}
    yield replace(step, outputs=outputs, status=0 if finish.returns_status else None)


def steps_of(case: Case) -> list[Case]:
    steps = [case]
    if case.pieces is not None and case.export.streaming:
        start, update, finish = case.export.streaming
        steps = [Case(start, case.inputs)]
        steps += [_piece(update, case, sum(case.pieces[:i]), length) for i, length in enumerate(case.pieces)]
        steps += _finish(finish, case, sum(case.pieces))
    return [Case(maker, case.inputs) for maker in steps[0].export.makers] + steps


def memory_of(step: Case, contexts: Mapping[str, bytes], sizes: Mapping[str, int]) -> dict[str, bytes]:
    """What each pointer argument points to before the call. `sizes` overrides those of contexts, as knobs may."""
    memory = {}
    for name, kind in step.export.arguments.items():
        if isinstance(kind, Creates):
            memory[name] = UNWRITTEN * sizes.get(kind.context.name, kind.context.size)
        elif isinstance(kind, InContext):
            memory[name] = contexts[kind.context.name]
        elif isinstance(kind, Buffer):
            data = step.inputs.get(name) if kind.is_read else None
            memory[name] = data if isinstance(data, bytes) else UNWRITTEN * kind.size(step.numbers)
    return memory
