"""Spills to the FPU's registers, from which a value comes back without the wait of a load."""

from __future__ import annotations

from dataclasses import replace

from kernloom.machine.allocation.parking import park_spills
from kernloom.machine.code import Instruction, Procedure, Register
from kernloom.machine.scheduling.schedule import list_schedule
from kernloom.machine.target import InstructionSet, Pipeline
from kernloom.targets.arm.operands import FPU_REGISTERS, REGISTERS
from kernloom.targets.arm.table import make
from kernloom.targets.arm.thumb2.listing import add_frame

_CYCLES_TO_CLEAR = 1


def _move(destination: Register, source: Register) -> Instruction:
    return make("vmov" if destination in FPU_REGISTERS or source in FPU_REGISTERS else "mov", destination, source)


def _cycles(procedure: Procedure, isa: InstructionSet, pipeline: Pipeline) -> float:
    add_frame(framed := procedure.copy())
    return sum(
        block.weight * pipeline.cycles_in_line(isa.timed(i, 4) for i in isa.issued_as(block.instructions))
        for block in framed.blocks
    )


def spill_to_fpu(procedure: Procedure, isa: InstructionSet, pipeline: Pipeline, may_reorder: bool) -> None:
    """Moves spill slots into the FPU if the core's model says that this is faster. Run it on callees first."""
    procedure.clobbers.update(*(callee.clobbers for callee in procedure.callees()))
    trial = replace(procedure.copy(), clobbers=set(procedure.clobbers))
    costs = {n: _CYCLES_TO_CLEAR * (n not in procedure.clobbers) for r in FPU_REGISTERS if (n := r.number)}
    if not park_spills(trial, replace(isa, registers=[*REGISTERS, *FPU_REGISTERS], move=_move), costs):
        return
    if may_reorder:  # loads that a reload used to connect can then be made neighbours again
        list_schedule(trial, isa, pipeline, len(isa.allocatable))
    if _cycles(trial, isa, pipeline) < _cycles(procedure, isa, pipeline):
        procedure.blocks, procedure.clobbers = trial.blocks, trial.clobbers
