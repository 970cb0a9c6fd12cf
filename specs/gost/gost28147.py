"""GOST 28147-89 (RFC 5830), with ECB, CTR, CFB and its MAC.

Its 64-bit block limits how much one key can safely protect: change keys well before 2^32 blocks. Keys and
blocks are little-endian words; Magma is the same cipher on big-endian ones.
"""

from collections.abc import Sequence
from functools import partial, reduce
from operator import or_

from kernloom.modes import (
    Block,
    BlockCipher,
    Counter,
    Keys,
    offer_cfb,
    offer_ctr,
    offer_ecb,
    offer_wipe,
    offer_zero_padded_mac,
)
from kernloom.spec import *
from specs.gost.context import ROUNDS, RoundFunction, offer_inits
from specs.gost.known_answers import declare_known_answers, names_in_vector_files
from specs.gost.meshing import cryptopro_meshing
from specs.gost.sbox_sets import SBOX_SETS

UNROLL = knob("unroll", [1, 2, 4, 8, 16, 32], default=4, help="rounds per loop iteration")


def round_function(rows: Sequence[Sequence[int]]) -> RoundFunction:
    """Returns f, which passes each nibble of a word through its own S-box and rotates the word left by 11 bits."""
    sboxes = [Table(f"sbox{i}", u32, row) for i, row in enumerate(rows)]

    def f(tables: Pointer, x: Word) -> Word:
        return reduce(or_, [sbox[x >> 4 * i & 15] << 4 * i for i, sbox in enumerate(sboxes)]).rol(11)

    return RoundFunction(f)


@routine
def rounds(
    f: RoundFunction, keys: tuple[Pointer, Pointer], n1: Word, n2: Word, number: Word | int
) -> tuple[Word, Word]:
    """Runs the Feistel network. Each round sets (N1, N2) to (N2 ^ f(N1 + X), N1), where X is its key word."""
    (round_keys, ctx), half = keys, State("half", [n1, n2])
    tables = ctx + ROUNDS
    for i in count(number, unroll=min(UNROLL, f.max_unroll)):
        with step("round"):
            half.set(half[1] ^ f.apply(tables, half[0] + round_keys[i]), half[0])
    return half[0], half[1]


def first_rounds(f: RoundFunction, number: int, keys: Keys, block: Block) -> Block:
    is_straight_line = min(UNROLL, f.max_unroll) == ROUNDS  # otherwise one loop serves the cipher and the MAC
    return list(rounds(f, keys.apart(), block[0], block[1], number if is_straight_line else usize(number)))


def all_rounds(f: RoundFunction, keys: Keys, block: Block) -> Block:
    """Encrypts or decrypts a block, depending on the order of the keys. The last round does not swap the halves."""
    return first_rounds(f, ROUNDS, keys, block)[::-1]


@routine
def expand(round_keys: Pointer, middle: Word) -> None:
    """Fills in all round keys from the first 8. The middle 16 repeat the 8 that start at `middle`."""
    with step("key schedule"):
        for i in count(8):
            round_keys[ROUNDS - 1 - i] = round_keys[i]
        for i in count(8):
            word = round_keys[middle + i]
            round_keys[8 + i], round_keys[16 + i] = word, word


def key_schedule(round_keys: Pointer, is_decryption: bool) -> None:
    """Encryption takes X0..X7 three times and then X7..X0. Decryption takes X0..X7 and then X7..X0 three times."""
    expand(round_keys.copy(), usize(24 if is_decryption else 0))


def count_up(counter: Block) -> tuple[Block, Block]:
    """Steps the counter of CTR mode, whose low word counts modulo 2^32 and whose high word counts modulo 2^32 - 1."""
    high = counter[1] + 0x01010104
    following = [counter[0] + 0x01010101, select(high < counter[1], high + 1, high)]
    return following, following


if __name__ == "spec":  # and not when Magma imports the algorithms
    SBOX = table_parameter(
        "sbox", SBOX_SETS, others=["runtime"], help="the S-boxes; `runtime` makes them an argument of init"
    )
    MESHING = parameter(
        "meshing", ["none", "cryptopro"], default="none", help="RFC 4357's change of key every 1,024 bytes"
    )
    if isinstance(SBOX, str):
        from specs.gost.runtime_sboxes import ROUND_FUNCTION as F
    else:
        F = round_function(SBOX)

    crypt = partial(all_rounds, F)
    rekeying = cryptopro_meshing(key_schedule) if MESHING == "cryptopro" else None
    setup = offer_inits(F, "little", key_schedule)
    cipher = BlockCipher(8, setup, crypt, crypt, names=names_in_vector_files(SBOX), rekeying=rekeying)

    ecb_encrypt = offer_ecb(cipher)
    offer_ctr(cipher, Counter(8, lambda encrypt, iv: encrypt(iv.read(u32, count=2)), count_up, section=""))
    offer_cfb(cipher)
    offer_zero_padded_mac(cipher, 4, partial(first_rounds, F, 16))
    offer_wipe()
    tune_for(flash_cap=20_000)
    declare_known_answers(ecb_encrypt, SBOX)
