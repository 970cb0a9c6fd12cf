"""Puts a frame around a procedure, and rewrites the accesses whose offsets into it do not fit an instruction."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from kernloom.machine.code import BasicBlock, Instruction, Procedure, Register, Slot
from kernloom.machine.frame.stack import Frame, store_at
from kernloom.machine.target import InstructionSet


@dataclass(frozen=True)
class Reach:
    """How far a target's instructions reach into the frame, and how it makes an address that is further off."""

    isa: InstructionSet
    stack_pointer: Register
    farthest: int  # the largest offset that an instruction can encode
    address: Callable[[Register, int], list[Instruction]]  # puts the stack pointer plus any offset in a register

    def _is_far(self, instruction: Instruction) -> bool:
        match instruction.operands:
            case (Register() as first, base, int(offset)):
                return base is self.stack_pointer and first is not base and offset > self.farthest
        return False

    def _expanded(self, instruction: Instruction, lent_word: int) -> list[Instruction]:
        """Returns the instructions for one far access. A store has to borrow a register for the address."""
        register, _, offset = instruction.operands
        if instruction.kind == "store":
            base = next(r for n in self.isa.allocatable if (r := self.isa.registers[n]) is not register)
            save = store_at(self.isa, base, lent_word)
            restore = replace(self.isa.reload(base, Slot()), operands=save.operands)
            return [save, *self.address(base, offset), replace(instruction, operands=(register, base, 0)), restore]
        address = [replace(made, condition=instruction.condition) for made in self.address(register, offset)]
        if instruction.kind == "load":
            address.append(replace(instruction, operands=(register, register, 0)))
        return address

    def enclose(self, procedure: Procedure, frame: Frame, entry: list[Instruction], exit_: list[Instruction]) -> None:
        """Puts `entry` before the procedure and `exit_` in the place of its return, and rewrites every far access."""
        next(block for block in procedure.blocks if not block.successors).instructions[-1:] = exit_
        if (lent_word := frame.lent_word) is not None:
            procedure.expand(lambda i: self._expanded(i, lent_word) if self._is_far(i) else [i])
        procedure.blocks.insert(0, BasicBlock(instructions=entry, successors=procedure.blocks[:1]))
