"""Multiplies two words into two: by one instruction where that takes constant time, and otherwise piece by piece."""

from __future__ import annotations

from typing import NamedTuple

from kernloom.ir.builder import Builder, Values
from kernloom.ir.nodes import U32, Function, Node, Part, Statement, walk_program
from kernloom.ir.ops import digits_of, mask, signed
from kernloom.ir.simplify import signed_width


class LongMultiply(NamedTuple):
    """Computes both halves of `x * y + (high:low)`, or of `x * y + low + high`, which cannot overflow."""

    is_signed: bool = False
    adds_two_words: bool = False

    def _whole(self, x: int, y: int, low: int, high: int) -> int:
        product = signed(x, 32) * signed(y, 32) if self.is_signed else x * y
        return product + low + (high if self.adds_two_words else high << 32)

    def __call__(self, *operands: int) -> list[int]:
        return digits_of(self._whole(*operands), 32, 2)

    def possible_bits(self, *operands: int) -> list[int]:
        return digits_of(mask(64 if self.is_signed else self._whole(*operands).bit_length()), 32, 2)

    def __str__(self) -> str:
        return f"{'signed ' * self.is_signed}multiply and add{' twice' * self.adds_two_words}"

    def of(self, b: Builder, x: Node, y: Node, addends: Values) -> Values:
        return [b.op("part", x, y, *addends, attr=Part(self, half)) for half in range(2)]


class Piece(NamedTuple):
    """A partial product: a word that is shifted left by 0 to 32 bits within a 64-bit number."""

    word: Node
    place: int
    is_signed: bool

    def halves(self, b: Builder) -> Values:
        zero = b.const(U32, 0)
        if self.place == 32:
            return [zero, self.word]
        if self.place == 0:
            return [self.word, b.op("sar", self.word, 31) if self.is_signed else zero]
        return [b.op("shl", self.word, self.place), b.op(_RIGHT[self.is_signed], self.word, 32 - self.place)]


_RIGHT = {False: "shr", True: "sar"}


class Product(NamedTuple):
    """The full product of two words."""

    x: Node
    y: Node
    is_signed: bool

    def _width(self, factor: Node) -> int:
        return signed_width(factor) if self.is_signed else factor.possible_bits.bit_length()

    @property
    def fits_a_word(self) -> bool:
        return self._width(self.x) + self._width(self.y) <= 32

    @property
    def cuts(self) -> list[tuple[Node, int]]:
        """Each factor with the bit at which to cut it, or 0, so that the fewest partial products each fit a word."""
        wide, narrow = sorted((self.x, self.y), key=self._width, reverse=True)
        room = 32 - self._width(narrow)
        if self.fits_a_word:
            return [(wide, 0), (narrow, 0)]
        if self._width(wide) <= 2 * room:
            return [(wide, min(room, 16)), (narrow, 0)]
        return [(wide, 16), (narrow, 16)]

    def pieces(self, b: Builder) -> list[Piece]:
        """Returns the partial products, lowest first."""

        def cut(word: Node, at: int) -> list[Piece]:
            if not at:
                return [Piece(word, 0, self.is_signed)]
            upper = b.op(_RIGHT[self.is_signed], word, at)
            return [Piece(b.op("and", word, mask(at)), 0, False), Piece(upper, at, self.is_signed)]

        xs, ys = (cut(*factor) for factor in self.cuts)
        return [
            Piece(b.op("mul", x.word, y.word), x.place + y.place, x.is_signed or y.is_signed) for x in xs for y in ys
        ]


def product_of(b: Builder, x: Values, y: Values) -> Product | None:
    """Returns the product of two 64-bit numbers, given as halves, if both extend a word in the same way."""
    if x[1].constant == y[1].constant == 0:
        return Product(x[0], y[0], is_signed=False)
    if all(high is b.op("sar", low, 31) for low, high in (x, y)):
        return Product(x[0], y[0], is_signed=True)
    return None


def factors_of(statement: Statement) -> tuple[Node, ...]:
    """Returns the two words that a statement multiplies, if it is a product."""
    if not isinstance(statement, Node) or statement.type.kind != "word":
        return ()
    is_long = statement.op == "part" and isinstance(statement.attr.whole, LongMultiply)
    return statement.args[:2] if is_long or statement.op == "mul" else ()


def has_products(program: list[Function]) -> bool:
    return any(map(factors_of, walk_program(program)))
