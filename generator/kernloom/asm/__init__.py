"""An assembler DSL on the compiler's own instruction table, scheduler and allocator. These names are public."""

from kernloom.asm.function import Function, Loop, When
from kernloom.targets import CORES, DEFAULT_CPU

# The fixed registers and the shifts are those of the default CPU.
_TARGET = CORES[DEFAULT_CPU].target
r0, r1, r2, r3, r4, r5, r6, r7, r8, r9, r10, r11, r12, _, lr = _TARGET.registers[:15]
lsl, lsr, asr, ror = (_TARGET.own_operands[name] for name in ("lsl", "lsr", "asr", "ror"))

__all__ = [
    "Function", "Loop", "When", "asr", "lr", "lsl", "lsr", "r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8",
    "r9", "r10", "r11", "r12", "ror",
]  # fmt: skip
