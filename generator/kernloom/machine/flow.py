"""Tidies the control-flow graph once allocation has put its last instruction on an edge."""

from __future__ import annotations

from kernloom.machine.code import FLAGS, BasicBlock, Instruction, Procedure
from kernloom.machine.liveness import Liveness
from kernloom.machine.scheduling.dependence import must_keep_order

_EARLY = 8  # how many instructions at the start of a block are candidates for hoisting


def _ends_in_a_test(block: BasicBlock) -> bool:
    return bool(block.instructions) and block.instructions[-1].kind == "test"


def _can_hoist(block: BasicBlock, instruction: Instruction) -> bool:
    """Tells whether an instruction may move to the end of `block`. Nothing may follow a test, so it must pass that."""
    test = block.instructions[-1] if _ends_in_a_test(block) else None
    return not test or (
        set(instruction.writes).isdisjoint(test.registers) and set(test.writes).isdisjoint(instruction.reads)
    )


def _hoist(block: BasicBlock, instruction: Instruction) -> None:
    """Appends an instruction to `block`, if possible before the comparison, which can then fuse with the branch."""
    code = block.instructions
    goes_ahead = bool(code) and FLAGS in code[-1].writes and not must_keep_order(code[-1], instruction)
    code.insert(len(code) - (goes_ahead or _ends_in_a_test(block)), instruction)


def _can_lead(block: BasicBlock) -> dict[tuple[object, ...], Instruction]:
    """Returns the early instructions of a block that could come first in it, by their form and operands."""
    code = block.instructions[:_EARLY]
    return {
        (instruction.form, instruction.operands): instruction
        for position, instruction in enumerate(code)
        if instruction.kind in ("alu", "load", "store") and FLAGS not in (*instruction.reads, *instruction.writes)
        if not any(must_keep_order(earlier, instruction) for earlier in code[:position])
    }


def _share_common_code(block: BasicBlock) -> None:
    """Hoists the instructions with which both successors of a branch could start."""
    while True:
        first, second = map(_can_lead, block.successors)
        if not (common := next((key for key in first if key in second and _can_hoist(block, first[key])), None)):
            return
        for successor, leaders in zip(block.successors, (first, second), strict=True):
            successor.instructions.remove(leaders[common])
        _hoist(block, first[common])


def _hoist_edge_code(procedure: Procedure) -> None:
    """Hoists a short block on an edge above its branch, to save its jump, if the other edge is not affected."""
    for block in procedure.blocks:
        for edge, other in zip(block.successors, reversed(block.successors), strict=True) if block.condition else ():
            code = edge.instructions
            is_back_edge = edge.loop_depth > other.loop_depth
            is_edge = len(edge.successors) == 1 and (is_back_edge or edge is block.successors[1])
            if is_edge and 0 < len(code) <= 2 and all(i.kind == "alu" or (i.region and i.kind == "load") for i in code):
                needed = {FLAGS, *Liveness(procedure).at_start[other]}
                if all(needed.isdisjoint(i.writes) and _can_hoist(block, i) for i in code):
                    edge.instructions = []
                    for instruction in code:
                        _hoist(block, instruction)


def _destination(block: BasicBlock) -> BasicBlock:
    """Returns the first block with any effect that control reaches from `block`."""
    while not block.instructions and len(block.successors) == 1:
        block = block.successors[0]
    return block


def _move_rare_blocks_last(procedure: Procedure) -> None:
    """Moves each rarely run block that the common path would have to jump over to the end of the procedure."""
    blocks = procedure.blocks
    for before, block, after in list(zip(blocks, blocks[1:], blocks[2:], strict=False)):
        if before.successors == block.successors == [after] and block.weight < before.weight:
            blocks.remove(block)
            blocks.append(block)


def tidy_flow(procedure: Procedure, goal: str) -> None:
    """Hoists code off edges, removes empty blocks, and moves rare blocks out of the way."""
    for block in procedure.blocks:
        if block.condition:
            _share_common_code(block)
    _hoist_edge_code(procedure)
    for block in procedure.blocks:
        block.successors = list(dict.fromkeys(map(_destination, block.successors)))
        block.condition = block.condition if len(block.successors) == 2 else ""
        if _ends_in_a_test(block) and not block.condition:
            block.instructions.pop()
    predecessors = procedure.predecessors()
    procedure.blocks[1:] = [block for block in procedure.blocks[1:] if predecessors[block]]
    if goal == "speed":
        _move_rare_blocks_last(procedure)
