"""Translates straight code into Python, so that an instruction's meaning is unfolded once and not at every execution.

The translation makes the same calls of a processor as the meaning would, but sets no flags. It is therefore used only
for instructions that read none, and whose own are overwritten before anything reads them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from typing import Any, NamedTuple, NoReturn

from kernloom.ir.ops import MEANINGS
from kernloom.machine.cpu import Cpu, Value
from kernloom.run.harness import Harness

Perform = Callable[[Cpu, list[Value], Callable[..., Value]], None]  # takes a processor, its registers and its `op`


class Straight(NamedTuple):
    instructions: dict[int, Perform]  # by address, in order
    end: int  # the address after them


class _Translation(NamedTuple):
    perform: Perform
    sets: set[str]  # the flags that it leaves out


class _Untranslatable(Exception):
    pass


def _refuse(*arguments: object) -> NoReturn:
    raise _Untranslatable


class _Recorder(Cpu):
    """A CPU whose values are the names of variables. Constants become parameters, so many instructions share a text."""

    def __init__(self, harness: Harness, address: int) -> None:
        code, self._variable_time = harness.code, harness.implementation.core.variable_time
        self.bits, self._registers = code.family.bits, len(code.family.registers)
        self.address, self.following = address, address + code[address].timed.size
        self.flags = dict.fromkeys(code.family.flags, _refuse)
        self.lines: list[str] = []
        self.constants: list[object] = []

    def _text(self, value: Value) -> str:
        if isinstance(value, str):
            return value
        self.constants.append(value)
        return f"k{len(self.constants) - 1}"

    def _emit(self, pattern: str, *values: Value) -> str:
        self.lines.append(f"v{len(self.lines)} = {pattern.format(', '.join(map(self._text, values)))}")
        return f"v{len(self.lines) - 1}"

    def op(self, op: str, bits: int, *operands: Value) -> Value:
        if all(isinstance(operand, int) for operand in operands):
            return MEANINGS[op](bits, *operands)
        return self._emit(f"op({op!r}, {bits}, {{}})", *operands)

    def field(self, value: Value, start: int, bits: int) -> Value:
        return self._emit("cpu.field({})", value, start, bits)

    def settled(self, value: Value) -> Value:
        return self._emit("cpu.settled({})", value)

    def get(self, register: int) -> Value:
        return self._emit("registers[{}]" if register < self._registers else "cpu.get({})", register)

    def put(self, register: int, value: Value) -> None:
        if register < self._registers:
            self.lines.append(f"registers[{self._text(register)}] = {self._text(value)}")
        else:
            self._emit("cpu.put({})", register, value)

    def load(self, address: Value, size: int) -> Value:
        return self._emit("cpu.load({})", address, size)

    def store(self, address: Value, size: int, value: Value) -> None:
        self._emit("cpu.store({})", address, size, value)

    def computing(self, mnemonic: str, operands: Sequence[Value]) -> None:
        if mnemonic in self._variable_time:
            _refuse()

    decided = jump = perform_if = _refuse  # type: ignore[assignment]


@cache
def _compiled(lines: tuple[str, ...], constants: int) -> Callable[..., None]:
    names: dict[str, Any] = {}
    parameters = "".join(f"k{number}, " for number in range(constants))
    exec("\n ".join([f"def perform({parameters}cpu, registers, op):", *lines, "pass"]), names)
    return names["perform"]  # type: ignore[no-any-return]


class StraightCode(dict[int, Straight]):
    """The longest sequence of translated instructions that starts at each address."""

    def __init__(self, harness: Harness) -> None:
        self._harness, self._code = harness, harness.code
        self._translated = cache(self._translate)

    def _translate(self, address: int) -> _Translation | None:
        cpu = _Recorder(self._harness, address)
        try:
            self._code.family.perform(cpu, self._code[address].operation or _refuse())
            perform = partial(_compiled(tuple(cpu.lines), len(cpu.constants)), *cpu.constants)
            sets = {name for name in self._code.family.flags if cpu.flags[name] is not _refuse}
            for name in sets:
                cpu.flags[name]()  # It may depend on an old flag.
        except _Untranslatable:
            return None
        return None if cpu.conditions else _Translation(perform, sets)

    def __missing__(self, start: int) -> Straight:
        found, address, last_setters = {}, start, dict[str, int]()
        while translation := self._translated(address):
            found[address] = translation.perform
            last_setters |= dict.fromkeys(translation.sets, address)
            address += self._code[address].timed.size
        end = min([address, *last_setters.values()])  # The last value of any flag may still be read.
        return self.setdefault(start, Straight({at: perform for at, perform in found.items() if at < end}, end))


straight_code_of = lru_cache(maxsize=1)(StraightCode)
