"""The family of the 16-bit MSP430, which only Clang builds for and which Unicorn lacks."""

from __future__ import annotations

from kernloom.machine.core import Core
from kernloom.machine.family import Convention, Decoded, Family, Programs
from kernloom.machine.memory_map import MemoryMap
from kernloom.targets.msp430 import meaning
from kernloom.targets.msp430.decoder import decode_msp430
from kernloom.targets.msp430.table import NAMES


class Msp430(Family):
    name = "msp430"
    programs = Programs((), "", "", "")
    registers = NAMES
    fixed_registers = NAMES[:4]
    flags = tuple(meaning.FLAG_BITS)
    decode, perform = staticmethod(decode_msp430), staticmethod(meaning.perform)
    convention = Convention(
        NAMES[12:], NAMES[4:11], "", stack_alignment=2, steady_alignment=2, pairs_align_from=None, code_mark=0, word=2
    )
    memory_map = MemoryMap(flash=0x200, ram=0, buffers=0, stack=0xE000, stack_top=0xFFF0, exit=0xFFFE, gap=64, margin=0)
    interrupt_frame = 32  # the program counter, the flags, and whatever a handler saves
    has_unicorn = False
    has_fixed_cycles = True
    longest_input = 1_025
    foreign_context = 4_096

    def compiler_flags(self, core: Core, toolchain: str) -> list[str]:
        return ["--target=msp430-none-elf", "-mhwmult=none"]

    def has(self, core: Core, decoded: Decoded) -> bool:
        return bool(decoded.timed.mnemonic)
