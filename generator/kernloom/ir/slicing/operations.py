"""Defines moves and substitutions of bits on plain integers. The reference runs these, and knows no layout."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, cached_property
from operator import itemgetter

from kernloom.ir.nodes import Access, Table, checksum
from kernloom.ir.ops import MEANINGS, mask
from kernloom.ir.slicing.circuits import Circuit

WORD = 32
MOVES = frozenset({"shl", "shr", "ror", "convert"})  # the operations on a row that only move its bits
NOWHERE = -1  # as the source of a bit that is zero
Sources = tuple[int, ...]

_FROM_DIGITS = bytes.maketrans(b"01", b"\0\1")
_DIGIT_OF_BIT = [bytes(b"01"[value >> bit & 1] for value in range(256)) for bit in range(8)]


def padded(sources: Sources) -> Sources:
    """Pads with zero bits up to a whole number of words."""
    return sources + (NOWHERE,) * (-len(sources) % WORD)


@cache
def sources_of(op: str, operand_bits: int, result_bits: int, *distance: int) -> Sources:
    """Finds the source of each result bit of an operation that only moves bits, such as a shift or a byte swap."""
    images = (
        1 << bit if op == "convert" else MEANINGS[op](operand_bits, 1 << bit, *distance) for bit in range(operand_bits)
    )
    found = {image.bit_length() - 1: bit for bit, image in enumerate(images)}
    return tuple(found.get(bit, operand_bits - 1 if op == "sar" else NOWHERE) for bit in range(result_bits))


@cache
def inverse(sources: Sources) -> Sources:
    """Inverts a permutation or a layout: the result has the place that each bit goes to."""
    return tuple(sorted((place for place, bit in enumerate(sources) if bit != NOWHERE), key=sources.__getitem__))


def pieces_of(access: Access) -> list[tuple[int, Access]]:
    """Splits the load or store of a row into words and then single bytes, each with its offset."""
    is_in_words = access.order == "native" and access.size % 4 == 0
    word = access._replace(size=4, order="native" if is_in_words else "little", aligned=is_in_words)
    whole = access.size // 4 * 4
    return [(at, word) for at in range(0, whole, 4)] + [
        (at, Access(1, "little", aligned=True)) for at in range(whole, access.size)
    ]


@dataclass(frozen=True, eq=False)
class Gather:
    """Bit i of the results, laid end to end from the lowest, is bit `sources[i]` of the operands."""

    sources: Sources
    operand_bits: int
    result_bits: int

    @cached_property
    def _pick(self) -> itemgetter[tuple[int, ...]]:
        return itemgetter(*reversed(self.sources))

    def __call__(self, *operands: int) -> list[int]:
        digits = "".join(f"{operand:0{self.operand_bits}b}"[::-1] for operand in operands) + "0"
        whole = int("".join(self._pick(digits)), 2)
        return [whole >> start & mask(self.result_bits) for start in range(0, len(self.sources), self.result_bits)]

    def __str__(self) -> str:
        return f"gather[{len(self.sources)} bits, {checksum(self.sources)}]"


gather = cache(Gather)  # Equal gathers are one object, so comparing them is quick.


@dataclass(frozen=True, eq=False)
class Substitution:
    """An S-box on each column of some words, of which the first holds the lowest bits."""

    table: Table
    supplied: Circuit | None

    @property
    def inputs(self) -> int:
        return len(self.table.values).bit_length() - 1

    @cached_property
    def _translation(self) -> bytes:
        return bytes(self.table.values).ljust(256)

    def __call__(self, *operands: int) -> list[int]:
        spread = (f"{operand:0{WORD}b}".encode().translate(_FROM_DIGITS) for operand in operands)
        cells = sum(int.from_bytes(bits) << bit for bit, bits in enumerate(spread)).to_bytes(WORD)
        results = cells.translate(self._translation)
        return [int(results.translate(digit), 2) for digit in _DIGIT_OF_BIT[: self.table.bits]]

    def __str__(self) -> str:
        return f"substitute {self.table.name}[{checksum((self.table.values, self.supplied))}]"


@dataclass(frozen=True, eq=False)
class CellSubstitution(Substitution):
    """An S-box on each cell of a row."""

    bits: int

    def __call__(self, *operands: int) -> list[int]:
        (row,), values = operands, self.table.values
        return [sum(values[row >> start & len(values) - 1] << start for start in range(0, self.bits, self.inputs))]


substitution, cell_substitution = cache(Substitution), cache(CellSubstitution)
