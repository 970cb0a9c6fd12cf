"""How an export declares its arguments. Prototypes, checks and benchmarks all follow from these."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import ClassVar

from kernloom.spec.words import WordType, u8, u32, usize


@dataclass(frozen=True)
class Buffer:
    """`length` elements: a number, or the name of the Length argument that gives it."""

    length: int | str
    _: KW_ONLY
    element: WordType = u8
    secret: bool = True

    is_read: ClassVar[bool] = True
    is_written: ClassVar[bool] = False

    def size(self, numbers: dict[str, int]) -> int:
        return self.element.size * (numbers[self.length] if isinstance(self.length, str) else self.length)


@dataclass(frozen=True)
class Input(Buffer):
    pass


@dataclass(frozen=True)
class Key(Input):
    """An input of which no word may stay on the stack."""


@dataclass(frozen=True)
class Tag(Input):
    """An input that the export checks. If it is wrong, the result is -1 and every output is zero."""


@dataclass(frozen=True, kw_only=True)
class Output(Buffer):
    may_equal: str | None = None  # the input that it may overwrite

    is_read = False
    is_written = True


@dataclass(frozen=True)
class InOut(Buffer):
    is_written = True


@dataclass(frozen=True)
class Number:
    """A public `unsigned`. Outside `valid`, the export returns -1 and writes nothing."""

    valid: range

    type: ClassVar[WordType] = u32


@dataclass(frozen=True)
class Length:
    """A public `size_t`."""

    type: ClassVar[WordType] = usize


Argument = Buffer | Number | Length
