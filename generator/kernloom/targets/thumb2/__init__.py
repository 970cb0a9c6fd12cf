"""Thumb-2, for the Cortex-M3 and M4."""

from __future__ import annotations

from collections.abc import Sequence

from kernloom.ir.nodes import U32, Function, reachable
from kernloom.ir.secrecy import secret_values
from kernloom.machine.code import Procedure
from kernloom.machine.pipeline import schedule_and_allocate
from kernloom.machine.strands import separate_strands
from kernloom.passes import optimise
from kernloom.passes.options import Options, WordMachine
from kernloom.targets.thumb2.cores import Core
from kernloom.targets.thumb2.frame import add_frame
from kernloom.targets.thumb2.isa import THUMB2
from kernloom.targets.thumb2.listing import lay_out
from kernloom.targets.thumb2.peephole import merge_neighbours
from kernloom.targets.thumb2.program import Program
from kernloom.targets.thumb2.select import Thumb2Selector
from kernloom.text import symbols_of


def finish(procedures: Sequence[Procedure], core: Core, options: Options, prefix: str) -> Program:
    """From virtual registers on. The assembler DSL enters here."""
    schedule_and_allocate(procedures, THUMB2, core.pipeline, options.schedule, options.goal)
    listings = {}
    for procedure in procedures:
        merge_neighbours(procedure, options.goal)
        listings[procedure.name] = lay_out(procedure, add_frame(procedure))
    return Program(core, prefix, listings, options.table_memory == "ram", options.code_memory == "ram")


def compile_for_thumb2(exports: list[Function], core: Core, options: Options, prefix: str) -> Program:
    exports = optimise(exports, options, WordMachine(32, U32, is_processor=True))
    secrets, procedures = secret_values(exports), dict[Function, Procedure]()
    symbols = symbols_of(reachable(exports), prefix)
    for function in reachable(exports):
        procedures[function] = Thumb2Selector(core, procedures, secrets).procedure(function, symbols[function])
        if options.schedule != "interleaved":  # which is how the halves arrive
            separate_strands(procedures[function])
    return finish(list(procedures.values()), core, options, prefix)
