"""The fields of a `Target` that Thumb-2 and ARMv6-M have in common."""

from functools import partial

from kernloom.machine.assembly_target import Target
from kernloom.targets.arm.family import Arm
from kernloom.targets.arm.guard import guard_of
from kernloom.targets.arm.listing import clearing_before
from kernloom.targets.arm.operands import CONDITIONS, SHIFT_NAMES, After, Shift
from kernloom.targets.arm.operations import linked
from kernloom.targets.arm.syntax import SYNTAX

thumb_target = partial(
    Target,
    family=Arm(),
    conditions=list(CONDITIONS),
    clearing_before=clearing_before,
    syntax=SYNTAX,
    linked=linked,
    guard=guard_of,
    own_operands={"after": After} | {name: partial(Shift, op) for op, name in SHIFT_NAMES.items()},
)
