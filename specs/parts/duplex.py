"""A duplex on a state of 64-bit little-endian words, padded with the byte 01."""

from collections.abc import Callable
from typing import NamedTuple

from kernloom.spec import *

STRIDE = knob("stride", ["word", "byte"], default="word", help="how data meets the state; byte is less code")

# A mode is a run-time word, so that one copy of the code can serve all three. Inlining folds it away.
ABSORB, ENCRYPT, DECRYPT = 0, 1, 2


class Duplex(NamedTuple):
    rate: int  # in bytes
    permute: Callable[[State], None]


def mix(mode: Word, state: Word, out: Pointer, in_: Pointer, type: WordType) -> Word:
    """Pass one word of data through one word of the state, and return the state's new word."""
    data = in_.read(type)
    mixed = state ^ data
    state = select(mode == DECRYPT, data, mixed)
    for _ in when(mode != ABSORB):
        out.write(mixed)
    return state


@routine
def mix_bytes(duplex: Duplex, S: State, mode: Word, out: Pointer, in_: Pointer, length: Word) -> None:
    """Mix up to a block of data, and pad it if it is less. Bytes need addresses, so this goes by memory."""
    words, block = range(duplex.rate // 8), scratch(duplex.rate)
    for i in words:
        block.store(S[i], 8 * i)
    place = block.copy()
    if STRIDE == "word":
        for _ in count(length >> 2):
            place.write(mix(mode, place.load(u32), out, in_, u32))
    for _ in count(length & 3 if STRIDE == "word" else length):
        place.write(mix(mode, place.load(u8), out, in_, u8))
    for _ in when(length < duplex.rate):
        place[0] ^= 0x01
    for i in words:
        S[i] = block.load(u64, 8 * i)


@routine
def process(duplex: Duplex, S: State, mode: Word, out: Pointer, in_: Pointer, length: Word) -> None:
    """Mix a whole string with its padding. The last, padded block is left for the caller to permute."""
    left = Var(length, "left")
    for _ in loop_while(lambda: left >= duplex.rate):
        with step("whole block"):
            left -= duplex.rate
            if STRIDE == "word":
                for i in range(duplex.rate // 8):
                    S[i] = mix(mode, S[i], out, in_, u64)
            else:
                mix_bytes(duplex, S, mode, out, in_, usize(duplex.rate))
            duplex.permute(S)
    with step("last block"):
        if STRIDE == "byte":
            mix_bytes(duplex, S, mode, out, in_, usize(left))
            return
        for is_empty in branch(left == 0):
            if is_empty:
                S[0] ^= 0x01
            else:
                mix_bytes(duplex, S, mode, out, in_, usize(left))
