"""Tidies the control-flow graph once allocation has put its last instruction on an edge."""

from __future__ import annotations

from kernloom.machine.code import FLAGS, BasicBlock, Procedure
from kernloom.machine.liveness import Liveness


def _hoist_edge_code(procedure: Procedure) -> None:
    """A few instructions that would need a jump of their own run before the branch, if that does no harm."""
    for block in procedure.blocks:
        for edge, other in zip(block.successors, reversed(block.successors), strict=True) if block.condition else ():
            code = edge.instructions
            is_back_edge = edge.loop_depth > other.loop_depth
            is_edge = len(edge.successors) == 1 and (is_back_edge or edge is block.successors[1])
            if is_edge and 0 < len(code) <= 2 and all(i.kind == "alu" or (i.region and i.kind == "load") for i in code):
                needed = {FLAGS, *Liveness(procedure).at_start[other]}
                if all(needed.isdisjoint(instruction.writes) for instruction in code):
                    block.instructions, edge.instructions = block.instructions + code, []


def _destination(block: BasicBlock) -> BasicBlock:
    while not block.instructions and len(block.successors) == 1:
        block = block.successors[0]
    return block


def tidy_flow(procedure: Procedure) -> None:
    _hoist_edge_code(procedure)
    for block in procedure.blocks:
        block.successors = list(dict.fromkeys(map(_destination, block.successors)))
        block.condition = block.condition if len(block.successors) == 2 else ""
    predecessors = procedure.predecessors()
    procedure.blocks[1:] = [block for block in procedure.blocks[1:] if predecessors[block]]
