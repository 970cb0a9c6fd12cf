"""The types and helpers that ciphers and modes share."""

from collections.abc import Callable
from functools import reduce
from operator import or_

from kernloom.spec import *

Block = list[Word]  # in memory order
Export = Callable[..., Word | None]  # a function that @export has declared


def xor(a: Block, b: Block) -> Block:
    return [x ^ y for x, y in zip(a, b, strict=True)]


def regrouped(words: Block, type: WordType, order: str) -> Block:
    """Returns the same bytes as words of another size. `order` is that of the bytes in both."""
    old, new, direction = words[0].type.size, type.size, -1 if order == "big" else 1
    if old >= new:
        shifts = range(0, 8 * old, 8 * new)[::direction]
        return list(words) if old == new else [type(word >> shift) for word in words for shift in shifts]
    groups = (words[i : i + new // old][::direction] for i in range(0, len(words), new // old))
    return [reduce(or_, (type(word) << 8 * old * i for i, word in enumerate(group))) for group in groups]


@routine
def copy_words(target: Pointer, source: Pointer, words: Word) -> None:
    for i in count(words):
        target[i] = source[i]
