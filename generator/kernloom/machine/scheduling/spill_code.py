"""Schedules the spills and reloads that register allocation has added.

The allocator reloads a value just before its use, into the register that was freed last, so the numbers leave a reload
almost no room to move. This pass ignores them: it orders the live ranges within the count of registers, and then
numbers them afresh.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

from kernloom.machine.code import CONSTANTS, Instruction, Procedure, Register, moves, pairs_of
from kernloom.machine.liveness import Live, Liveness, live_after_each, live_before
from kernloom.machine.scheduling.dependence import BARRIERS
from kernloom.machine.scheduling.pairwise import LocalSearch, Order
from kernloom.machine.target import PairwisePipeline, Pipeline, timed

_LEAST_GAIN = 3  # in cycles; longer live ranges also cost some short encodings


def _renumbered(code: Order, at_end: Live, numbers: Sequence[int]) -> Order | None:
    """Gives new live ranges to the values that `code` defines. Returns None if the numbers run out.

    A value that outlives the code gets its old number if that is free, and is otherwise moved there at the end.
    """
    lives = live_after_each(code, at_end)
    ranges = {r: r for r in live_before(code[0], lives[0]) if r.number in numbers}
    last_use = {r: position for position, instruction in enumerate(code) for r in instruction.reads}
    last_use |= dict.fromkeys(at_end, len(code))
    wanted_at = {r.number: p for p, i in reversed(list(enumerate(code))) for r in i.writes if r in at_end}
    result = []
    for position, (instruction, live) in enumerate(zip(code, lives, strict=True)):
        sources = [ranges[r].number for r in instruction.reads if r in ranges]
        taken = {ranges[r].number for r in (*live, *instruction.writes) if r in ranges}
        taken.update(sources if instruction.writes_early else ())
        for old in (r for r in instruction.writes if r.number in numbers and r not in ranges):
            preferred = [old.number] if old in at_end else []
            if not (free := [n for n in (*preferred, *sources, *numbers) if n not in taken]):
                return None
            end = last_use.get(old, position)
            number = next((n for n in free if n in preferred or not position < wanted_at.get(n, end) < end), free[0])
            ranges[old] = old if number in preferred else Register(old.name, number)
            taken.add(number)
        result.append(instruction.renamed(lambda r: ranges.get(r, r)))
    displaced = [(old, new) for old, new in ranges.items() if old in at_end and new is not old]
    return [*result, moves(displaced, code[-1].origin)] if displaced else result


def _rescheduled(code: Order, at_end: Live, numbers: Sequence[int], pipeline: PairwisePipeline) -> Order:
    if sum(i.region not in (None, CONSTANTS) for i in code) < _LEAST_GAIN:
        return code
    others = {r for r in at_end.union(*(i.reads + i.writes for i in code)) if r.number not in numbers}

    def pressure(lives: Sequence[Live], start: int, end: int) -> int:
        return max(len(live - others) for live in lives)

    def cycles(order: Order) -> int:
        moved = sum(d.number != s.number for instruction in order for d, s in pairs_of(instruction))
        return moved + pipeline.cycles_in_line(timed(i) for i in order if i.kind != "moves")

    new = _renumbered(LocalSearch(code, at_end, pipeline, len(numbers), pressure).run(), at_end, numbers)
    return new if new and cycles(new) <= cycles(code) - _LEAST_GAIN else code


def schedule_spill_code(procedure: Procedure, numbers: Sequence[int], pipeline: Pipeline) -> None:
    """Reorders an allocated procedure, whose live ranges may take any of `numbers`."""
    assert isinstance(pipeline, PairwisePipeline)
    liveness = Liveness(procedure)
    for block in procedure.blocks:
        # What a call, a return or the next block expects is put in place by moves, which stay where they are.
        passed = {*liveness.at_end[block], *(r for i in block.instructions if i.kind in BARRIERS for r in i.registers)}

        def is_fixed(instruction: Instruction, passed: set[Register] = passed) -> bool:
            is_passing = instruction.kind == "moves" and not passed.isdisjoint(instruction.registers)
            return is_passing or instruction.kind in BARRIERS

        pairs, block.instructions = list(zip(block.instructions, liveness.after_each(block), strict=True)), []
        for stays, group in groupby(pairs, key=lambda pair: is_fixed(pair[0])):
            code, lives = zip(*group, strict=True)
            block.instructions += code if stays else _rescheduled(list(code), lives[-1], numbers, pipeline)
