"""Runs a program by the table's meanings, to count its cycles without any toolchain.

That keeps a generated file's head the same on every machine. Checks never use this: they run assembled bytes.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from kernloom.errors import CheckError
from kernloom.ir.ops import MEANINGS, mask, signed
from kernloom.machine.code import Instruction, Register
from kernloom.machine.target import Beat, timed
from kernloom.targets.thumb2.listing import Line
from kernloom.targets.thumb2.operands import CONDITIONS, LR, PC, REGISTERS, SP, After, HalfAddress, Shift
from kernloom.targets.thumb2.program import Program

_FLASH, _RAM = 0x0800_0000, 0x2000_0000
_MOST_INSTRUCTIONS = 5_000_000
_STACK_TOP = _RAM + 0x10_0000


def _word(op: str, *operands: int) -> int:
    return MEANINGS[op](32, *operands)


class Simulator:
    def __init__(self, program: Program) -> None:
        self._pipeline = program.core.pipeline
        self.registers = dict.fromkeys(REGISTERS, 0)
        self.flags = (False, False, False, False)  # N, Z, C, V
        self.memory: dict[int, int] = {}
        self._free = _STACK_TOP + 0x1000
        self._lines: list[tuple[Line, int]] = []  # each with its address
        self._labels: dict[str, int] = {}
        self._accesses: list[int] = []
        offsets = program.offsets()
        for name, listing in program.listings.items():
            address = offsets[name] + (_RAM if program.has_code_in_ram else _FLASH)
            for line in (name, *listing.lines):
                if isinstance(line, str):
                    self._labels[line] = len(self._lines)
                else:
                    self._lines.append((line, address))
                    address += line.size
        self._timings = [timed(line.instruction, line.size) for line, _ in self._lines]
        self._tables, address = {}, offsets[""] + (_RAM if program.has_tables_in_ram else _FLASH)
        for table in program.tables:
            data = b"".join(value.to_bytes(table.bits // 8, "little") for value in table.values)
            self._tables[table] = address = address + -address % (table.bits // 8)
            self.memory.update(enumerate(data, address))
            address += len(data)

    def place(self, data: bytes) -> int:
        address, self._free = self._free, self._free + len(data) // 8 * 8 + 8
        self.memory.update(enumerate(data, address))
        return address

    def _load(self, address: int, size: int) -> int:
        return sum(self.memory.get(address + i, 0) << 8 * i for i in range(size))

    def _store(self, address: int, size: int, value: int) -> None:
        self.memory.update(enumerate((value & mask(8 * size)).to_bytes(size, "little"), address))

    def _values(self, operands: Sequence[Any]) -> list[int]:
        values: list[int] = []
        for operand in operands:
            if isinstance(operand, Shift):
                values[-1] = _word(operand.op, values[-1], operand.distance)
            elif isinstance(operand, HalfAddress):
                values.append(self._tables[operand.table] >> 16 * operand.is_upper & 0xFFFF)
            elif not isinstance(operand, After):
                values.append(self.registers[operand] if isinstance(operand, Register) else operand)
        return values

    def _compute(self, instruction: Instruction) -> None:
        form, (_, _, carry, overflow) = instruction.form, self.flags
        inputs = self._values(instruction.operands[not form.roles[0].reads :])
        if form.addends:
            a, b, carry_in = form.addends(_word, *inputs, int(carry))
            result = (a + b + carry_in) & mask(32)
            carry = result != a + b + carry_in
            overflow = signed(result, 32) != signed(a, 32) + signed(b, 32) + carry_in
        else:
            assert form.meaning
            result = form.meaning(_word, *inputs)
        if form.roles[0].writes:
            self.registers[instruction.operands[0]] = result
        if instruction.sets_flags or form.flags == "always":
            self.flags = (bool(result >> 31), result == 0, carry, overflow)

    def _transfer(self, instruction: Instruction) -> None:
        form, operands = instruction.form, instruction.operands
        size = min(form.width, 4)
        data, place = operands[: form.width // size], operands[form.width // size :]
        if form.mnemonic == "push":
            self.registers[SP] -= form.width
        address = sum(self._values(place or [SP])) & mask(32)
        self._accesses += range(address, address + form.width, size)
        for i, register in enumerate(data):
            if form.roles[0].writes:
                value = self._load(address + 4 * i, size)
                self.registers[register] = signed(value, 8 * size) & mask(32) if form.signed else value
            else:
                self._store(address + 4 * i, size, self.registers[register])
        if form.mnemonic == "pop":
            self.registers[SP] += form.width
        elif isinstance(operands[-1], After):
            self.registers[place[0]] = _word("add", address, operands[-1].increment)

    def _destination(self, instruction: Instruction, following: int) -> int | None:
        mnemonic, operands = instruction.form.mnemonic, instruction.operands
        if mnemonic == "bx":
            return self.registers[operands[0]]
        if mnemonic == "bl":
            self.registers[LR] = following
        if mnemonic in ("cbz", "cbnz") and (self.registers[operands[0]] == 0) != (mnemonic == "cbz"):
            return None
        return self._labels[operands[-1]]

    def execute(self, instruction: Instruction, following: int = 0) -> int | None:
        """Returns the line that it jumps to, if it does."""
        if instruction.kind == "branch":
            return self._destination(instruction, following)
        if instruction.kind == "alu":
            self._compute(instruction)
        elif instruction.form.width:
            self._transfer(instruction)
        return self.registers[PC] if PC in instruction.writes else None

    def call(self, name: str, words: Sequence[int]) -> list[Beat]:
        self.registers.update(zip(REGISTERS[:4], words, strict=False))
        self.registers[SP], self.registers[LR] = _STACK_TOP, len(self._lines)
        for i, word in enumerate(words[4:]):
            self._store(_STACK_TOP + 4 * i, 4, word)
        position, beats, before = self._labels[name], list[Beat](), None
        while position < len(self._lines):
            if len(beats) > _MOST_INSTRUCTIONS:
                raise CheckError(f"{name} has not returned after {_MOST_INSTRUCTIONS:,} instructions")
            (line, address), timing = self._lines[position], self._timings[position]
            position, self._accesses = position + 1, []
            if line.instruction.condition and not CONDITIONS[line.instruction.condition](*self.flags):
                beats.append(Beat(address, line.size, 1))
                before = None
                continue
            cycles, destination = self._pipeline.cycles(before, timing), self.execute(line.instruction, position)
            beats.append(Beat(address, line.size, cycles, destination is not None, timing.mnemonic, self._accesses))
            position, before = (position, timing) if destination is None else (destination, None)
        return beats
