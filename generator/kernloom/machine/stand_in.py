"""Holds code from the assembler DSL that takes the place of a routine of a spec."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from kernloom.machine.code import BasicBlock, Procedure, Register


@dataclass(eq=False)
class StandIn:
    """The instructions that replace each call to a routine."""

    procedure: Procedure  # on virtual registers, with no return
    arguments: Sequence[Register]
    results: Sequence[Register]
    layout: str  # how it expects 64-bit words to be split
    features: frozenset[str]  # the extensions that a core must have
    where: tuple[str, int]

    def instance(self, around: BasicBlock, step: str, is_secret: bool) -> StandIn:
        """Returns a copy with registers of its own, for one call in the block `around`."""
        fresh: dict[Register, Register] = defaultdict(lambda: Register(is_secret=is_secret))
        procedure = self.procedure.copy()
        for block in procedure.blocks:
            block.loop_depth, block.weight = block.loop_depth + around.loop_depth, block.weight * around.weight
            block.instructions = [
                replace(i.renamed(fresh.__getitem__), origin=i.origin._replace(step=i.origin.step or step))
                for i in block.instructions
            ]
        for old, new in fresh.items():
            new.name = old.name
        arguments, results = ([fresh[register] for register in side] for side in (self.arguments, self.results))
        return replace(self, procedure=procedure, arguments=arguments, results=results)
