"""Makes random changes to a stretch of allocated code, none of which changes what it computes."""

from __future__ import annotations

from collections.abc import Sequence
from random import Random

from kernloom.machine.code import Instruction, Register
from kernloom.machine.liveness import Live, live_after_each, live_before
from kernloom.machine.scheduling.dependence import BARRIERS, must_keep_order


def reordered(code: Sequence[Instruction], random: Random) -> list[Instruction]:
    """Returns the code with one instruction moved up or down, together with whatever it may not pass."""
    is_upwards = random.random() < 0.5
    order = list(reversed(code) if is_upwards else code)
    start = random.randrange(len(order))
    end = min(start + 2 + int(random.expovariate(0.25)), len(order))
    moving, staying = [order[start]], list[Instruction]()
    for instruction in order[start + 1 : end]:
        (moving if any(must_keep_order(other, instruction) for other in moving) else staying).append(instruction)
    order[start:end] = staying + moving
    return order[::-1] if is_upwards else order


def _held_across(instruction: Instruction, after: Live) -> Live:
    """Returns the registers that are occupied between the instruction's reading and its writing."""
    if instruction.writes_early or instruction.condition or any(r.reads and r.writes for r in instruction.form.roles):
        return after.union(instruction.registers)
    return after.difference(instruction.writes)


def renamed(
    code: Sequence[Instruction], at_end: Live, usable: Sequence[Register], random: Random
) -> list[Instruction] | None:
    """Returns the code with two registers swapped between two moments at which both are free, if there are such."""
    position = random.randrange(len(code))
    first, second = random.choice([*code[position].registers, None]), random.choice(usable)
    if first is None or first is second or first not in usable or any(i.kind in BARRIERS for i in code):
        return None
    # Moment 2i comes before instruction i reads, and 2i + 1 before it writes.
    afters, moments = live_after_each(code, at_end), []
    for instruction, after in zip(code, afters, strict=True):
        moments += [live_before(instruction, after), _held_across(instruction, after)]
    idle = [moment for moment, live in enumerate([*moments, at_end]) if first not in live and second not in live]
    inside = 2 * position + (first in code[position].writes)
    start, end = max((m for m in idle if m <= inside), default=None), min((m for m in idle if m > inside), default=None)
    if start is None or end is None:
        return None
    swapped, result = {first: second, second: first}, list(code)
    for i in range(start // 2, (end + 1) // 2):
        operands = [
            swapped.get(x, x) if isinstance(x, Register) and start <= 2 * i + role.writes < end else x
            for role, x in zip(code[i].form.roles, code[i].operands, strict=True)
        ]
        result[i] = code[i].with_operands(operands)
    return result
