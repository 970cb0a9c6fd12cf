"""Builds arithmetic on numbers in 16-bit words, for a machine that shifts one bit at a time and can swap two bytes."""

from __future__ import annotations

from functools import reduce

from kernloom.ir.builder import Builder, Values
from kernloom.ir.nodes import U16, Node
from kernloom.ir.ops import MEANINGS, digits_of, mask
from kernloom.passes.chains import chained

BITS, ONES = 16, 0xFFFF
_STEPS_FOR_A_BYTE = 3  # shifting a number by a byte costs as much as this many shifts by one bit


def demanded_of(op: str, bits: int, wanted: int, distance: int) -> int:
    """Returns the bits of a shift's operand that reach the `wanted` ones of its result."""
    if op == "ror":
        return MEANINGS["ror"](bits, wanted, -distance)
    if op == "shl":
        return wanted >> distance
    return (wanted << distance & mask(bits)) | (op == "sar") << bits - 1


def _coarse_part(distance: int) -> int:
    """Returns 0, 8 or 16: the shift by whole bytes from which a distance below 16 is reached most quickly."""
    return min((0, BITS, 8), key=lambda coarse: abs(distance - coarse) + _STEPS_FOR_A_BYTE * (coarse == 8))


class Halfwords:
    """Builds operations on multi-word numbers, each of which is a list of words with the lowest first."""

    def __init__(self, b: Builder) -> None:
        self._b, self.zero = b, b.const(U16, 0)
        self._ages: dict[Node, int] = {}

    def bitwise(self, op: str, *words: Node) -> Node:
        """Combines words in a canonical order, so that the two halves of `x ^ x.ror(16)` become one value."""
        return self._b.op(op, *sorted(words, key=lambda word: self._ages.setdefault(word, len(self._ages))))

    def add_or_subtract(self, op: str, x: Values, y: Values) -> Values:
        """Adds or subtracts two multi-word numbers."""
        if len(x) == 1:
            return [self._b.op(op, x[0], y[0])]
        if y[0] is self.zero or (op == "add" and x[0].possible_bits + y[0].possible_bits <= ONES):
            return [self._b.op(op, x[0], y[0]), *self.add_or_subtract(op, x[1:], y[1:])]
        return chained(self._b, op, x, y)

    def is_below(self, x: Values, y: Values) -> Node:
        """Returns all ones if `x` is below `y`, and else zero. That is the borrow of their difference."""
        return chained(self._b, "sub", [*x, self.zero], [*y, self.zero])[-1]

    def differing_bits(self, x: Values, y: Values) -> Node:
        """Returns a word that is zero only if the two numbers are equal."""
        words = [self.bitwise("xor", *pair) for pair in zip(x, y, strict=True)]
        return reduce(lambda first, second: self.bitwise("or", first, second), words)

    def _between(self, lower: Node, upper: Node, start: int) -> Node:
        """Returns the 16 bits from bit `start` of a two-word number."""
        b = self._b
        if start == 8 and lower is upper:
            return b.op("bswap", lower)
        if start == 8 and lower.possible_bits >> 8 and upper.possible_bits & 0xFF:
            change = b.op("and", self.bitwise("xor", lower, upper), 0xFF)
            return b.op("bswap", b.op("xor", lower, change))
        return self.bitwise("xor", b.op("shr", lower, start), b.op("shl", upper, BITS - start))

    def _stepped(self, op: str, words: Values, distance: int) -> Values:
        """Shifts a number bit by bit through the carry. It skips the zero words that nothing is shifted into."""
        if words and words[-1 if op == "shr" else 0] is self.zero:
            rest = self._stepped(op, words[:-1] if op == "shr" else words[1:], distance)
            return [*rest, self.zero] if op == "shr" else [self.zero, *rest]
        if len(words) <= 1:
            return [self._b.op(op, word, distance) for word in words]
        return chained(self._b, op, words, distance=distance)

    def _window(self, words: Values, start: int, count: int, wanted: int) -> Values:
        """Returns `count` words from bit `start` of a zero-extended number. Only the `wanted` bits must be right."""
        skipped, start = divmod(start, BITS)
        words = [*words[skipped:], *[self.zero] * (count + 1)][: count + 1]
        if not start:
            return words[:count]
        possible = sum(word.possible_bits << BITS * i for i, word in enumerate(words)) >> start & wanted
        if start == 8 or sum(map(bool, digits_of(possible, BITS, count))) <= 1:
            return [self._between(words[i], words[i + 1], start) for i in range(count)]
        coarse = _coarse_part(start)
        words = [self.zero, *words, self.zero]
        if coarse == 8:
            words = [self._between(words[i], words[i + 1], 8) for i in range(count + 2)]
        first = 1 + coarse // BITS
        if start > coarse:
            return self._stepped("shr", words[first : first + count + 1], start - coarse)[:count]
        return self._stepped("shl", words[first - 1 : first + count], coarse - start)[1:]

    def _rotated(self, words: Values, distance: int) -> Values:
        """Rotates a number right, by whole bytes and then by the few bits that remain in either direction."""
        fine = distance % BITS - _coarse_part(distance % BITS)
        words = self._window(words + words, (distance - fine) % (BITS * len(words)), len(words), -1)
        return chained(self._b, "ror", words, distance=fine % (BITS * len(words))) if fine else words

    def shifted(self, op: str, words: Values, distance: int, wanted: int = -1) -> Values:
        """Shifts or rotates a number by a constant. Only the `wanted` bits of the result must be right."""
        count, bits = len(words), BITS * len(words)
        demanded = digits_of(demanded_of(op, bits, wanted & mask(bits), distance), BITS, count)
        words = [word if word.possible_bits & bits else self.zero for word, bits in zip(words, demanded, strict=True)]
        if op == "sar":
            sign = self._b.op("sar", words[-1], BITS - 1)
            if distance >= bits - BITS:
                return [self._b.op("sar", words[-1], distance % BITS), *[sign] * (count - 1)]
            return self._window(words + [sign] * count, distance, count, wanted)
        if op == "shl":
            return self._window([self.zero] * count + words, bits - distance, count, wanted)
        if op == "shr":
            return self._window(words, distance, count, wanted)
        if self.zero in words:
            return self._window(words + words, distance, count, wanted)
        return self._rotated(words, distance)

    def shifted_by(self, op: str, words: Values, distance: Node, possible: int) -> Values:
        """Shifts by a variable distance. Each of its `possible` bits selects with a mask, so it may be a secret."""
        b = self._b
        for bit in range((BITS * len(words) - 1).bit_length()):
            if possible >> bit & 1:
                chosen = self.is_below([self.zero], [b.op("and", distance, 1 << bit)])
                pairs = zip(words, self.shifted(op, words, 1 << bit), strict=True)
                words = [b.op("xor", old, b.op("and", self.bitwise("xor", old, new), chosen)) for old, new in pairs]
        return words
