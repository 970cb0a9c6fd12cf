"""The MSP430's instructions: their operands, sizes, cycles and spelling. The figures are those of TI's SLAU049."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

from kernloom.machine.forms import Kind
from kernloom.machine.target import Timed

PC, SP, SR, CG = range(4)
NAMES = ("pc", "sp", "sr", "r3", *(f"r{number}" for number in range(4, 16)))

# In the order of their operation codes.
DOUBLE = ("mov", "add", "addc", "subc", "sub", "cmp", "dadd", "bit", "bic", "bis", "xor", "and")
SINGLE = ("rrc", "swpb", "rra", "sxt", "push", "call")
JUMPS = ("jne", "jeq", "jlo", "jhs", "jn", "jge", "jl", "jmp")
OPPOSITE = {"eq": "ne", "ne": "eq", "lo": "hs", "hs": "lo"}
GENERATED = (0, 1, 2, 4, 8, -1)  # the constant generators make these without a word or a cycle

Mode = Literal["register", "constant", "indirect", "increment", "immediate", "indexed", "absolute"]

# By the mode of the source: to a register, to the program counter, and to memory.
_DOUBLE_CYCLES = {
    "register": (1, 2, 4), "constant": (1, 2, 4), "indirect": (2, 2, 5), "increment": (2, 3, 5),
    "immediate": (2, 3, 5), "indexed": (3, 3, 6), "absolute": (3, 3, 6),
}  # fmt: skip
# By the mode of the operand: a shift or the like, PUSH, and CALL.
_SINGLE_CYCLES = {
    "register": (1, 3, 4), "constant": (1, 3, 4), "indirect": (3, 4, 4), "increment": (3, 5, 5),
    "immediate": (3, 4, 5), "indexed": (4, 5, 5), "absolute": (4, 5, 5),
}  # fmt: skip
_JUMP_CYCLES = 2  # taken or not
_SYNTAX = {
    "register": "{register}", "constant": "#{value}", "indirect": "@{register}", "increment": "@{register}+",
    "immediate": "#{value}", "indexed": "{value}({register})", "absolute": "&{value}",
}  # fmt: skip


class Operand(NamedTuple):
    mode: Mode
    register: int = CG
    value: Any = 0  # a number, or until it is linked a label or the address of a table

    @property
    def is_memory(self) -> bool:
        return self.mode not in ("register", "constant", "immediate")

    @property
    def has_a_word(self) -> bool:
        return self.mode in ("immediate", "indexed", "absolute")


def register(number: int) -> Operand:
    return Operand("register", number)


def number(value: Any) -> Operand:
    value = -1 if value == 0xFFFF else value
    return Operand("constant" if value in GENERATED else "immediate", value=value)


def memory(base: int, offset: Any = 0, is_source: bool = True) -> Operand:
    """Returns an operand in memory. Only a source has a mode without an offset."""
    return Operand("indirect", base) if is_source and offset == 0 else Operand("indexed", base, offset)


class Operation(NamedTuple):
    """One instruction. With one operand, that is its `source`; a jump has its target there."""

    mnemonic: str
    source: Operand
    destination: Operand | None = None
    is_byte: bool = False

    @property
    def operands(self) -> list[Operand]:
        return [self.source, *filter(None, [self.destination])]

    @property
    def written(self) -> Operand | None:
        if self.mnemonic in ("cmp", "bit", "push", "call", *JUMPS):
            return None
        return self.destination or self.source

    @property
    def may_jump(self) -> bool:
        return self.mnemonic in ("call", *JUMPS) or self.written == register(PC)

    @property
    def size(self) -> int:
        return 2 if self.mnemonic in JUMPS else 2 + 2 * sum(operand.has_a_word for operand in self.operands)

    @property
    def cycles(self) -> int:
        if self.mnemonic in JUMPS:
            return _JUMP_CYCLES
        if not self.destination:
            return _SINGLE_CYCLES[self.source.mode][{"push": 1, "call": 2}.get(self.mnemonic, 0)]
        return _DOUBLE_CYCLES[self.source.mode][2 if self.destination.is_memory else self.destination.register == PC]

    @property
    def kind(self) -> Kind:
        if self.may_jump:
            return "call" if self.mnemonic == "call" else "return" if self.spelling()[0] == "ret" else "branch"
        if self.mnemonic == "push" or (self.written and self.written.is_memory):
            return "store"
        return "load" if any(operand.is_memory for operand in self.operands) else "alu"

    @property
    def timed(self) -> Timed:
        return Timed(self.kind, self.mnemonic, self.size, cycles=self.cycles)

    def spelling(self) -> tuple[str, list[Operand]]:
        """Returns the mnemonic and the operands to print, using TI's emulated mnemonic if there is one."""
        mnemonic, source, destination, is_byte = self
        short = _EMULATED.get((mnemonic, source))
        if mnemonic in ("add", "addc") and source == destination and not source.is_memory:
            short = "rla" if mnemonic == "add" else "rlc"
        if self == CLEAR_CARRY or (short, destination) == ("pop", register(PC)):
            return "clrc" if self == CLEAR_CARRY else "ret", []
        if (mnemonic, destination) == ("mov", register(PC)):
            return "br", [source]
        return (short or mnemonic) + ".b" * is_byte, self.operands[-1:] if short else self.operands

    def syntax(self, operand: Operand) -> str:
        """Returns a format string for the operand, with the fields `register` and `value`."""
        return "{value}" if self.mnemonic in JUMPS else _SYNTAX[operand.mode]

    def __str__(self) -> str:
        mnemonic, operands = self.spelling()
        texts = (self.syntax(x).format(register=NAMES[x.register], value=number_text(x.value)) for x in operands)
        return f"{mnemonic} {', '.join(texts)}".rstrip()


def number_text(value: Any) -> str:
    return hex(value) if isinstance(value, int) and value >= 255 else str(value)


POPPED = Operand("increment", SP)
CLEAR_CARRY = Operation("bic", number(1), register(SR))
_EMULATED = {("mov", POPPED): "pop", ("mov", number(0)): "clr", ("xor", number(-1)): "inv", ("addc", number(0)): "adc"}
