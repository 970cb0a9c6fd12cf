"""Decodes assembled Thumb-2 with Capstone, as far as the timing model and the checks need it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import capstone
from capstone import arm

from kernloom.check.image import Image
from kernloom.machine.target import Pipeline, Timed


@dataclass(frozen=True)
class Decoded:
    text: str
    timed: Timed
    may_jump: bool
    moves_stack: bool


def _decoded(instruction: capstone.CsInsn) -> Decoded:
    name = instruction.insn_name()
    written = frozenset(instruction.regs_access()[1])
    registers = [operand.reg for operand in instruction.operands if operand.type == arm.ARM_OP_REG]
    places = [operand.mem for operand in instruction.operands if operand.type == arm.ARM_OP_MEM]
    address = frozenset(register for place in places for register in (place.base, place.index) if register)
    stem = name.removeprefix("v")
    is_branch = name in ("b", "bl", "bx", "blx", "cbz", "cbnz")
    timed = Timed("it" if name == "it" else "branch" if is_branch else "alu", name, instruction.size, results=written)
    if stem in ("push", "pop", "ldrd", "strd"):
        timed = timed._replace(kind="multiple", address=address, words=len(registers))
    elif stem.startswith(("ldm", "stm")):
        timed = timed._replace(kind="multiple", address=frozenset(registers[:1]), words=len(registers) - 1)
    elif stem.startswith(("ldr", "tb")):
        timed = timed._replace(kind="load", address=address, results=frozenset(registers[:1]))
    elif stem.startswith("str"):
        timed = timed._replace(kind="store", address=address, results=frozenset())
    may_jump = is_branch or stem.startswith("tb") or arm.ARM_REG_PC in written
    moves_stack = arm.ARM_REG_SP in written or stem in ("push", "pop")
    return Decoded(f"{instruction.mnemonic} {instruction.op_str}", timed, may_jump, moves_stack)


class Disassembly(dict[int, Decoded]):
    """The instruction at each address, decoded when it is first asked for."""

    def __init__(self, image: Image) -> None:
        self._image = image
        self._capstone = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
        self._capstone.detail = True

    def __missing__(self, address: int) -> Decoded:
        self[address] = Decoded("(no instruction)", Timed("alu", "", 2), False, False)
        for start, data in self._image.contents.items():
            if start <= address < start + len(data):
                for instruction in self._capstone.disasm(data[address - start :][:4], address, 1):
                    self[address] = _decoded(instruction)
        return self[address]

    def cycles(self, path: Sequence[int], pipeline: Pipeline) -> int:
        """Of one call. `path` lists the executed addresses, which leaves out what an IT block skipped."""
        total, before = pipeline.taken_branch, None  # for the return
        for address, following in zip(path, [*path[1:], None], strict=True):
            this = self[address]
            total += pipeline.cycles(before, this.timed)
            before, end = this.timed, address + this.timed.size
            if following is not None and following != end:
                before = None
                total += pipeline.taken_branch if this.may_jump else 0
                while not this.may_jump and end < following:
                    total, end = total + 1, end + self[end].timed.size
        return total
