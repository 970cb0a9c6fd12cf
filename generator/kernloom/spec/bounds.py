"""Minimum, maximum and saturation. They are plain selects, which the compiler recognises wherever they are written."""

from __future__ import annotations

from kernloom.base.errors import SourceError
from kernloom.spec.words import Word, WordType, as_type, as_word, i32, select, u32, usize


def _both(a: Word | int, b: Word | int) -> tuple[Word, Word]:
    type = as_word(a if isinstance(a, Word) else b).type
    return type.accept(a), type.accept(b)


def minimum(a: Word | int, b: Word | int) -> Word:
    """Returns the lesser of two words, without a branch."""
    a, b = _both(a, b)
    return select(a < b, a, b)


def maximum(a: Word | int, b: Word | int) -> Word:
    """Returns the greater of two words, without a branch."""
    a, b = _both(a, b)
    return select(a < b, b, a)


def _range_of(type: WordType) -> tuple[int, int]:
    if type is usize or type.ir.kind != "word":
        raise SourceError(f"saturate() converts between words of a fixed width, which a {type} is not")
    highest = type.ir.mask >> type.signed
    return (~highest if type.signed else 0), highest


def saturate(word: Word, type: WordType) -> Word:
    """Converts a word to another type. A value that does not fit becomes the nearest one that does."""
    source = as_word(word).type
    (least, most), (lowest, highest) = _range_of(source), _range_of(as_type(type))
    if source.size == 8 and type.size < 8:  # one test of the upper half is cheaper than two comparisons of both
        half = i32 if source.signed and type is not u32 else u32
        extreme = half(word >> 63) ^ half(_range_of(half)[1]) if source.signed else half(-1)
        return saturate(select(source(half(word)) == word, half(word), extreme), type)
    word = maximum(word, lowest) if least < lowest else word
    return type(minimum(word, highest) if most > highest else word)
