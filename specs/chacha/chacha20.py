"""The stream cipher ChaCha20 (RFC 8439, sections 2.1 to 2.4)."""

from kernloom.modes import xor
from kernloom.spec import *

UNROLL = knob("unroll", [1, 2, 5, 10], default=1, help="double rounds per loop iteration")

KEY_BYTES, NONCE_BYTES, BLOCK_BYTES = 32, 12, 64
CONSTANTS = [0x61707865, 0x3320646E, 0x79622D32, 0x6B206574]
COLUMNS = [(0, 4, 8, 12), (1, 5, 9, 13), (2, 6, 10, 14), (3, 7, 11, 15)]
DIAGONALS = [(0, 5, 10, 15), (1, 6, 11, 12), (2, 7, 8, 13), (3, 4, 9, 14)]

# The index of each field of the cipher's state, in words.
KEY, COUNTER, NONCE, WORDS = 4, 12, 13, 16


def quarter_round(x: State, a: int, b: int, c: int, d: int) -> None:
    x[a] += x[b]
    x[d] = (x[d] ^ x[a]).rol(16)
    x[c] += x[d]
    x[b] = (x[b] ^ x[c]).rol(12)
    x[a] += x[b]
    x[d] = (x[d] ^ x[a]).rol(8)
    x[c] += x[d]
    x[b] = (x[b] ^ x[c]).rol(7)


def set_up(state: Pointer, key: Pointer, nonce: Pointer) -> None:
    """Fills in the state for block 0."""
    state[0:KEY] = CONSTANTS
    state[KEY:COUNTER] = key.load(u32, count=8)
    state[COUNTER:WORDS] = 0, *nonce.load(u32, count=3)


@routine(may_inline=False)
def crypt_blocks(state: Pointer, out: Pointer, in_: Pointer, blocks: Word) -> None:
    """XORs whole blocks with the key stream, and moves both pointers past them. The caller limits the counter."""
    for _ in count(blocks):
        x = State("x", state[0:WORDS])
        for _ in count(10, unroll=UNROLL):
            with step("column round"):
                for column in COLUMNS:
                    quarter_round(x, *column)
            with step("diagonal round"):
                for diagonal in DIAGONALS:
                    quarter_round(x, *diagonal)
        with step("key stream"):
            for row in range(0, WORDS, 4):
                key_stream = [x[i] + state[i] for i in range(row, row + 4)]
                out.write(xor(key_stream, in_.read(u32, count=4)))
            state[COUNTER] += 1
