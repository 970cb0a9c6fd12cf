"""GHASH (SP 800-38D): after each block is XORed in, the hash is multiplied by H in GF(2^128).

An element is four big-endian words. Its first bit is the coefficient of x^0, so multiplying by x shifts right.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from kernloom.spec import *

GHASH = knob(
    "ghash",
    ["table4", "table8", "multiply", "shift"],
    default="multiply",
    help="by a table of 256 bytes or of 4 KB, or in constant time by Karatsuba's products or bit by bit",
)

Words = list[Word]
_LAST_FIRST = (3, 2, 1, 0)


def _xor(a: Sequence[Word], b: Sequence[Word]) -> Words:
    return [x ^ y for x, y in zip(a, b, strict=True)]


def _top_bit(word: Word) -> Word:
    """Returns all ones if the word's top bit is set, and otherwise 0."""
    return u32(i32(word) >> 31)


def _shifted(words: Sequence[Word], distance: int) -> Words:
    """Shifts a multi-word number right. It starts at the last word, so that each word can be updated in place."""
    rest = [words[i] >> distance ^ words[i - 1] << 32 - distance for i in range(len(words) - 1, 0, -1)]
    return [words[0] >> distance, *reversed(rest)]


def _times_x(v: Sequence[Word]) -> Words:
    overflow = _top_bit(v[3] << 31) & 0xE1000000
    first, *rest = _shifted(v, 1)
    return [first ^ overflow, *rest]


def _reduced(product: Sequence[Word]) -> Words:
    """Reduces a product of eight words to four, using x^128 = 1 + x + x^2 + x^7."""
    z = list(product)
    with step("reduce the product"):
        for i in _LAST_FIRST:
            over = z.pop()
            z[i] = z[i] ^ over ^ over >> 1 ^ over >> 2 ^ over >> 7
            z[i + 1] = z[i + 1] ^ over << 31 ^ over << 30 ^ over << 25
    return z


# Tables: the entry at an index of `bits` bits is H times the polynomial that the index stands for.


def _fill_table(place: Pointer, h: Words, bits: int) -> None:
    """Fills the table of multiples of H. Indices with one bit set get H, Hx and so on, and the rest get sums."""
    v, size = State("v", h), Var(usize(2 << bits), "size")
    place[0:4] = [0] * 4
    for _ in count(bits):
        (place + size)[0:4] = v
        v[:] = _times_x(v[:])
        size >>= 1
    size.set(8)
    for _ in count(bits - 1):
        upper = place + size
        v[:] = upper[0:4]
        for i in count(1, size >> 2):
            (upper + 4 * i)[0:4] = _xor(v[:], (place + 4 * i)[0:4])
        size <<= 1


def _comb(z: State, distance: int, entries: Iterator[Pointer]) -> None:
    """Shifts the sum, and adds a table entry for each word of y, the last first. A shift by whole words is free."""
    with step("add four table entries"):
        z[:] = _shifted(z[:], distance)
        for i, entry in zip(_LAST_FIRST, entries, strict=True):
            z[i : i + 4] = _xor(z[i : i + 4], entry[0:4])


def _bytes_of(words: Words) -> Pointer:
    """Stores words on the stack, since loading a byte is faster than extracting it, and frees registers meanwhile."""
    row = scratch(4 * len(words))
    row.store(words)
    return row


def _by_bytes(place: Pointer, y: Words) -> Words:
    """Multiplies y by H with the table of 256 entries."""
    indices, z = _bytes_of(y), State("z", [u32(0)] * 8)
    for byte in range(4):
        _comb(z, 8, (place + 4 * usize(indices[4 * i + byte]) for i in _LAST_FIRST))
    return _reduced(z[:])


