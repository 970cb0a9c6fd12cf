"""Defines an instruction form, which is one row of a target's instruction table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal

# A test is a comparison that must end its block, on a machine whose flags last no longer than that.
Kind = Literal[
    "alu", "load", "store", "multiple", "branch", "predicate", "padding", "data", "moves", "call", "return", "test"
]


@dataclass(frozen=True)
class Role:
    """What one operand may be, and what the instruction does with it."""

    expects: str  # what it accepts, in the words of an error message
    accepts: Callable[[Any], bool]
    reads: bool = False
    writes: bool = False


@dataclass(frozen=True)
class Short:
    """A shorter encoding, and when it applies. The numbers are positions of operands."""

    low: tuple[int, ...] = ()  # the operands that must be low registers
    same: tuple[int, int] | None = None  # two operands that must be the same register
    fits: Callable[[Sequence[Any]], bool] = lambda operands: True  # whether the other operands suit it
    sets_flags: bool = False
    saves_a_cycle: bool = False


@dataclass(frozen=True, eq=False)
class Form:
    """A mnemonic with one pattern of operands."""

    mnemonic: str
    syntax: str  # a format string for the operands
    roles: tuple[Role, ...]
    kind: Kind = "alu"
    # Computes the result, or a pair of results, with `w(op, *words)`, which does any operation of the IR on words.
    meaning: Callable[..., Any] | None = None
    flags: Literal["never", "optional", "always"] = "never"  # when it sets them
    reads_flags: bool = False
    shorts: tuple[Short, ...] = ()
    size: int = 4  # in bytes, unless a short encoding fits
    width: int = 0  # the bytes of memory that it accesses
    signed: bool = False
    feature: str = ""  # the extension that a core must have, if any
    writes_early: bool = False  # whether it writes a result before it has read all of its sources

    @cached_property
    def written(self) -> list[int]:
        """The positions of the operands that it writes."""
        return [position for position, role in enumerate(self.roles) if role.writes]

    @cached_property
    def read(self) -> list[int]:
        """The positions of the operands that it reads."""
        return [position for position, role in enumerate(self.roles) if role.reads]

    def accepts(self, operands: Sequence[Any]) -> bool:
        pairs = zip(self.roles, operands, strict=False)
        return len(operands) == len(self.roles) and all(role.accepts(operand) for role, operand in pairs)


_WRITTEN = Role("a register", lambda operand: True, writes=True)
_READ = Role("a register", lambda operand: True, reads=True)


@cache
def pseudo(kind: Kind, writes: int, reads: int) -> Form:
    """Returns a form that stands for other instructions until registers are known. Its results come first."""
    return Form(kind, "", (_WRITTEN,) * writes + (_READ,) * reads, kind)
