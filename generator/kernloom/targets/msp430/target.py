"""Joins the parts of the MSP430 target."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from kernloom.ir.nodes import Table, Type
from kernloom.machine.assembly_target import Syntax, Target
from kernloom.machine.code import AddressOf, Instruction
from kernloom.passes.options import WordMachine
from kernloom.targets.msp430.family import Msp430
from kernloom.targets.msp430.isa import MSP430, REGISTERS
from kernloom.targets.msp430.listing import Msp430Layout, linked, operation_of
from kernloom.targets.msp430.select import Msp430Selector
from kernloom.targets.msp430.table import NAMES, SP, number_text, register

_MACHINE = WordMachine(
    16,
    Type("size", 32),
    is_processor=True,
    words_in_registers=6,
    has_shifter=False,
    shifts_slowly=True,
    truth=-1,
    lacks=frozenset({"mul"}),
    inverting=frozenset({"and"}),
    needs_alignment=True,
)


def _operand(instruction: Instruction, value: Any, tables: Mapping[Table, str]) -> str:
    return tables[value.table] if isinstance(value, AddressOf) else number_text(value)


def _unwinding(instruction: Instruction) -> Iterator[str]:
    operation = operation_of(instruction)
    if operation.mnemonic == "push":
        yield from (".cfi_adjust_cfa_offset 2", f".cfi_rel_offset {NAMES[operation.source.register]}, 0")
    elif instruction.form.mnemonic == "pop":
        yield ".cfi_adjust_cfa_offset -2"
    elif operation.written == register(SP):
        yield f".cfi_adjust_cfa_offset {'-' * (operation.mnemonic == 'add')}{operation.source.value}"


TARGET = Target(
    name="msp430",
    family=Msp430(),
    registers=REGISTERS,
    lacking_knobs=frozenset({"conditionals", "alignment", "code_memory"}),
    machine=lambda core: _MACHINE,
    instruction_set=MSP430,
    selector=Msp430Selector,
    listing_of=Msp430Layout.listing_of,
    syntax=Syntax(_operand, _unwinding),
    linked=linked,
)