def _by_nibbles(place: Pointer, y: Words) -> Words:
    """Multiplies y by H with the table of 16 entries. A nibble in the upper half of a byte is its entry's offset."""
    offsets = _bytes_of([word << distance & 0xF0F0F0F0 for distance in (4, 0) for word in y])
    z = State("z", [u32(0)] * 8)
    for byte in count(4):
        for half in (0, 16):
            entries = (place.view(u8) + (offsets + byte)[half + 4 * i] for i in _LAST_FIRST)
            _comb(z, 4, (entry.view(u32) for entry in entries))
    return _reduced(z[:])


# Karatsuba: three products of halves in place of four, twice over, so nine products of words.


def _factors(words: Words) -> Words:
    if len(words) == 1:
        return words
    first, second = words[: len(words) // 2], words[len(words) // 2 :]
    return [*_factors(first), *_factors(second), *_factors(_xor(first, second))]


def _karatsuba(words: Words, key: Pointer) -> Words:
    """Multiplies two polynomials. The second is given as its `_factors`, past which `key` advances."""
    half = len(words) // 2
    if not half:
        with step("multiply two words"):
            product = carryless_product(words[0], key[0])
            key.skip(1)
            return [u32(product >> 32), u32(product)]
    first, second = _karatsuba(words[:half], key), _karatsuba(words[half:], key)
    start, end, overlap = first[:half], second[half:], _xor(first[half:], second[:half])
    middle = _xor(_xor(overlap + overlap, start + end), _karatsuba(_xor(words[:half], words[half:]), key))
    return start + middle + end


def _store_factors(place: Pointer, h: Words) -> None:
    """Stores the factors of H / x, since a product of bit-reversed words comes out multiplied by x."""
    is_odd = _top_bit(h[0])
    quotient = [word << 1 ^ following >> 31 for word, following in zip(h, [*h[1:], h[0]], strict=True)]
    quotient[0] ^= is_odd & 0xC2000000
    place[0:9] = _factors(quotient)


def _by_products(place: Pointer, y: Words) -> Words:
    return _reduced(_karatsuba(y, place.copy()))


# The standard's own loop, with masks in place of its conditions.


def _store_unchanged(place: Pointer, h: Words) -> None:
    place[0:4] = h


def _by_bits(place: Pointer, y: Words) -> Words:
    row, z, v = scratch(16).view(u32), State("z", [u32(0)] * 4), State("v", place[0:4])
    row[0:4] = y
    for i in count(4):
        rest = Var(row[i], "rest")
        for _ in count(32):
            z[:] = [total ^ word & _top_bit(rest) for total, word in zip(z, v, strict=True)]
            v[:] = _times_x(v[:])
            rest <<= 1
    return z[:]


class _Form(NamedTuple):
    key_bytes: int
    prepare: Callable[[Pointer, Words], None]
    times_h: Callable[[Pointer, Words], Words]


_FORMS = {
    "table4": _Form(256, lambda place, h: _fill_table(place, h, 4), _by_nibbles),
    "table8": _Form(4096, lambda place, h: _fill_table(place, h, 8), _by_bytes),
    "multiply": _Form(36, _store_factors, _by_products),
    "shift": _Form(16, _store_unchanged, _by_bits),
}
# Products are far quicker than a scan of a table. The context keeps its size, which the assembly and the C share.
_FORM = _FORMS["multiply" if GHASH.startswith("table") and not uses_tables() else GHASH]
KEY_BYTES = _FORMS[GHASH].key_bytes


def prepare(place: Pointer, h: list[Word]) -> None:
    """Writes the chosen form of the hash key H to `place`, which has u32 elements and room for KEY_BYTES."""
    with step("prepare the hash key"):
        _FORM.prepare(place, list(h))


@routine(name="ghash", may_inline=False)
def absorb(place: Pointer, y: Pointer, data: Pointer, blocks: Word) -> None:
    """Hashes whole blocks into the four words at `y`, with the hash key at `place`. It moves none of its pointers."""
    hash, block = State("y", y[0:4]), data.copy()
    for _ in count(blocks):
        hash[:] = _FORM.times_h(place, _xor(hash[:], block.read(u32, "big", count=4)))
    y[0:4] = hash
