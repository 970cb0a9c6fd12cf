"""An assembler DSL on the compiler's own instruction table, scheduler and allocator. These names are public."""

from kernloom.asm.function import Function, Loop, When
from kernloom.asm.operands import asr, lsl, lsr, ror
from kernloom.targets.thumb2.operands import LR as lr
from kernloom.targets.thumb2.operands import REGISTERS as _REGISTERS

r0, r1, r2, r3, r4, r5, r6, r7, r8, r9, r10, r11, r12 = _REGISTERS[:13]

__all__ = [
    "Function", "Loop", "When", "asr", "lr", "lsl", "lsr", "r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8",
    "r9", "r10", "r11", "r12", "ror",
]  # fmt: skip
