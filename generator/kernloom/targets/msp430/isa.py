"""The MSP430 as the allocator sees it, with the convention of TI's EABI."""

from __future__ import annotations

from kernloom.machine.code import InFrame, Register
from kernloom.machine.target import InstructionSet
from kernloom.targets.msp430 import forms
from kernloom.targets.msp430.table import NAMES, PC, SP

REGISTERS = tuple(Register(name, number, is_pinned=True) for number, name in enumerate(NAMES))
STACK_POINTER = REGISTERS[SP]
_ALLOCATABLE = (*range(12, 16), *range(11, 3, -1))

MSP430 = InstructionSet(
    registers=REGISTERS,
    allocatable=_ALLOCATABLE,
    arguments=tuple(range(12, 16)),
    callee_saved=frozenset(range(4, 11)),
    link=PC,  # the return address is on the stack, so it takes no register from the allocator
    low=frozenset(_ALLOCATABLE),
    move=forms.move,
    exchange=lambda a, b: [forms.update("xor", *pair) for pair in ((a, b), (b, a), (a, b))],
    spill=lambda register, slot: forms.access("store", register, STACK_POINTER, InFrame(slot), 2, region=slot),
    reload=lambda register, slot: forms.access("load", register, STACK_POINTER, InFrame(slot), 2, region=slot),
    is_two_address=True,
    word_bytes=2,
)
