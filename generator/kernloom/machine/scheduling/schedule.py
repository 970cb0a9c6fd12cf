"""Orders the instructions of each block, within as many registers as are worth saving."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from kernloom.machine.code import BasicBlock, Procedure, Register
from kernloom.machine.liveness import Live, Liveness
from kernloom.machine.scheduling.orders import FAR, Orders
from kernloom.machine.scheduling.overlap import overlapped
from kernloom.machine.scheduling.pairwise import REACH, LocalSearch, Pressure
from kernloom.machine.target import InstructionSet, PairwisePipeline, Pipeline

_SHORT_ROUTINE, _SHORT_EXPORT = 100, 600  # in instructions executed by one call
_CYCLES_TO_SAVE_A_REGISTER = 2


def _pressure_in(block: BasicBlock, liveness: Liveness) -> Pressure:
    """Returns a count of the most registers in use at once. It omits a value that is idle for long, and can spill."""
    mentions: dict[Register, list[int]] = defaultdict(list)
    for position, instruction in enumerate(block.instructions):
        for register in instruction.registers:
            mentions[register].append(position)
    for register, distance in liveness.at_end[block].items():
        if register in mentions or not register.rematerialise:
            mentions[register].append(len(block.instructions) + distance)

    def pressure(lives: Sequence[Live], start: int, end: int) -> int:
        def is_busy(register: Register) -> bool:
            own = mentions[register]
            upcoming = bisect_left(own, start - REACH)
            if register.is_pinned or upcoming == len(own):
                return False
            return own[upcoming] - (own[upcoming - 1] if upcoming else 0) < FAR or own[upcoming] < end

        busy = set(filter(is_busy, frozenset().union(*lives)))
        return max(len(live & busy) for live in lives)

    return pressure


def list_schedule(procedure: Procedure, isa: InstructionSet, pipeline: Pipeline, registers: int) -> None:
    """Orders each block for `pipeline`. It runs before allocation, within `registers`, and again after it."""
    liveness = Liveness(procedure)
    for block in procedure.blocks:
        if not isinstance(pipeline, PairwisePipeline):
            orders = Orders(block.instructions, liveness.at_end[block], registers)
            block.instructions = overlapped(orders, isa, pipeline)
        elif any(instruction.form.width for instruction in block.instructions):
            at_end, pressure = frozenset(liveness.at_end[block]), _pressure_in(block, liveness)
            block.instructions = LocalSearch(block.instructions, at_end, pipeline, registers, pressure).run()


def _most_live(procedure: Procedure) -> int:
    lives = (live for _, live in Liveness(procedure).walk())
    return max(sum(not (register.is_pinned or register.rematerialise) for register in live) for live in lives)


def _estimated_cycles(procedure: Procedure, isa: InstructionSet, pipeline: Pipeline) -> float:
    """Estimates the cycles of one call, with those that save and restore registers."""
    saved = _most_live(procedure) - len(set(isa.allocatable) - isa.callee_saved - {isa.link})
    total = float(_CYCLES_TO_SAVE_A_REGISTER * saved + 1 if saved > 0 else 0)
    for block in procedure.blocks:
        timings = (isa.timed(instruction, 4) for instruction in block.instructions if instruction.kind != "moves")
        total += block.weight * pipeline.cycles_in_line(timings)
    return total


def _length(procedure: Procedure) -> float:
    """Estimates how many instructions one call executes."""
    return sum(block.weight * len(block.instructions) for block in procedure.blocks)


def _is_short_export(procedure: Procedure) -> bool:
    """Tells whether a procedure is an export whose time depends mostly on how many registers it saves."""
    needs_low_registers = any(short.saves_a_cycle for i in procedure.instructions() for short in i.form.shorts)
    is_leaf = not procedure.callees()
    return procedure.exported and is_leaf and not needs_low_registers and _length(procedure) <= _SHORT_EXPORT


def unsaved_registers_first(isa: InstructionSet, procedure: Procedure) -> InstructionSet:
    """Returns `isa`, for a short export with the registers first that need no saving, even if they lengthen code."""
    order = sorted(isa.allocatable, key=lambda number: (number in isa.callee_saved, number == isa.link))
    return replace(isa, allocatable=tuple(order)) if _is_short_export(procedure) else isa


def schedule_within_budget(procedure: Procedure, isa: InstructionSet, pipeline: Pipeline) -> None:
    """Schedules a procedure. A short export gets the number of registers with which it is quickest."""
    most = len(isa.allocatable)
    if not _is_short_export(procedure):
        # Saving the link register would cost a short routine more than one more register gains.
        list_schedule(procedure, isa, pipeline, most - (not procedure.exported and _length(procedure) < _SHORT_ROUTINE))
        return
    trials = {budget: procedure.copy() for budget in range(most, min(_most_live(procedure), most) - 1, -1)}
    for budget, trial in trials.items():
        list_schedule(trial, isa, pipeline, budget)
    procedure.blocks = min(trials.values(), key=lambda trial: _estimated_cycles(trial, isa, pipeline)).blocks
