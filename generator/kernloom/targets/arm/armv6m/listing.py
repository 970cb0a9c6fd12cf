"""Lays out ARMv6-M code. Where a jump or a literal load cannot reach, an island holds a further jump or a pool."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import replace
from typing import Any

from kernloom.machine.code import BasicBlock, Instruction, Procedure, Register
from kernloom.machine.frame.reach import Reach
from kernloom.machine.frame.residue import secret_residue
from kernloom.machine.frame.stack import store_at
from kernloom.machine.listing import Layout, Line, addresses_of, relax
from kernloom.targets.arm.armv6m.isa import ALIGNMENT, ARMV6M, FROM_A_POOL, LITERAL, WORD, load_constant
from kernloom.targets.arm.armv6m.narrow import SPARE
from kernloom.targets.arm.listing import Cleaning, add_thumb_frame, clearing, shortest, stack_steps
from kernloom.targets.arm.operands import OPPOSITE, PC, REGISTERS, SP
from kernloom.targets.arm.table import make

Lines = list[Line | str]
_JUMP_REACH, _LITERAL_REACH = 2040, 1016
_SLACK = 200  # bytes by which a new island stays within reach, since branches may grow later
_REACH = Reach(ARMV6M, SP, 1020, lambda register, offset: [*load_constant(register, offset), make("add", register, SP)])
_LONGEST_STEP = 508
_VENEER_BYTES = 8  # below sp, where a veneer saves the low registers in which it makes an address


def _wipes(procedure: Procedure, offsets: list[int], results: list[Register], below: int) -> list[Instruction]:
    """Wipes the secret stack slots, and also `below` bytes under the frame. It leaves sp lowered by those."""
    free = [*sorted(procedure.clobbers), *(ARMV6M.arguments if procedure.exported else ())]
    spare = next((REGISTERS[n] for n in free if n < 8 and REGISTERS[n] not in results), None)
    zero = spare or REGISTERS[0]
    wipes = [make("mov", zero, 0), *(store_at(ARMV6M, zero, offset) for offset in offsets)]
    wipes += [*stack_steps("sub", below, _LONGEST_STEP), *(store_at(ARMV6M, zero, at) for at in range(0, below, 4))]
    return wipes if spare else [make("mov", REGISTERS[SPARE], zero), *wipes, make("mov", zero, REGISTERS[SPARE])]


def _clean_up(procedure: Procedure, offsets: list[int], results: list[Register]) -> Cleaning:
    below = _VENEER_BYTES if procedure.has_secrets and any(i.callee for i in procedure.instructions()) else 0
    residue = secret_residue(procedure, ARMV6M)
    if residue and residue[0].number not in ARMV6M.low:  # only a low register takes a constant; the others copy it
        residue = [next(register for register in REGISTERS if register not in results), *residue]
    return _wipes(procedure, offsets, results, below) if offsets or below else [], clearing(residue, None), below


def _is_jump(line: Line | str) -> bool:
    return isinstance(line, Line) and line.instruction.form.mnemonic == "b" and not line.instruction.condition


def _is_a_fixed_skip(line: Line | str) -> bool:
    """Tells whether it is the branch around a jump. That has no longer form, so it could not pass an island too."""
    return isinstance(line, Line) and line.instruction.form.mnemonic == "b" and not (_is_jump(line) or line.otherwise)


def _ends_the_flow(line: Line | str) -> bool:
    return _is_jump(line) or (
        isinstance(line, Line) and (line.instruction.form.mnemonic == "bx" or PC in line.instruction.writes)
    )


def _retarget(line: Line, label: str) -> None:
    line.instruction = replace(line.instruction, operands=(*line.instruction.operands[:-1], label))


class Armv6mLayout(Layout):
    opposite = OPPOSITE

    def __init__(self, procedure: Procedure) -> None:
        super().__init__(procedure)
        self._literals: dict[str, Any] = {}

    def add_frame(self, procedure: Procedure) -> int:
        return add_thumb_frame(procedure, reach=_REACH, longest_step=_LONGEST_STEP, clean_up=_clean_up)

    def _line(self, instruction: Instruction) -> Line:
        if instruction.callee:
            return Line(make("bl", instruction.callee.name, origin=instruction.origin), 4)
        if instruction.form is LITERAL:
            self._literals[label := self.new_label()] = instruction.operands[1]
            return Line(replace(instruction, form=FROM_A_POOL, operands=(instruction.operands[0], label)), 2)
        if instruction.kind == "test":
            instruction = replace(instruction, form=make(instruction.form.mnemonic, *instruction.operands).form)
        line = shortest(instruction, flags_are_free=True)
        assert line.size == 2, f"{instruction.form.mnemonic} {instruction.operands} has no 16-bit encoding"
        return line

    def encode(self, block: BasicBlock) -> list[Line]:
        return list(map(self._line, block.instructions))

    def branch(self, block: BasicBlock, lines: list[Line], condition: str, label: str) -> Line:
        past = self.new_label()
        around: Lines = [Line(make("b", past, condition=OPPOSITE[condition]), 2), self.jump(label), past]
        return Line(make("b", label, condition=condition), 2, around, range(-252, 260))

    def jump(self, label: str) -> Line:
        return Line(make("b", label), 2)

    def _pool(self, loads: list[Line]) -> Lines:
        labels: dict[Any, str] = {}
        for load in loads:
            value = self._literals[load.instruction.operands[1]]
            self._literals[labels.setdefault(value, self.new_label())] = value
            _retarget(load, labels[value])
        words = [part for value, label in labels.items() for part in (label, Line(Instruction(WORD, (value,)), 4))]
        return [Line(Instruction(ALIGNMENT, ()), 2), *words] if words else []

    def _island_place(self, lines: Lines, start: int, goal: int) -> int:
        """Finds a place between line `start` and address `goal`, near the latter. One after a jump is free."""
        end = bisect_right(addresses_of(lines), goal) - 1
        near = range(end, (start + end) // 2, -1 if end > start else 1)
        is_code = [p for p in near if isinstance(line := lines[p - 1], Line) and line.instruction.kind != "data"]
        places = [p for p in is_code if not any(map(_is_a_fixed_skip, lines[max(p - 2, 0) : p]))]
        return next((p for p in places if _ends_the_flow(lines[p - 1])), places[0])

    def _insert(self, lines: Lines, position: int, island: Lines) -> None:
        past = self.new_label()
        lines[position:position] = island if _ends_the_flow(lines[position - 1]) else [self.jump(past), *island, past]

    def _add_island(self, lines: Lines) -> bool:
        """Adds an island for the first jump or load that cannot reach its label. Returns whether there was one."""
        addresses = addresses_of(lines)
        labels = {line: address for line, address in zip(lines, addresses, strict=False) if isinstance(line, str)}
        for position, (line, address) in enumerate(zip(lines, addresses, strict=False)):
            if not isinstance(line, Line) or not (_is_jump(line) or line.instruction.form is FROM_A_POOL):
                continue
            distance = labels[target := line.instruction.operands[-1]] - address
            if _is_jump(line) and abs(distance) > _JUMP_REACH:
                goal = address + (_JUMP_REACH - _SLACK) * (1 if distance > 0 else -1)
                _retarget(line, stop := self.new_label())
                self._insert(lines, self._island_place(lines, position, goal), [stop, self.jump(target)])
                return True
            if not _is_jump(line) and distance > _LITERAL_REACH:
                place = self._island_place(lines, position, address + _LITERAL_REACH - _SLACK)
                self._insert(lines, place, self._pool(_loads(lines[position:place])))
                return True
        return False

    def finished(self) -> Lines:
        lines = self.lines()
        lines = relax(lines + self._pool(_loads(lines)))
        while self._add_island(lines):
            lines = relax(_without_unused_words(lines))
        address = 0
        for line in (line for line in lines if isinstance(line, Line)):
            line.size = address % 4 if line.instruction.form is ALIGNMENT else line.size
            address += line.size
        self.alignment = 4 if _loads(lines) else 2
        return lines


def _loads(lines: Lines) -> list[Line]:
    return [line for line in lines if isinstance(line, Line) and line.instruction.form is FROM_A_POOL]


def _without_unused_words(lines: Lines) -> Lines:
    used, kept = {load.instruction.operands[1] for load in _loads(lines)}, Lines()
    for line in lines:
        if isinstance(line, Line) and line.instruction.form is WORD and kept[-1] not in used:
            kept.pop()
        else:
            kept.append(line)
    return kept
