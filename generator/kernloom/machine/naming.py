"""Gives each value one name at all the instructions that mention it, so that a reader of the assembly can follow it.

A value here is a web: the writes of one register, joined by the reads that they reach. Passes leave the spec's names
on some operands, and each web takes the one that its operands have most often.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence

from kernloom.base.graphs import DisjointSets
from kernloom.machine.code import BasicBlock, Instruction, Procedure, Register


def _webs_of(procedure: Procedure, code: Mapping[BasicBlock, Sequence[Instruction]]) -> DisjointSets[Hashable]:
    """Joins each read of a register to the writes that reach it.

    A node is an operand of an instruction, or a register at the start of a block.
    """
    webs, arriving, pending = DisjointSets[Hashable](), set[Hashable](), list[tuple[BasicBlock, Register]]()
    last_writes: dict[BasicBlock, dict[Register, Hashable]] = {block: {} for block in code}

    def source(block: BasicBlock, register: Register) -> Hashable:
        """Returns the node for what a register holds after the code of `block` that has been seen so far."""
        if register not in last_writes[block] and (block, register) not in arriving:
            arriving.add((block, register))
            pending.append((block, register))
        return last_writes[block].get(register, (block, register))

    for block, instructions in code.items():
        for instruction in instructions:
            form, operands = instruction.form, instruction.operands
            for position in (*form.read, *form.written) if instruction.condition else form.read:
                webs.join((instruction, position), source(block, operands[position]))
            last_writes[block].update({operands[position]: (instruction, position) for position in form.written})
    predecessors = procedure.predecessors()
    for block, register in pending:
        for predecessor in predecessors[block]:
            webs.join((block, register), source(predecessor, register))
    return webs


def name_values(procedure: Procedure, code: Mapping[BasicBlock, Sequence[Instruction]]) -> None:
    """Sets the `names` of the instructions in `code`, which has the final ones of each block and their calls."""
    webs, instructions = _webs_of(procedure, code), [i for each in code.values() for i in each]
    votes = defaultdict[Hashable, Counter[str]](Counter)
    for instruction in instructions:
        for position, name in enumerate(instruction.names):
            if name and not instruction.callee:  # a call has the callee's names
                votes[webs.find((instruction, position))][name] += 1
    # What a register holds on entry belongs to the caller, unless it is an argument.
    arguments = {register.number for register in (*procedure.params, *procedure.parked_params)}
    for register in {r for i in instructions for r in i.reads if r.number not in arguments}:
        votes.pop(webs.find((procedure.blocks[0], register)), None)
    names = {web: max(counts, key=counts.__getitem__) for web, counts in votes.items()}
    for instruction in instructions:
        instruction.names = tuple(names.get(webs.find((instruction, i)), "") for i in range(len(instruction.operands)))
