"""GIFT (Banik and others, CHES 2017), with either block size. Bit 0 is the lowest."""

from collections.abc import Callable

from kernloom.modes import Export
from kernloom.spec import *
from specs.present.modes import inverse, offer_row_cipher

UNROLL = knob("unroll", [1, 2, 4], default=1, help="rounds per loop iteration")

GS = [0x1, 0xA, 0x4, 0xC, 0x6, 0xF, 0x3, 0x9, 0x2, 0xD, 0xB, 0x7, 0x5, 0x0, 0x8, 0xE]


def circuit(x: list[Word]) -> list[Word]:
    """Computes the S-box with the gates that the paper gives for software."""
    x0, x1, x2, x3 = x
    x1 ^= x0 & x2
    x0 ^= x1 & x3
    x2 ^= x0 | x1
    x3 ^= x2
    x1 ^= x3
    x2 ^= x0 & x1
    return [~x3, x1, x2, x0]


def inverse_circuit(y: list[Word]) -> list[Word]:
    x3, x1, x2, x0 = ~y[0], y[1], y[2], y[3]
    x2 ^= x0 & x1
    x1 ^= x3
    x3 ^= x2
    x2 ^= x0 | x1
    x0 ^= x1 & x3
    x1 ^= x0 & x2
    return [x0, x1, x2, x3]


S_BOX, INVERSE_S_BOX = SBox("gs", GS, circuit), SBox("inverse_gs", inverse(GS), inverse_circuit)


def round_constants(rounds: int) -> list[int]:
    """Returns the successive states of the paper's 6-bit LFSR."""
    constants = [0]
    for _ in range(rounds):
        c = constants[-1]
        constants.append(c << 1 & 63 | (c >> 5 ^ c >> 4 ^ 1) & 1)
    return constants[1:]


def sub_cells(x: Word, box: SBox) -> Word:
    with step("SubCells"):
        return box(x)


def perm_bits(x: Word, sources: list[int]) -> Word:
    with step("PermBits"):
        return permute_bits(x, sources)


def add_round_key(x: Word, key: Word) -> Word:
    with step("AddRoundKey"):
        return x ^ key


def offer_gift(n: int, rounds: int, round_key: Callable[[State, Word], list[Word]]) -> Export:
    """Exports GIFT with a block of `n` bits, and returns ecb_encrypt.

    `round_key` takes the key words k0 to k7 and the round constant. It returns what is XORed into bit 0 of all cells,
    then what is XORed into bit 1, and so on, concatenated in u32 words.
    """
    state, cells = Bits(n), n // 4
    P = [4 * (i // 16) + cells * ((3 * (i % 16 // 4) + i % 4) % 4) + i % 4 for i in range(n)]  # bit i moves to P[i]
    p_sources, into_cells = inverse(P), [cells * (i % 4) + i // 4 for i in range(n)]
    constants = Table("constants", u8, round_constants(rounds))

    def schedule(RK: Pointer, key: Pointer) -> None:
        k = State("k", key.read(u16, "big", count=8)[::-1])
        for i in count(rounds):
            with step("key schedule"):
                constant = u32(constants[i]) | 1 << cells - 1
                RK[i] = permute_bits(state.join(round_key(k, constant)), into_cells)
                k.set(*k[2:], k[0].ror(12), k[1].ror(2))

    def forwards(RK: Pointer, x: Var) -> Word:
        for i in count(rounds, unroll=UNROLL):
            x.set(add_round_key(perm_bits(sub_cells(x, S_BOX), p_sources), RK[i]))
        return x

    def backwards(RK: Pointer, x: Var) -> Word:
        RK.skip(rounds)
        for _ in count(rounds, unroll=UNROLL):
            RK.skip(-1)
            x.set(sub_cells(perm_bits(add_round_key(x, RK[0]), P), INVERSE_S_BOX))
        return x

    return offer_row_cipher(state, 16, rounds, schedule, forwards, backwards)


def joined(high: Word, low: Word) -> Word:
    """Concatenates two 16-bit words."""
    return u32(high) << 16 | u32(low)
