"""Operations on a multi-word number, in which a carry passes from each word to the next."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from kernloom.ir.builder import Builder, Values
from kernloom.ir.nodes import U32, Node, Part, Type
from kernloom.ir.ops import MEANINGS, SHIFTS, digits_of, mask
from kernloom.passes.options import WordMachine


class Chain(NamedTuple):
    """Adds, subtracts or shifts multi-word numbers. Each number is given as its words, lowest first.

    A sum or a difference may have one more operand, 0 or 1, which is the carry or the borrow into its lowest word.
    """

    op: str
    bits: int  # of a word
    words: int
    distance: int = 0

    def _numbers(self, operands: Sequence[int]) -> list[int]:
        places = range(0, self.bits * self.words, self.bits)
        return [
            sum(word << place for word, place in zip(operands[start:], places, strict=False))
            for start in range(0, len(operands), self.words)
        ]

    def __call__(self, *operands: int) -> list[int]:
        first, *others = self._numbers(operands)
        result = MEANINGS[self.op](self.bits * self.words, first, self.distance if self.op in SHIFTS else sum(others))
        return digits_of(result, self.bits, self.words)

    def possible_bits(self, *operands: int) -> list[int]:
        if self.op in SHIFTS:
            return self(*operands)
        most = sum(self._numbers(operands)) if self.op == "add" else mask(self.bits * self.words)
        return digits_of(mask(most.bit_length()), self.bits, self.words)

    def __str__(self) -> str:
        return f"{self.op}{self.bits * self.words}" + (f" by {self.distance}" if self.op in SHIFTS else "")


def chained(b: Builder, op: str, *numbers: Values, distance: int = 0) -> Values:
    words = [word for number in numbers for word in number]
    chain = Chain(op, words[0].type.bits, len(numbers[0]), distance)
    return [b.op("part", *words, type=Type("word", chain.bits), attr=Part(chain, i)) for i in range(chain.words)]


def _bit(b: Builder, condition: Node) -> Node:
    return b.op("select", condition, b.const(U32, 1), b.const(U32, 0))


def add_or_subtract(b: Builder, op: str, x: Values, y: Values, machine: WordMachine) -> Values:
    """Adds or subtracts two 64-bit numbers, given as halves. Without a carry flag, a comparison finds the carry."""
    if y[0].constant == 0 or (op == "add" and x[0].possible_bits + y[0].possible_bits <= U32.mask):
        return [b.op(op, *pair) for pair in zip(x, y, strict=True)]
    if "carry" not in machine.lacks:
        return chained(b, op, x, y)
    low = b.op(op, x[0], y[0])
    carry = _bit(b, b.op("ltu", low, x[0]) if op == "add" else b.op("ltu", x[0], y[0]))
    return [low, b.op(op, b.op(op, x[1], y[1]), carry)]


def ordered(b: Builder, op: str, x: Values, y: Values, machine: WordMachine) -> Node:
    """Compares two 64-bit numbers, given as halves. Only the high halves can have a sign."""
    if x[1].constant is not None and y[1].constant not in (None, x[1].constant):  # as for a length and a huge limit
        return b.op(op, x[1], y[1])
    if "carry in" in machine.extras:
        (x, y), zero, flip = (y, x) if op[:2] == "le" else (x, y), b.const(U32, 0), (op[2] == "s") << 31
        borrow = b.op("and", chained(b, "sub", [x[0], zero], [y[0], zero])[1], 1)
        highs = ([b.op("xor", number[1], flip), zero] for number in (x, y))
        return b.op("eq" if op[:2] == "le" else "ne", chained(b, "sub", *highs, [borrow])[1], 0)
    by_low, by_high = _bit(b, b.op(op[:2] + "u", x[0], y[0])), _bit(b, b.op("lt" + op[2], x[1], y[1]))
    return b.op("ne", b.op("select", b.op("eq", x[1], y[1]), by_low, by_high), 0)
