"""Lays out a row of bits in slices. A cell is the input of one S-box, and a slice has one bit of every cell."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache

from kernloom.ir.nodes import Function, Node, operands_of, reachable, values_of, walk
from kernloom.ir.slicing.operations import NOWHERE, WORD, Sources, Substitution, padded


@cache
def _cells_in_order(cells: int, cell_bits: int) -> list[int]:
    """Orders the cells within a slice. Cell i lies at i times the odd part of its width.

    A rotation by whole cells is then still a rotation. And each bit keeps its distance from the others of its slice,
    but for a power of two, so packing needs no more than exchanges.
    """
    odd = cell_bits // (cell_bits & -cell_bits) if cells.bit_count() == 1 else 1
    return sorted(range(cells), key=lambda cell: cell * odd % cells)


@cache
def layout_of(bits: int, cell_bits: int) -> Sources:
    """Maps each bit of the words that hold a row to its position in the row."""
    cells = _cells_in_order(bits // cell_bits, cell_bits)
    return padded(tuple(cell * cell_bits + bit for bit in range(cell_bits) for cell in cells))


@cache
def slices_of(bits: int, cell_bits: int) -> Sources:
    """Maps each bit of a circuit's input words to its position in the row. Each word has one bit of 32 cells."""
    cells = padded(tuple(_cells_in_order(bits // cell_bits, cell_bits)))
    return tuple(
        NOWHERE if cell == NOWHERE else cell * cell_bits + bit
        for start in range(0, len(cells), WORD)
        for bit in range(cell_bits)
        for cell in cells[start : start + WORD]
    )


def values_in(function: Function) -> Iterator[Node]:
    yield from (*function.params, *function.body.yields)
    for statement in walk(function.body):
        yield from (*values_of(statement), *operands_of(statement))


def choose_cells(exports: list[Function]) -> None:
    """Gives all rows of one length the width of cell that most of their S-boxes take.

    It is settled for a whole spec, since exports that are compiled apart must agree on what a context holds.
    """
    values = (value for function in reachable(exports) for value in values_in(function))
    rows, widths = dict.fromkeys(v for v in values if v.type.kind == "row"), defaultdict[int, Counter[int]](Counter)
    for row in rows:
        if row.op == "part" and isinstance(box := row.attr.whole, Substitution):
            widths[row.type.bits][box.inputs] += 1
    for row in rows:
        counts = widths[row.type.bits]
        row.type = row.type._replace(cell_bits=max(counts, key=counts.__getitem__, default=1))
