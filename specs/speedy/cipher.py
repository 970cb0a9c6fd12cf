"""SPEEDY-r-192 (Leander, Moos, Moradi and Rasoolzadeh, CHES 2021), for any number of rounds.

The state is 32 rows of 6 bits. The paper numbers its bits from the top: x[i, j] is bit 6i + j.
"""

from collections.abc import Callable, Iterable
from functools import reduce
from operator import xor

from kernloom.modes import (
    Block,
    BlockCipher,
    Counter,
    Export,
    incremented,
    offer_cbc,
    offer_ctr,
    offer_ecb,
    offer_init,
    offer_wipe,
)
from kernloom.spec import *
from specs.speedy.circuits import circuit, inverse_circuit

UNROLL = knob("unroll", [1, 2, 3, 6], default=1, help="rounds per loop iteration")

STATE = Bits(192)

S = bytes.fromhex(
    "08 00 09 03 38 10 29 13 0c 0d 04 07 30 01 20 23 1a 12 18 32 3e 16 2c 36 1c 1d 14 37 34 05 24 27"
    "02 06 0b 0f 33 17 21 15 0a 1b 0e 1f 31 11 25 35 22 26 2a 2e 3a 1e 28 3c 2b 3b 2f 3f 39 19 2d 3d"
)
SUB_BOX = SBox("sub_box", S, circuit)
INVERSE_SUB_BOX = SBox("inverse_sub_box", map(S.index, range(64)), inverse_circuit)

MIX = (0, 1, 5, 9, 15, 21, 26)
INVERSE_MIX = (0, 4, 5, 6, 7, 10, 12, 14, 15, 16, 18, 19, 20, 21, 22, 23, 24, 25, 28)

# The binary fraction of pi.
CONSTANTS = (
    0x243F6A88_85A308D3_13198A2E_03707344_A4093822_299F31D0,
    0x082EFA98_EC4E6C89_452821E6_38D01377_BE5466CF_34E90C6C,
    0xC0AC29B7_C97C50DD_3F84D5B5_B5470917_9216D5D9_8979FB1B,
    0xD1310BA6_98DFB5AC_2FFD72DB_D01ADFB7_B8E1AFED_6A267E96,
    0xBA7C9045_F12C7F99_24A19947_B3916CF7_0801F2E2_858EFC16,
    0x636920D8_71574E69_A458FEA3_F4933D7E_0D95748F_728EB658,
)


def from_the_top(source: Callable[[int], int]) -> list[int]:
    """Returns the permutation in which bit n comes from bit `source(n)`, in the paper's numbering."""
    return [191 - source(n) % 192 for n in reversed(range(192))]


SHIFT = from_the_top(lambda n: n + 6 * (n % 6))  # y[i, j] = x[i + j, j]
INVERSE_SHIFT = from_the_top(lambda n: n - 6 * (n % 6))
NEXT_KEY = from_the_top(lambda n: 7 * n + 1)
# Blocks are loaded as little-endian words, since the bit permutation that packs them reverses the bytes for free.
BYTES_REVERSED = [184 - n // 8 * 8 + n % 8 for n in range(192)]


@routine
def sub_box(x: Word, box: SBox) -> Word:
    with step("SubBox"):
        return box(x)


def shift_columns(x: Word, shift: list[int]) -> Word:
    with step("ShiftColumns"):
        return permute_bits(x, shift)


def mix_columns(x: Word, offsets: Iterable[int]) -> Word:
    """Sets each y[i, j] to the XOR of x[i + offset, j] over all offsets."""
    with step("MixColumns"):
        return reduce(xor, (x.rol(6 * offset) for offset in offsets))


def add_key(x: Word, key: Pointer, then_skip: int) -> Word:
    with step("AddRoundKey"):
        x = x ^ key[0]
        key.skip(then_skip)
        return x


def start_round(x: Word, key: Pointer) -> Word:
    """Applies the steps that all rounds share: AddRoundKey, SubBox, ShiftColumns and SubBox."""
    x = sub_box(add_key(x, key, 1), SUB_BOX)
    return sub_box(shift_columns(x, SHIFT), SUB_BOX)


def undo_start(x: Word, key: Pointer, then_skip: int) -> Word:
    x = shift_columns(sub_box(x, INVERSE_SUB_BOX), INVERSE_SHIFT)
    return add_key(sub_box(x, INVERSE_SUB_BOX), key, then_skip)


@routine
def pack(block: Block) -> Word:
    with step("pack"):
        return permute_bits(STATE.join(block), BYTES_REVERSED)


@routine
def unpack(x: Word) -> Block:
    with step("unpack"):
        return STATE.split(permute_bits(x, BYTES_REVERSED))


def count_up(counter: Block) -> tuple[Block, Block]:
    """Returns the block to encrypt and the next counter. A counter's words are big-endian, and a block's are not."""
    return permute_bits(counter, [n ^ 24 for n in range(192)]), incremented(counter)


def offer_speedy(rounds: int) -> Export:
    """Exports key setup, ECB, CBC and CTR, and returns ecb_encrypt."""
    # Each constant follows MixColumns, so it is XORed into the next round's key beforehand.
    constants = Table("constants", STATE, [0, *CONSTANTS[: rounds - 1], 0])

    @routine(may_inline=False)
    def expand(round_keys: Pointer, key: Pointer) -> None:
        k = Var(key.read(STATE, "big"), "k")
        for t in count(rounds + 1):
            with step("key schedule"):
                round_keys[t] = k ^ constants[t]
                k.set(permute_bits(k, NEXT_KEY))

    @routine(may_inline=False)
    def encrypt(keys: Pointer, block: Block) -> Block:
        key, x = keys.view(STATE), Var(pack(block), "x")
        for _ in count(rounds - 1, unroll=UNROLL):
            x.set(mix_columns(shift_columns(start_round(x, key), SHIFT), MIX))
        return unpack(add_key(start_round(x, key), key, 0))

    @routine(may_inline=False)
    def decrypt(keys: Pointer, block: Block) -> Block:
        key = keys.view(STATE) + rounds
        x = Var(add_key(pack(block), key, -1), "x")
        for _ in count(rounds - 1, unroll=UNROLL):
            x.set(shift_columns(mix_columns(undo_start(x, key, -1), INVERSE_MIX), INVERSE_SHIFT))
        return unpack(undo_start(x, key, 0))

    def schedule(ctx: Pointer, key: Pointer) -> None:
        expand(ctx.view(STATE), key)

    setup = offer_init(schedule, key_size=24, context_size=STATE.size * (rounds + 1), for_decryption=schedule)
    cipher = BlockCipher(24, setup, encrypt, decrypt)
    ecb_encrypt = offer_ecb(cipher)
    offer_cbc(cipher)
    offer_ctr(cipher, Counter(24, lambda encrypt, iv: iv.read(u32, "big", count=6), count_up))
    offer_wipe()
    return ecb_encrypt
