"""The RV32 target: what its operations can do, how its assembly is spelt, and which builds may use that."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from kernloom.ir.nodes import U32, Table
from kernloom.machine.assembly_target import Syntax, Target
from kernloom.machine.code import AddressOf, Instruction
from kernloom.machine.core import Core
from kernloom.machine.guard import Guard, Needs, Requirement, basic_conditions
from kernloom.machine.program import Program
from kernloom.passes.options import WordMachine
from kernloom.targets.riscv.family import RiscV
from kernloom.targets.riscv.isa import RV32
from kernloom.targets.riscv.listing import SAVING, Rv32Layout, clearing_before, linked
from kernloom.targets.riscv.select import Rv32Selector
from kernloom.targets.riscv.table import REGISTERS, SP, has, try_make


def _machine(core: Core) -> WordMachine:
    return WordMachine(
        32,
        U32,
        is_processor=True,
        words_in_registers=27,
        has_shifter=False,
        truth=1,
        inverting=frozenset({"and", "or"} if has(core.features, "andn") else ()),
        lacks=frozenset(
            {"mul", "carry", *(op for op, name in (("ror", "ror"), ("bswap", "rev8")) if not has(core.features, name))}
        ),
        extras=frozenset(extra for extra, name in (("minimum", "min"), ("shuffle", "zip")) if has(core.features, name)),
        needs_alignment=True,
        words_together=8,
    )


def _operand(instruction: Instruction, value: Any, tables: Mapping[Table, str]) -> str:
    if isinstance(value, AddressOf):
        return f"%{'hi' if value.part == 'upper' else 'lo'}({tables[value.table]})"
    is_bits = instruction.form.mnemonic in ("lui", "andi", "ori", "xori") and isinstance(value, int)
    return hex(value) if is_bits and value > 32 else str(value)


def _unwinding(instruction: Instruction) -> Iterator[str]:
    operands = instruction.operands
    if operands[:1] == (SP,):
        yield f".cfi_adjust_cfa_offset {-operands[2]}"
    elif instruction.origin.step == SAVING and operands[1:2] == (SP,):
        yield f".cfi_rel_offset {operands[0].name}, {operands[2]}"


def _guard(program: Program, needs: Needs, prefix: str) -> Guard:
    conditions = list(basic_conditions(program))
    for alternatives in sorted(program.features):
        macros = " || ".join(f"defined(__riscv_{name})" for name in alternatives.split())
        conditions.append(Requirement(f"({macros})", "it has bit-manipulation instructions"))
    if needs.no_data_cache:
        conditions.append(Requirement("!defined(__linux__)", "a data cache would leak secret indices"))
    return Guard(conditions, ("riscv32i",), tuple(sorted(program.core.features)) if program.features else ())


TARGET = Target(
    name="rv32",
    family=RiscV(),
    registers=REGISTERS,
    lacking_knobs=frozenset({"conditionals", "alignment"}),
    machine=_machine,
    instruction_set=RV32,
    selector=Rv32Selector,
    listing_of=Rv32Layout.listing_of,
    restored=try_make,
    clearing_before=clearing_before,
    syntax=Syntax(_operand, _unwinding),
    linked=linked,
    guard=_guard,
)
