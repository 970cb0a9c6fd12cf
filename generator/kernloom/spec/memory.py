"""Pointers into the caller's buffers, scratch memory and constant tables."""

from __future__ import annotations

from collections.abc import Iterable

from kernloom.errors import SourceError
from kernloom.ir import nodes
from kernloom.ir.nodes import Access, ByteOrder
from kernloom.spec.engine import current
from kernloom.spec.words import Var, Word, WordType, apply, i16, i32, u8, usize

WRITABLE, READONLY = WordType("pointer", nodes.POINTER), WordType("read-only pointer", nodes.READONLY)


def _as_size(distance: Word | int) -> Word:
    return usize(distance) if isinstance(distance, Word) else usize.accept(distance)


class Pointer:
    """A place in a buffer of `element`s. Distances count elements. `read`, `write` and `skip` move it."""

    def __init__(self, address: Word, element: WordType = u8, name: str = "") -> None:
        self.address, self.element = Var(address, name), element

    def _at(self, index: Word | int) -> Word:
        type = self.address.type
        return Word(type, apply("add", type, self.address, _as_size(index) * self.element.size))

    def __add__(self, distance: Word | int) -> Pointer:
        return Pointer(self._at(distance), self.element)

    def __getitem__(self, index: Word | int) -> Word:
        return self._load(self._value_type, index, self._element_access)

    def __setitem__(self, index: Word | int, word: Word | int) -> None:
        self._store(self._value_type.accept(word), index, self._element_access)

    @property
    def _value_type(self) -> WordType:
        return i32 if self.element is i16 else self.element

    @property
    def _element_access(self) -> Access:
        return Access(self.element.size, "native", aligned=True, signed=self.element is i16)

    def copy(self) -> Pointer:
        """One that can move on while this one stays."""
        return Pointer(self.address, self.element)

    def view(self, element: WordType) -> Pointer:
        """The same place as other elements. It must be aligned for them."""
        return Pointer(self.address, element)

    def readonly(self) -> Pointer:
        """So that one copy of a routine serves both kinds of pointer."""
        return Pointer(READONLY(self.address), self.element)

    def __iter__(self) -> None:
        raise SourceError("a pointer has no length to iterate over; index it")

    def load(self, type: WordType, at: Word | int = 0, order: ByteOrder = "little") -> Word:
        """The word made of the bytes from `at` on, at any alignment."""
        return self._load(type, at, self._byte_access(type, order))

    def store(self, word: Word, at: Word | int = 0, order: ByteOrder = "little") -> None:
        self._store(word, at, self._byte_access(word.type, order))

    def read(self, type: WordType = u8, order: ByteOrder = "little") -> Word:
        word = self.load(type, 0, order)
        self.skip(type.size)
        return word

    def write(self, word: Word, order: ByteOrder = "little") -> None:
        self.store(word, 0, order)
        self.skip(word.type.size)

    def skip(self, distance: Word | int) -> None:
        self.address.set(self._at(distance))

    def _byte_access(self, type: WordType, order: ByteOrder) -> Access:
        if self.element is not u8:
            raise SourceError(f"this points to {self.element} elements, which have no byte order; index it")
        if order not in ("little", "big"):
            raise SourceError(f"a byte order is 'little' or 'big', not {order!r}")
        if type is usize:
            raise SourceError("a usize has no fixed size in memory; convert it to u32 or u64")
        return Access(type.size, order, aligned=type.size == 1)

    def _load(self, type: WordType, index: Word | int, access: Access) -> Word:
        return Word(type, current().load(type.ir, self._at(index), access))

    def _store(self, word: Word, index: Word | int, access: Access) -> None:
        if self.address.type is READONLY:
            raise SourceError("this buffer is declared as an input, so it cannot be written")
        current().store(self._at(index), word, access)


def nowhere() -> Pointer:
    """A null pointer, for a routine that will not write this time."""
    return Pointer(Word(WRITABLE, 0))


def scratch(size: int) -> Pointer:
    """`size` bytes on the stack. The assembly wipes them before it returns."""
    if size.__index__() < 1:
        raise SourceError(f"scratch() needs at least one byte, not {size}")
    return Pointer(Word(WRITABLE, current().scratch(size)))


class Table:
    """Constants that a run-time word can index. The compiler chooses how to keep them."""

    def __init__(self, name: str, type: WordType, values: Iterable[int]) -> None:
        if not (name.isascii() and name.isidentifier()):
            raise SourceError(f"a table's name becomes part of a C name, which {name!r} cannot")
        entries = tuple(value & type.ir.mask for value in values if type.accept(value) is not None)
        self.type, self._table = type, nodes.Table(name, type.ir.bits, entries)

    def __len__(self) -> int:
        return len(self._table.values)

    def __getitem__(self, index: Word | int) -> Word:
        return Word(self.type, current().lookup(self._table, _as_size(index)))

    def __iter__(self) -> Iterable[Word]:
        return (Word(self.type, value) for value in self._table.values)
