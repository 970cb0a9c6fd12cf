"""GOST's round function for S-boxes that arrive at run time.

The compiler's `tables` knob can only transform tables that are known when the kernel is generated. So this module has
a knob of the same name, and `init` builds the chosen one of the same four forms in the context.
"""

from collections.abc import Sequence
from functools import reduce

from kernloom.spec import *
from specs.gost.context import RoundFunction

TABLES = knob(
    "tables",
    ["1k", "4k", "128", "none"],
    default="1k",
    help="what init makes of the S-boxes: byte tables, word tables, a copy, or polynomials that need no look-up",
)


def _xor(words: Sequence[Word]) -> Word:
    return reduce(lambda a, b: a ^ b, words)


@routine
def copy_sboxes(data: Pointer, sbox: Pointer) -> None:
    for i in count(128):
        data.view(u8)[i] = sbox[i] & 15


@routine
def fuse_sboxes(data: Pointer, sbox: Pointer) -> None:
    """Builds four tables that each substitute a byte. Under tables=4k, their entries are also shifted and rotated."""
    entry = data.view(u32 if TABLES == "4k" else u8)
    for pair in count(4):
        for high in count(16):
            upper = u32(sbox[16 + high] & 15) << 4
            for low in count(16):
                byte = upper | u32(sbox[low] & 15)
                entry[0] = byte.rol(u32(pair) * 8 + 11) if TABLES == "4k" else u8(byte)
                entry.skip(1)
        sbox.skip(32)


@routine
def find_polynomials(data: Pointer, sbox: Pointer) -> None:
    """Finds the algebraic normal form of all eight boxes, one to a nibble, by the Moebius transform.

    The variables of an output bit are the input bit in the same place, and the three sums of neighbouring input bits.
    """
    for row in count(16):
        data[row] = 0
    for value in count(16):
        outputs = _xor([u32(sbox[16 * box + value] & 15) << 4 * box for box in range(8)])
        pair, inputs = data + 2 * ((value ^ value >> 1) & 7), u32(value) * 0x11111111
        pair[0] ^= outputs & ~inputs
        pair[1] ^= outputs & inputs
    for bit in (1, 2, 4, 8):
        for monomial in count(16):
            for _ in when(monomial & bit != 0):
                data[monomial] ^= data[monomial - bit]


def _by_nibbles(data: Pointer, x: Word) -> Word:
    return _xor([u32((data.view(u8) + 16 * i)[x >> 4 * i & 15]).rol(4 * i + 11) for i in range(8)])


def _by_bytes(data: Pointer, x: Word) -> Word:
    return _xor([u32((data.view(u8) + 256 * i)[x >> 8 * i & 255]).rol(8 * i + 11) for i in range(4)])


def _by_words(data: Pointer, x: Word) -> Word:
    return _xor([(data + 256 * i)[x >> 8 * i & 255] for i in range(4)])


def _by_polynomials(data: Pointer, x: Word) -> Word:
    """Evaluates the polynomials of all eight S-boxes at once, by Horner's rule."""
    variables = [x, *(((x ^ x >> 1) >> i & 0x11111111) * 15 for i in range(3))]

    def horner(first: int, degree: int) -> Word:
        if degree == 0:
            return data[first]
        return horner(first + (1 << degree - 1), degree - 1) & variables[degree - 1] ^ horner(first, degree - 1)

    return horner(0, 4).rol(11)


ROUND_FUNCTION = {
    "128": RoundFunction(_by_nibbles, 128, copy_sboxes),
    "1k": RoundFunction(_by_bytes, 1024, fuse_sboxes),
    "4k": RoundFunction(_by_words, 4096, fuse_sboxes),
    "none": RoundFunction(_by_polynomials, 64, find_polynomials, max_unroll=4),  # since its rounds are long
}[TABLES]
