"""The AES S-box without its constant, as gates: an inversion in GF((2^4)^2), after Boyar and Peralta."""

from kernloom.spec import *
from specs.aes.byte_field import RIJNDAEL_CONSTANT, RIJNDAEL_SBOX

Row = list[Word]


def _factors(a: Word, b: Word, c: Word, d: Word) -> Row:
    """Returns the nine sums of a nibble's bits that Karatsuba's product in GF(2^4) takes."""
    return [a ^ b, a, b, c ^ d, c, d, b ^ d, (b ^ d) ^ (a ^ c), a ^ c]


def _product(xs: Row, ys: Row) -> Row:
    return [x & y for x, y in zip(xs, ys, strict=True)]


def _into_the_tower(x: Row) -> tuple[Row, Row, Row]:
    """Maps a byte to GF((2^4)^2). Returns the factors of both nibbles, and the linear part of the norm."""
    h3, h6, h7, h8 = x[7] ^ x[1], x[7] ^ x[4], x[4] ^ x[2], x[7] ^ x[2]
    p = x[6] ^ x[5]
    l4, h0 = p ^ x[0], h3 ^ h7
    h4, q = l4 ^ x[1], x[3] ^ h0
    l0, n0 = q ^ x[2], q ^ x[6]
    l6, l8 = n0 ^ h6, l0 ^ p
    l3 = p ^ l6
    high = [h0, h4 ^ h8, l4 ^ x[4], h3, h4, l4 ^ x[7], h6, h7, h8]
    low = [l0, l0 ^ x[0], x[0], l3, l4, l6 ^ x[0], l6, l6 ^ l8, l8]
    return high, low, [n0, l8 ^ h8, h3 ^ l3, x[7] ^ l3]


def _norm(m: Row, linear: Row) -> Row:
    shared = [m[7] ^ m[6], m[8] ^ m[6]]
    return [m[3 * (i // 2)] ^ m[3 * (i // 2) + 1 + i % 2] ^ shared[i % 2] ^ linear[i] for i in range(4)]


def _inverse(a: Word, b: Word, c: Word, d: Word) -> Row:
    """Inverts an element of GF(2^4)."""
    e = d ^ a & c
    y3 = (a ^ b) & e ^ b
    y1 = (b ^ a & c) & (c ^ d) ^ d
    f = d & (e ^ y1)
    return [f ^ c ^ y1, y1, (a ^ b) ^ y3 & (e ^ f), y3]


def _out_of_the_tower(z: Row, w: Row) -> Row:
    """Maps the products back to GF(2^8), and applies the linear part of the S-box's affine map."""
    a, b, c = w[6] ^ w[7], z[0] ^ z[2], z[3] ^ z[4]
    d, e = a ^ w[1], c ^ z[7]
    f, g = d ^ w[0], e ^ z[6]
    h, i = b ^ w[3] ^ z[8] ^ e, b ^ (z[3] ^ z[5])
    j, k, y4 = a ^ w[4] ^ i, h ^ w[5], f ^ (c ^ (z[0] ^ z[1]))
    return [j ^ w[3], h ^ j, d ^ w[2] ^ k, i ^ y4, y4, g ^ w[6] ^ k ^ w[8], y4 ^ g, f ^ g]


def _circuit(x: Row) -> Row:
    high, low, linear = _into_the_tower(x)
    inverse = _factors(*_inverse(*_norm(_product(high, low), linear)))
    high = _factors(*high[1:3], *high[4:6])  # five more gates cost less than five more spills
    return _out_of_the_tower(_product(inverse, low), _product(inverse, high))


SBOX = SBox("sliced_sbox", [value ^ RIJNDAEL_CONSTANT for value in RIJNDAEL_SBOX], _circuit)
