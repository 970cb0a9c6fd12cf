"""Runs assembled Thumb-2 on unknown data. Arithmetic means what the instruction table says."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import cache

from kernloom.check.decode import Disassembly
from kernloom.symbolic.flags import Flag, Flags, flags_of_difference, flags_of_sum
from kernloom.symbolic.memory import Memory, OutOfBounds, Unsupported
from kernloom.symbolic.operations import LR, PC, SP, Operand, Operation, Reg, parse
from kernloom.symbolic.paths import Path
from kernloom.symbolic.terms import Value
from kernloom.targets.thumb2.operands import OPPOSITE, SHIFT_NAMES, SHIFT_OPS
from kernloom.targets.thumb2.table import FORMS

MOST_INSTRUCTIONS = 600_000
_SUBTRACTIONS = {"sub": 1, "subw": 1, "cmp": 1, "rsb": -1}  # and the order of their operands


class Fault(Exception):
    """The instruction that is running would fault, or breaks a rule."""


def _carry_of_immediate(value: int) -> Flag | None:
    is_rotated = value > 0xFF and value not in (
        (value & 0xFF) * 0x10001,
        (value & 0xFF) * 0x1010101,
        (value & 0xFF00) * 0x10001,
    )
    return (lambda: value >> 31) if is_rotated else None


class Processor:
    """A subclass watches what it does, through the methods up to `run`."""

    def __init__(self, path: Path, code: Disassembly, memory: Memory, is_strict: bool = False) -> None:
        self.path, self.terms, self.memory, self._code, self._is_strict = path, path.terms, memory, code, is_strict
        self.registers: list[Value] = [0] * 15
        self.flags = Flags(*(lambda name=name: self.terms.unknown(name, 1) for name in "NZCV"))  # type: ignore[arg-type]
        self.address = self._next = 0
        self.executed: set[int] = set()
        self.edges: set[tuple[int, int]] = set()  # of instructions that may jump
        self._guard: Value = 1  # of the present instruction
        self._conditions: list[str] = []  # that an IT block has left

    def settled(self, value: Value) -> Value:
        """What to keep in place of a result."""
        return value

    def may_merge(self, guard: Value, operation: Operation) -> bool:
        """Whether to run an instruction under an unknown condition, instead of deciding that."""
        return True

    def computing(self, name: str, operands: Sequence[Value]) -> None:
        pass

    def require_alignment(self, address: Value, size: int) -> None:
        if self.path.number(self._w("and", address, size - 1)):
            raise Fault("makes an unaligned access, which faults on silicon")

    def load(self, address: Value, size: int) -> Value:
        return self.path.load(self.memory, address, size)

    def store(self, address: Value, size: int, value: Value) -> None:
        self.memory.store(self.path.number(address), size, value, self._guard)

    def run(self, start: int, end: int) -> None:
        for _ in range(MOST_INSTRUCTIONS):
            if (start := self.step(start)) == end:
                return
        raise Unsupported(f"it has not returned after {MOST_INSTRUCTIONS:,} instructions")

    def step(self, address: int) -> int:
        """Returns the address of the next instruction."""
        decoded = self._code[address]
        self.address = self.terms.origin = address
        self._next, operation = address + decoded.timed.size, parse(decoded.text)
        if not operation or not (execute := _executor(operation.name)):
            raise Unsupported(f"there is no model of the instruction `{decoded.text.strip()}`")
        condition = self._conditions.pop(0) if self._conditions else ""
        if condition and decoded.timed.size == 2:  # inside an IT block, a short instruction leaves the flags alone
            operation = operation._replace(sets_flags=False)
        condition = condition or (operation.condition if operation.name == "b" else "")
        self._guard = self.settled(self.flags.holds(self.terms, condition)) if condition not in ("", "al") else 1
        if not isinstance(self._guard, int) and (
            decoded.may_jump or not self.may_merge(self._guard, operation) or decoded.moves_stack
        ):
            self._guard = self.path.holds(self._guard) * 1
        if self._guard != 0 or operation.condition:
            self.executed.add(address)
        if self._guard != 0:
            try:
                execute(self, operation)
            except (OutOfBounds, Fault):
                if self.path.holds(self._guard):
                    raise
        if decoded.may_jump:
            self.edges.add((address, self._next))
        return self._next

    def _w(self, op: str, *operands: Value) -> Value:
        return self.terms.op(op, 32, *operands)

    def _read(self, operand: Operand, is_aligned: bool = False) -> Value:
        if isinstance(operand, int):
            return operand
        value = (
            self.registers[operand.number] if operand.number != PC else self.address + 4 & (~3 if is_aligned else ~0)
        )
        if operand.shift == "rrx":
            return self._w("or", self._w("shr", value, 1), self._w("shl", self.flags.c(), 31))
        return self._shifted(operand.shift, value, operand.distance) if operand.shift else value

    def _shifted(self, op: str, value: Value, distance: Value) -> Value:
        if isinstance(distance, int) and distance < 32:
            return self._w(op, value, distance)
        meaning = FORMS[SHIFT_NAMES[op]][-1].meaning
        assert meaning
        return meaning(self._w, value, distance)  # type: ignore[no-any-return]

    def _shifted_out(self, op: str, value: Value, distance: Value) -> Flag:
        """The last bit that a shift drops."""
        before = self.flags.c

        def carry() -> Value:
            if op == "rrx":
                return self.terms.field(value, 0, 1)
            steps = self._w("and", distance, 0xFF)
            almost = self._shifted(op, value, self._w("and", self._w("sub", steps, 1), 0xFF))
            last = self.terms.field(almost, 31 if op == "shl" else 0, 1)
            return (
                last if isinstance(steps, int) and steps else self.terms.select(self._w("eq", steps, 0), before(), last)
            )

        return carry

    def _write(self, target: Operand, value: Value) -> None:
        assert isinstance(target, Reg)
        if target.number == PC:
            self._next = self.path.number(value) & ~1
        else:
            merged = value if self._guard == 1 else self.terms.select(self._guard, value, self.registers[target.number])
            self.registers[target.number] = self.settled(merged)

    def _exchange_to(self, value: Value) -> None:
        if not (address := self.path.number(value)) & 1:
            raise Fault(f"jumps to {address:#x}, which is not a Thumb address")
        self._next = address & ~1

    def _set_flags(self, flags: Flags) -> None:
        self.flags = flags if self._guard == 1 else flags.where(self.terms, self._guard, self.flags)

    def _compute(self, operation: Operation) -> None:
        name, (first, *rest), form = operation.name, operation.operands, FORMS[operation.name][0]
        needed = sum(" by " not in role.expects for role in form.roles)
        sources = [first, *rest] if form.roles[0].reads or len(operation.operands) < needed else rest
        values = [self._read(source, is_aligned=isinstance(sources[-1], int)) for source in sources]
        self.computing(name, values)
        sets_flags = operation.sets_flags or form.flags == "always"
        if name in _SUBTRACTIONS:
            a, b = values[:: _SUBTRACTIONS[name]]
            result = self._w("sub", a, b)
            flags = flags_of_difference(self.terms, a, b, result) if sets_flags else None
        elif form.addends:
            a, b, carry = form.addends(self._w, *values, self.flags.c() if form.reads_flags else 0)
            result = self._w("add", self._w("add", a, b), carry)
            flags = flags_of_sum(self.terms, a, b, carry, result) if sets_flags else None
        else:
            assert form.meaning
            result = self._shifted(SHIFT_OPS[name], *values) if name in SHIFT_OPS else form.meaning(self._w, *values)
            flags = (
                self.flags.after_logic(self.terms, result, self._carry(name, sources[-1], values))
                if sets_flags
                else None
            )
        if form.roles[0].writes:
            self._write(first, result)
        if flags:
            self._set_flags(flags)

    def _carry(self, name: str, last: Operand, values: list[Value]) -> Flag | None:
        if name in SHIFT_OPS:
            return self._shifted_out(SHIFT_OPS[name], *values)
        if isinstance(last, int):
            return _carry_of_immediate(last)
        return self._shifted_out(last.shift, self._read(Reg(last.number)), last.distance) if last.shift else None

    def _rotate_with_carry(self, operation: Operation) -> None:
        target, source = operation.operands
        assert isinstance(source, Reg)
        self._compute(operation._replace(name="mov", operands=(target, Reg(source.number, "rrx", 1))))

    def _multiply_long(self, operation: Operation) -> None:
        name, (low, high, a, b) = operation.name, map(self._read, operation.operands)
        self.computing(name, [a, b])

        def wide(op: str, *operands: Value) -> Value:
            return self.terms.op(op, 64, *operands)

        result = wide("mul", *(wide("sar", wide("shl", x, 32), 32) if name[0] == "s" else x for x in (a, b)))
        if name.endswith("al"):
            result = wide("add", result, wide("add", low, high if name == "umaal" else wide("shl", high, 32)))
        for position, target in enumerate(operation.operands[:2]):
            self._write(target, self.terms.field(result, 32 * position, 32))

    def _move_words(
        self, is_load: bool, registers: Sequence[Operand], address: Value, size: int, is_signed: bool
    ) -> list[Value]:
        if len(registers) > 1 or self._is_strict:
            self.require_alignment(address, size)
        loaded = []
        for position, register in enumerate(registers):
            place = self._w("add", address, 4 * position)
            if not is_load:
                self.store(place, size, self._read(register))
                continue
            value = self.load(place, size)
            loaded.append(self._w("sar", self._w("shl", value, 32 - 8 * size), 32 - 8 * size) if is_signed else value)
        return loaded

    def _receive(self, registers: Sequence[Operand], values: Sequence[Value]) -> None:
        for register, value in zip(registers, values, strict=False):
            self._exchange_to(value) if register == Reg(PC) else self._write(register, value)

    def _access(self, operation: Operation) -> None:
        name, (base, *offset) = operation.name, operation.inside
        address = self._w("add", self._read(base, is_aligned=True), self._read(offset[0]) if offset else 0)
        size = {"b": 1, "h": 2}.get(name[-1], 4)
        loaded = self._move_words(name[0] == "l", operation.operands, address, size, name.startswith("ldrs"))
        if operation.writes_back or operation.after is not None:
            self._write(base, self._w("add", address, operation.after or 0))
        self._receive(operation.operands, loaded)

    def _access_several(self, operation: Operation) -> None:
        name, registers = operation.name, operation.inside
        base, span = operation.operands[0] if operation.operands else Reg(SP), 4 * len(registers)
        descends = name == "push" or name.endswith("db")
        other_end = self._w("sub" if descends else "add", self._read(base), span)
        start = other_end if descends else self._read(base)
        self.require_alignment(start, 4)
        loaded = self._move_words(name == "pop" or name[0] == "l", registers, start, 4, False)
        if operation.writes_back or not operation.operands:
            self._write(base, other_end)
        self._receive(registers, loaded)

    def _branch(self, operation: Operation) -> None:
        name, target = operation.name, self._read(operation.operands[-1])
        if name in ("cbz", "cbnz"):
            is_zero = self.path.holds(self.settled(self._w("eq", self._read(operation.operands[0]), 0)))
            if is_zero != (name == "cbz"):
                return
        if name in ("bl", "blx"):
            self.registers[LR] = self._next | 1
        self._exchange_to(target) if name.endswith("x") else self._write(Reg(PC), target)

    def _branch_by_table(self, operation: Operation) -> None:
        entry = self.path.number(self._w("add", *map(self._read, operation.inside)))
        self._next = self.address + 4 + 2 * self.path.number(self.load(entry, 1 + (operation.name == "tbh")))

    def _begin_block(self, operation: Operation) -> None:
        both = {"t": operation.condition, "e": OPPOSITE.get(operation.condition, "al")}
        self._conditions = [both[letter] for letter in operation.name[1:]]

    def _take_address(self, operation: Operation) -> None:
        self._write(operation.operands[0], self._w("add", self._read(Reg(PC), True), operation.operands[1]))  # type: ignore[arg-type]


_EXECUTORS: dict[str, Callable[[Processor, Operation], None]] = {
    "(ldr|str)[bhd]?|ldrs[bh]": Processor._access,
    "push|pop|(ldm|stm)(db)?": Processor._access_several,
    "b|bl|bx|blx|cbn?z": Processor._branch,
    "tb[bh]": Processor._branch_by_table,
    "it[te]*": Processor._begin_block,
    "[su]m(ull|lal)|umaal": Processor._multiply_long,
    "rrx": Processor._rotate_with_carry,
    "adr": Processor._take_address,
    "nop|pld|pli|yield": lambda processor, operation: None,
}


@cache
def _executor(name: str) -> Callable[[Processor, Operation], None] | None:
    special = next((execute for names, execute in _EXECUTORS.items() if re.fullmatch(names, name)), None)
    return special or (Processor._compute if name in FORMS else None)
