"""PRESENT (Bogdanov and others, CHES 2007; ISO/IEC 29192-2), with either key size. Bit 0 is the lowest."""

from kernloom.modes import Export
from kernloom.spec import *
from specs.present.modes import inverse, offer_row_cipher

UNROLL = knob("unroll", [1, 2, 4], default=1, help="rounds per loop iteration")

ROUNDS = 31
STATE = Bits(64)

S = [0xC, 0x5, 0x6, 0xB, 0x9, 0x0, 0xA, 0xD, 0x3, 0xE, 0xF, 0x8, 0x4, 0x7, 0x1, 0x2]
P = [16 * i % 63 for i in range(63)] + [63]  # bit i moves to P[i]
P_SOURCES = inverse(P)


def circuit(x: list[Word]) -> list[Word]:
    """Computes the S-box. The compiler finds this circuit and its inverse itself, but that takes seconds each time."""
    a = x[1] ^ x[2]
    b = a & x[2] ^ x[3]
    c = a ^ b
    d = (c | ~a) ^ x[2] ^ x[0]
    y3 = (d | ~x[0]) ^ c
    return [b ^ x[0], d ^ y3, (d | ~y3) ^ b, y3]


def inverse_circuit(y: list[Word]) -> list[Word]:
    a, b = y[0] ^ y[1], y[1] ^ y[3]
    c = y[2] ^ b
    d = y[2] & ~c ^ y[1]
    x3 = y[0] & ~d ^ c
    e = x3 & ~b | ~(c & y[3] ^ a)
    return [(y[3] | ~y[1]) ^ y[2] ^ a, (b | ~y[0]) ^ e, e ^ d, x3]


S_BOX, INVERSE_S_BOX = SBox("s_box", S, circuit), SBox("inverse_s_box", inverse(S), inverse_circuit)


def add_round_key(x: Word, key: Word) -> Word:
    with step("addRoundKey"):
        return x ^ key


def s_box_layer(x: Word, box: SBox) -> Word:
    with step("sBoxLayer"):
        return box(x)


def p_layer(x: Word, sources: list[int]) -> Word:
    with step("pLayer"):
        return permute_bits(x, sources)


def rounds(K: Pointer, x: Var) -> Word:
    for i in count(ROUNDS, unroll=UNROLL):
        x.set(p_layer(s_box_layer(add_round_key(x, K[i]), S_BOX), P_SOURCES))
    return add_round_key(x, K[ROUNDS])


def inverse_rounds(K: Pointer, x: Var) -> Word:
    K.skip(ROUNDS)
    for _ in count(ROUNDS, unroll=UNROLL):
        x.set(s_box_layer(p_layer(add_round_key(x, K[0]), P), INVERSE_S_BOX))
        K.skip(-1)
    return add_round_key(x, K[0])


def offer_present(key_bits: int, substituted_bits: int, counter_at: int) -> Export:
    """Exports PRESENT, and returns ecb_encrypt.

    Each step of the key schedule rotates the key register, passes its top `substituted_bits` through the S-box, and
    XORs the round counter in at bit `counter_at`.
    """
    register, top, rest = Bits(key_bits), Bits(substituted_bits), key_bits - substituted_bits

    def schedule(K: Pointer, key: Pointer) -> None:
        k = Var(key.read(register, "big"), "k")
        for i in count(ROUNDS + 1):
            with step("key schedule"):
                K[i] = STATE(k >> key_bits - 64)
                rotated = k.rol(61)
                substituted = register(S_BOX(top(rotated >> rest))) << rest | rotated & (1 << rest) - 1
                k.set(substituted ^ register(u32(i + 1) & 31) << counter_at)

    return offer_row_cipher(STATE, register.size, ROUNDS + 1, schedule, rounds, inverse_rounds)
