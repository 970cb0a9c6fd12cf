"""S-boxes that are powers in GF(2^8) = GF(2)[x] / (x^8 + x^4 + x^3 + x + 1), and their use on words."""

from collections.abc import Sequence
from functools import reduce
from itertools import accumulate
from operator import or_

from kernloom.spec import *

_POWERS_OF_THREE = list(accumulate(range(254), lambda a, _: a ^ a << 1 ^ (a >> 7) * 0x11B, initial=1))


def affine_power(exponent: int, rows: Sequence[int], constant: int) -> list[int]:
    """Returns the table of `rows * x^exponent + constant`. Row i marks the bits that are summed into output bit i."""
    powers = {0: 0} | {x: _POWERS_OF_THREE[log * exponent % 255] for log, x in enumerate(_POWERS_OF_THREE)}
    return [sum((powers[x] & row).bit_count() % 2 << i for i, row in enumerate(rows)) ^ constant for x in range(256)]


def inverted(table: Sequence[int]) -> list[int]:
    return sorted(range(len(table)), key=table.__getitem__)


RIJNDAEL_CONSTANT = 0x63
RIJNDAEL_SBOX = affine_power(254, [0xF1F1 >> 8 - i & 0xFF for i in range(8)], RIJNDAEL_CONSTANT)


def substituted(sboxes: Sequence[Table], words: Sequence[Word]) -> Word:
    """Returns the word whose byte i, counted from the lowest, is byte i of `words[i]` looked up in `sboxes[i]`."""
    return reduce(or_, (u32(sboxes[i][words[i] >> 8 * i & 0xFF]) << 8 * i for i in range(4)))
