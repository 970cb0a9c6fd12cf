"""Finds the dependences between instructions, which a scheduler must not reverse."""

from __future__ import annotations

from collections.abc import Sequence

from kernloom.machine.code import InFrame, Instruction, Register

BARRIERS = ("call", "return", "multiple", "test")  # the kinds of instruction that no other may cross


def _span(instruction: Instruction) -> tuple[object, int] | None:
    """Returns the base and the offset of a memory access, if it has a constant offset."""
    match instruction.operands[1:]:
        case (_, InFrame(slot, offset)):
            return slot, offset
        case (base, int(offset)):
            return base, offset
    return None


def _may_overlap(a: Instruction, b: Instruction) -> bool:
    if a.region or b.region:
        return a.region is b.region
    first, second = _span(a), _span(b)
    # If the base changes between the two, they are already ordered through that change.
    if first and second and first[0] is second[0]:
        return first[1] < second[1] + b.form.width and second[1] < first[1] + a.form.width
    return True


def must_keep_order(a: Instruction, b: Instruction) -> bool:
    """Tells whether swapping two neighbouring instructions could change what they do."""
    if a.kind in BARRIERS or b.kind in BARRIERS:
        return True
    for register in a.writes:
        if register in b.reads or register in b.writes:
            return True
    for register in b.writes:
        if register in a.reads:
            return True
    return bool(a.form.width and b.form.width) and "store" in (a.kind, b.kind) and _may_overlap(a, b)


def predecessors_of(code: Sequence[Instruction]) -> list[set[int]]:
    """Returns for each instruction the nearest earlier ones that it must follow. Any two pointers may alias."""
    writer: dict[Register | None, int] = {}  # None stands for memory
    readers: dict[Register | None, list[int]] = {}
    found = []
    for position, instruction in enumerate(code):
        reads: list[Register | None] = [*instruction.reads]
        writes: list[Register | None] = [*instruction.writes]
        if instruction.kind in ("load", "store"):
            (reads if instruction.kind == "load" else writes).append(None)
        found.append({writer[r] for r in (*reads, *writes) if r in writer})
        found[-1].update(reader for r in writes for reader in readers.pop(r, ()))
        for register in reads:
            readers.setdefault(register, []).append(position)
        writer.update(dict.fromkeys(writes, position))
    return found
