"""Joins the parts of the ARMv6-M target."""

from __future__ import annotations

from kernloom.ir.nodes import U32
from kernloom.machine.table import InstructionTable
from kernloom.passes.options import WordMachine
from kernloom.targets.arm.armv6m.isa import ALIGNMENT, ARMV6M, FROM_A_POOL, WORD
from kernloom.targets.arm.armv6m.listing import Armv6mLayout
from kernloom.targets.arm.armv6m.narrow import narrow
from kernloom.targets.arm.armv6m.select import Armv6mSelector
from kernloom.targets.arm.table import restored
from kernloom.targets.arm.target import thumb_target

_MACHINE = WordMachine(
    32,
    U32,
    is_processor=True,
    words_in_registers=8,
    has_shifter=False,
    truth=-1,
    needs_alignment=True,
    words_together=2,
    inverting=frozenset({"and"}),
)
_POOLS = InstructionTable([FROM_A_POOL, WORD, ALIGNMENT])

TARGET = thumb_target(
    name="armv6m",
    registers=ARMV6M.registers,
    lacking_knobs=frozenset({"conditionals", "alignment"}),
    machine=lambda core: _MACHINE,
    instruction_set=ARMV6M,
    selector=Armv6mSelector,
    refine=narrow,
    listing_of=Armv6mLayout.listing_of,
    restored=lambda *saved, **fields: _POOLS.try_make(*saved, **fields) or restored(*saved, **fields),
)
