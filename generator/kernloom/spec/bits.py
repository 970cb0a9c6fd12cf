"""Bit strings of any length, and bit permutations. The compiler chooses their layout and the instructions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from operator import index
from typing import ClassVar, overload

from kernloom.base.errors import SourceError
from kernloom.ir.nodes import U8, U16, U32, Compound, Function, Node, Type, walk_program
from kernloom.ir.ops import BITWISE
from kernloom.ir.secrecy import derived_pointers
from kernloom.ir.slicing.operations import MOVES, WORD, Sources, gather, padded
from kernloom.spec.engine import current
from kernloom.spec.words import Word, WordType, as_word, kind_of, u32

_LONGEST = 4096


def results_of(whole: Compound, operands: Sequence[Word], type: WordType, number: int = 1) -> list[Word]:
    values = [value for operand in operands if isinstance(value := operand.value, int)]
    results = whole(*values) if len(values) == len(operands) else current().compound(whole, operands, type.ir, number)
    return [Word(type, result) for result in results]


def words_in(words: Iterable[Word], taker: str) -> list[Word]:
    if isinstance(words, Word) or not isinstance(words, Iterable):
        raise SourceError(f"{taker} takes a list of u32 words, not {kind_of(words)}")
    return [u32.accept(as_word(word)) for word in words]


class Bits(WordType):
    """The type of a word of 1 to 4,096 bits, as in `Bits(192)`. The compiler chooses where its bits lie.

    Such words have `& | ^ ~`, constant shifts and rotations, `permute_bits` and `SBox`, but no arithmetic.
    """

    _made: ClassVar[dict[int, Bits]] = {}

    def __new__(cls, length: int) -> Bits:
        if not isinstance(length, int) or not 1 <= length <= _LONGEST:
            raise SourceError(f"Bits() takes a length from 1 to {_LONGEST:,}, not {kind_of(length)}")
        return cls._made.setdefault(length, super().__new__(cls))  # types are told apart by identity

    def __init__(self, length: int) -> None:
        super().__init__(f"Bits({length})", Type("row", length))

    @property
    def size(self) -> int:
        if self.ir.bits % 8:
            raise SourceError(f"{self} is not a whole number of bytes; convert it to a length that is")
        return super().size

    def join(self, words: Iterable[Word]) -> Word:
        """Makes a word of this type from `u32` words, lowest first."""
        row, needed = words_in(words, "join()"), -(-self.ir.bits // WORD)
        if len(row) != needed:
            raise SourceError(f"{self} is made of {needed} words, not {len(row)}")
        return results_of(gather(tuple(range(self.ir.bits)), WORD, self.ir.bits), row, self)[0]

    def split(self, word: Word) -> list[Word]:
        """Splits a word of this type into `u32` words, lowest first."""
        sources = padded(tuple(range(self.ir.bits)))
        return results_of(gather(sources, self.ir.bits, WORD), [self.accept(word)], u32, len(sources) // WORD)


def _sources(sources: Iterable[int], bits: int) -> Sources:
    if not isinstance(sources, Iterable):
        raise SourceError(f"the sources are a list with a number for each bit, not {kind_of(sources)}")
    numbers = tuple(map(index, sources))
    if len(numbers) != bits:
        raise SourceError(f"{bits} bits need {bits} sources, not {len(numbers)}")
    if numbers and not 0 <= min(numbers) <= max(numbers) < bits:
        stray = next(i for i, source in enumerate(numbers) if not 0 <= source < bits)
        raise SourceError(f"source {stray} is {numbers[stray]}, but the bits are 0 to {bits - 1}")
    return numbers


@overload
def permute_bits(words: Word, sources: Iterable[int]) -> Word: ...
@overload
def permute_bits(words: Iterable[Word], sources: Iterable[int]) -> list[Word]: ...
def permute_bits(words: Word | Iterable[Word], sources: Iterable[int]) -> Word | list[Word]:
    """Moves bit `sources[i]` of a `Bits` word, a `u32` or a list of `u32` to bit i. Bit 0 is the lowest."""
    if isinstance(words, Word):
        if not (words.type is u32 or isinstance(words.type, Bits)):
            raise SourceError(f"permute_bits() takes Bits, a u32 or a list of u32, not {kind_of(words)}")
        bits = words.type.ir.bits
        return results_of(gather(_sources(sources, bits), bits, bits), [words], words.type)[0]
    row = words_in(words, "permute_bits()")
    numbers = _sources(sources, WORD * len(row))
    return results_of(gather(numbers, WORD, WORD), row, u32, len(row)) if row else []


def check_row_operation(op: str, operands: Sequence[Word], result: Type) -> None:
    """Rejects an operation on `Bits` that no layout of their bits could do cheaply."""
    types = [result, *(operand.type.ir for operand in operands)]
    if all(type.kind != "row" for type in types):
        return
    if op not in BITWISE | MOVES | {"not", "select", "reveal", "part", "lookup"}:
        raise SourceError("Bits have no arithmetic and no comparisons; split() them into words for that")
    if op == "convert" and any(type.kind != "row" and type not in (U8, U16, U32) for type in types):
        raise SourceError("Bits convert to and from u8, u16, u32 and other Bits; join() and split() take more words")
    if op in MOVES - {"convert"} and not isinstance(operands[1].value, int):
        raise SourceError("Bits shift and rotate by a Python int, not by a run-time word")


def refuse_layouts_in_buffers(exports: list[Function], buffers: Iterable[Node]) -> None:
    """Rejects `Bits` as the elements of a caller's buffer, where the compiler's order of the bits would show."""
    in_buffers = derived_pointers(exports, buffers)
    for node in walk_program(exports):
        if not (isinstance(node, Node) and node.op in ("load", "store") and node.type.kind == "row"):
            continue
        if node.attr.order == "native" and node.args[0] in in_buffers:
            raise SourceError(
                "only a context or scratch() can have Bits as elements; in a buffer, use read() and write()",
                node.origin.where,
            )
