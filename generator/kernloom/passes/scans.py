"""Reads a table at a secret index in constant time, as a polynomial over GF(2) on all the bits of a word at once.

A table that is too large for one polynomial is scanned: a loop evaluates one for each part, and masks keep one result.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

from kernloom.ir.builder import Builder, Values
from kernloom.ir.nodes import SIZE, U32, Access, Node, Table, Type
from kernloom.ir.ops import mask
from kernloom.ir.rewrite import Rewriter
from kernloom.ir.slicing.normal_form import normal_form
from kernloom.passes.options import WordMachine

_MOST_IMMEDIATES = 8  # more coefficients than this would not stay in registers
_BITS_PER_ITERATION = 3  # each iteration chooses among 8 words
_MOST_INLINE_WORDS = 4


def _polynomial(b: Builder, coefficient: Callable[[int], Node], variables: Sequence[Node], first: int = 0) -> Node:
    """Evaluates a polynomial by Horner's rule. It calls `coefficient` once for each monomial, highest first."""
    if not variables:
        return coefficient(first)
    *rest, last = variables
    with_last = b.op("and", _polynomial(b, coefficient, rest, first + (1 << len(rest))), last)
    return b.op("xor", with_last, _polynomial(b, coefficient, rest, first))


def _mask_of_bit(b: Builder, word: Node, bit: int) -> Node:
    """Returns all ones if that bit of the word is set, and otherwise zero."""
    return b.op("sar", b.op("shl", word, 31 - bit), 31)


def _mask_of_equality(b: Builder, x: Node, y: Node) -> Node:
    """Returns all ones if two numbers below 2^31 are equal, and otherwise zero."""
    return b.op("sar", b.op("add", b.op("xor", b.convert(x, U32), b.convert(y, U32)), -1), 31)


def _entry_bits(values: tuple[int, ...]) -> int:
    return 1 << (max(*values, 1).bit_length() - 1).bit_length()


def _packed(values: tuple[int, ...]) -> list[int]:
    bits = _entry_bits(values)
    rows = (values[first : first + 32 // bits] for first in range(0, len(values), 32 // bits))
    return [sum(value << bits * place for place, value in enumerate(row)) for row in rows]


def _chosen_word(b: Builder, name: str, words: list[int], number: Node) -> Node:
    """Returns `words[number]`. A polynomial in the low bits selects within a group, and a loop selects the group."""
    bits = min((len(words) - 1).bit_length(), _BITS_PER_ITERATION)
    size, variables = 1 << bits, [_mask_of_bit(b, number, bit) for bit in range(bits)]
    words = words + [0] * (-len(words) % size)
    coefficients = tuple(c for first in range(0, len(words), size) for c in normal_form(words[first : first + size]))
    if len(words) == size:
        return _polynomial(b, lambda monomial: b.const(U32, coefficients[monomial]), variables)
    table, wanted = Table(f"{name}_coefficients", 32, coefficients), b.op("shr", number, bits)

    def iteration(group: Node, found: Values) -> Values:
        first = b.op("mul", group, size)
        word = _polynomial(b, lambda m: b.op("lookup", b.op("add", first, m), type=U32, attr=table), variables)
        return [b.op("or", *found, b.op("and", word, _mask_of_equality(b, group, wanted)))]

    return b.count(b.const(SIZE, len(words) // size), [b.const(U32, 0)], iteration)[0]


def _entry(b: Builder, name: str, values: tuple[int, ...], index: Node) -> Node:
    """Returns `values[index]`. Narrow entries are packed into words, so that there are fewer to scan."""
    bits = _entry_bits(values)
    halvings = (32 // bits).bit_length() - 1
    word = _chosen_word(b, name, _packed(values), b.op("shr", index, halvings))
    for bit in range(min(halvings, (len(values) - 1).bit_length())):
        difference = b.op("xor", word, b.op("shr", word, bits << bit))
        word = b.op("xor", word, b.op("and", difference, _mask_of_bit(b, index, bit)))
    return b.op("and", word, mask(bits))


def _word(rewriter: Rewriter, name: str, values: tuple[int, ...], index: Node) -> Node:
    if len(set(values)) == 1:
        return rewriter.b.const(U32, values[0])
    if len(values) * _entry_bits(values) <= 32 * _MOST_INLINE_WORDS:
        return _entry(rewriter.b, name, values, index)
    return rewriter.call_shared(
        values, f"scan_{name}", lambda b, params: [_entry(b, name, values, *params)], {"index": index}, may_inline=False
    )[0]


def scan(rewriter: Rewriter, name: str, values: tuple[int, ...], index: Node, type: Type) -> Node:
    """Returns `values[index]`, with one scan for each 32 bits of an entry. Scans of a large table share a routine."""
    b, index, parts = rewriter.b, rewriter.b.convert(index, U32), list[Node]()
    for low in range(0, type.bits, 32):
        word = _word(rewriter, name, tuple(value >> low & U32.mask for value in values), index)
        parts.append(b.op("shl", b.convert(word, type), low))
    return b.fold("or", parts)


@cache
def _coefficients(boxes: tuple[tuple[int, tuple[int, ...]], ...], width: int) -> list[int]:
    """Returns each monomial's coefficients, in terms of the input bit in the same place and XORs of adjacent bits."""
    rows = [0] * (1 << width)
    for start, values in boxes:
        for x, value in enumerate(values):
            sums = (x ^ x >> 1) & mask(width - 1)
            for bit in range(width):
                rows[sums << 1 | x >> bit & 1] |= value & 1 << start + bit
    return normal_form(rows)


def substitute_in_place(
    b: Builder, word: Node, boxes: tuple[tuple[int, tuple[int, ...]], ...], name: str, machine: WordMachine
) -> Node:
    """Substitutes fields of equal width. Each box is a field's lowest bit, and its values shifted into that field."""
    width, lowest = len(boxes[0][1]).bit_length() - 1, sum(1 << start for start, _ in boxes)
    sums = b.op("xor", word, b.op("shr", word, 1))
    variables = [word, *(b.op("mul", b.op("and", b.op("shr", sums, i), lowest), mask(width)) for i in range(width - 1))]
    coefficients = _coefficients(boxes, width)
    stored = [monomial for monomial, value in enumerate(coefficients) if value][::-1]
    if len(stored) <= _MOST_IMMEDIATES or not machine.has_shifter or not machine.is_processor:
        return _polynomial(b, lambda monomial: b.const(U32, coefficients[monomial]), variables)
    table = Table(f"{name}_coefficients", 32, tuple(coefficients[monomial] for monomial in stored))
    start = b.floating("table", Type("constant", b.size_type.bits), table)

    def loaded(monomial: int) -> Node:
        if monomial not in stored:
            return b.const(U32, 0)
        return b.load(U32, b.op("add", start, 4 * stored.index(monomial)), Access(4, "native", aligned=True))

    return _polynomial(b, loaded, variables)
