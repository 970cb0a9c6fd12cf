"""Byte-addressed memory whose contents may be symbolic."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from kernloom.base.errors import KernloomError
from kernloom.ir.ops import set_bits
from kernloom.symbolic.terms import Entries, Term, Terms, Value, table_of, wiring_of

Cell = int | tuple[Term, int]  # a constant byte, or a term and the number of one of its bytes
_WIDEST_INDEX = 12
_NEAR = 128  # bytes outside a buffer, up to which `Memory.forgive` may allow an access


class Unsupported(KernloomError):
    """Symbolic execution cannot follow this code, which may nevertheless be right."""


class OutOfBounds(Exception):
    pass


class StrayWrite(OutOfBounds):
    pass


@dataclass(eq=False)
class Area:
    name: str
    start: int
    cells: list[Cell | None]  # None for a byte that holds whatever it held before the call
    is_writable: bool
    tables: dict[tuple[int, int, int], Entries] = field(default_factory=dict)  # a cache for loads at symbolic addresses


def cells_of(value: Value, size: int) -> list[Cell]:
    if isinstance(value, int):
        return list(value.to_bytes(8, "little")[:size])
    return [(value, i) if value.possible >> 8 * i else 0 for i in range(size)]


def word_of(terms: Terms, cells: Sequence[Cell]) -> Value:
    first = cells[0]
    if isinstance(first, tuple) and not first[0].possible >> 8 * len(cells) and cells == cells_of(first[0], len(cells)):
        return first[0]
    if tuple not in map(type, cells):
        return int.from_bytes(cells, "little")  # type: ignore[arg-type]
    word: Value = 0
    for position, cell in enumerate(cells):
        byte = cell if isinstance(cell, int) else terms.field(cell[0], 8 * cell[1], 8)
        word = terms.op("or", 64, word, terms.op("shl", 64, byte, 8 * position))
    return word


def choices_of(terms: Terms, value: Term, bits: int) -> tuple[Value, int, int]:
    """Splits `value` into a constant base and a mask of varying bits. Returns (those bits packed, base, mask)."""
    base = 0
    if value.op == "add" and isinstance(constant := value.args[1], int) and isinstance(inner := value.args[0], Term):
        never_wraps = value.attr == bits or not (inner.possible + constant) >> value.attr
        base, value = (constant, inner) if never_wraps else (0, value)
    ones = wiring_of(value)[0].ones
    if (varying := value.possible & ~ones).bit_count() > _WIDEST_INDEX:
        raise Unsupported(f"an address depends on data, in more than {_WIDEST_INDEX} of its bits")
    return terms.gather(value, tuple(set_bits(varying))), (base + ones) % (1 << bits), varying


def offsets_of(varying: int) -> list[int]:
    offsets = [0]
    for bit in set_bits(varying):
        offsets += [offset | 1 << bit for offset in offsets]
    return offsets


class Memory:
    def __init__(self, terms: Terms, bits: int, leftover: Callable[[int], Value]) -> None:
        """`leftover` returns the value at an address that nothing has written."""
        self._terms, self._bits, self._leftover = terms, bits, leftover
        self.areas: list[Area] = []
        self.forgive: Callable[[OutOfBounds], None] | None = None  # allows a stray access, unless it raises

    def _locate(self, address: int, size: int, verb: str) -> tuple[Area, int]:
        for area in self.areas:
            if 0 <= (offset := address - area.start) <= len(area.cells) - size:
                return area, offset
        nearest = min(self.areas, key=lambda a: min(abs(address - a.start), abs(address - a.start - len(a.cells))))
        error = StrayWrite if verb == "writes" else OutOfBounds
        if abs(address - nearest.start) > len(nearest.cells) + 4096:
            raise error(f"{verb} {address:#x}, which is not its memory")
        offset = address - nearest.start
        raise error(f"{verb} {size} bytes at offset {offset} of {nearest.name}, which has {len(nearest.cells)}")

    def _places(self, address: int, size: int, verb: str) -> list[tuple[Area, int, int]]:
        """Returns the part of an access that lies in an area, if any, as (area, offset in it, offset in the access)."""
        try:
            return [(*self._locate(address, size, verb), 0)]
        except OutOfBounds as error:
            if not self.forgive or all(not -_NEAR < address - a.start < len(a.cells) + _NEAR for a in self.areas):
                raise
            self.forgive(error)
        inside = ((area, address + i - area.start, i) for area in self.areas for i in range(size))
        return [place for place in inside if 0 <= place[1] < len(place[0].cells)][:1]

    def cells(self, address: int, size: int) -> list[Cell]:
        cells: list[Cell | None] = [None] * size
        for area, offset, skipped in self._places(address, size, "reads"):
            part = area.cells[offset : offset + size - skipped]
            cells[skipped : skipped + len(part)] = part
        return [cells_of(self._leftover(at), 1)[0] if cell is None else cell for at, cell in enumerate(cells, address)]

    def load(self, address: Value, size: int) -> Value:
        """Loads a little-endian value. A symbolic address becomes a look-up in a table of all its possible targets."""
        if isinstance(address, int):
            return word_of(self._terms, self.cells(address, size))
        index, base, varying = choices_of(self._terms, address, self._bits)
        try:
            area = self._locate(base, varying + size, "reads")[0]
        except OutOfBounds:
            raise Unsupported("an address depends on data, and could not be shown to stay in bounds") from None
        if (key := (base, varying, size)) not in area.tables:
            area.tables[key] = table_of(tuple(self.load(base + offset, size) for offset in offsets_of(varying)))
        return self._terms.lookup(index, area.tables[key])

    def store(self, address: int, size: int, value: Value, guard: Value = 1) -> None:
        for area, offset, skipped in self._places(address, size, "writes"):
            if not area.is_writable:
                error = StrayWrite(f"writes to {area.name}, which it may only read")
                if not self.forgive:
                    raise error
                self.forgive(error)
            if guard != 1:
                value = self._terms.select(guard, self._terms.field(value, 0, 8 * size), self.load(address, size))
            part = cells_of(value, size)[skipped:][: len(area.cells) - offset]
            area.cells[offset : offset + len(part)] = part
            area.tables.clear()
