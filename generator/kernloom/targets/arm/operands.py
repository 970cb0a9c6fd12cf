"""Thumb's registers and conditions, and its own kinds of operand."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from kernloom.machine.code import Register
from kernloom.machine.table import opposites

_NAMES = [*(f"r{number}" for number in range(13)), "sp", "lr", "pc"]
REGISTERS = [Register(name, number, is_pinned=True) for number, name in enumerate(_NAMES)]
SP, LR, PC = REGISTERS[13:]
# The FPU registers that a call need not preserve. Their numbers continue from those of the core registers.
FPU_REGISTERS = [Register(f"s{n}", len(REGISTERS) + n, is_pinned=True) for n in range(16)]

# Each condition as a function of the flags N, Z, C and V. They come in pairs of opposites.
CONDITIONS: dict[str, Callable[[bool, bool, bool, bool], bool]] = {
    "eq": lambda n, z, c, v: z,
    "ne": lambda n, z, c, v: not z,
    "hs": lambda n, z, c, v: c,
    "lo": lambda n, z, c, v: not c,
    "mi": lambda n, z, c, v: n,
    "pl": lambda n, z, c, v: not n,
    "vs": lambda n, z, c, v: v,
    "vc": lambda n, z, c, v: not v,
    "hi": lambda n, z, c, v: c and not z,
    "ls": lambda n, z, c, v: z or not c,
    "ge": lambda n, z, c, v: n == v,
    "lt": lambda n, z, c, v: n != v,
    "gt": lambda n, z, c, v: not z and n == v,
    "le": lambda n, z, c, v: z or n != v,
}
OPPOSITE = opposites(CONDITIONS)

SHIFT_NAMES = {"shl": "lsl", "shr": "lsr", "sar": "asr", "ror": "ror"}
SHIFT_OPS = {name: op for op, name in SHIFT_NAMES.items()}


class Shift(NamedTuple):
    """A shift of the register operand before it."""

    op: str
    distance: int

    def __str__(self) -> str:
        return f"{SHIFT_NAMES[self.op]} #{self.distance}"


class After(NamedTuple):
    """A post-increment, which is added to the base register after the access."""

    increment: int

    def __str__(self) -> str:
        return str(self.increment)


# The condition after `cmp a, b`, and after `cmp b, a`.
CONDITIONS_AFTER_COMPARING = {
    "eq": ("eq", "eq"), "ne": ("ne", "ne"), "ltu": ("lo", "hi"), "leu": ("ls", "hs"),
    "lts": ("lt", "gt"), "les": ("le", "ge"),
}  # fmt: skip
