"""AES on two blocks at once, with no table and no ShiftRows (fixslicing: Adomnicai and Peyrin, 2020).

Word b of the state holds bit b of every byte. Byte r of that word is row r, with two bits for each column, one from
each block. Omitting ShiftRows n times leaves row r displaced by n * r columns, for which MixColumns and the round keys
compensate. The S-box's constant is folded into the round keys too.
"""

from functools import reduce
from operator import or_

from kernloom.modes import Block, xor
from kernloom.spec import *
from specs.aes.byte_field import RIJNDAEL_CONSTANT
from specs.aes.circuit import SBOX

LANES = 2
FIRST_COLUMN = [sum(3 << 10 * row for row in range(4))] * 8  # masks the first column, as it lies after round 1
EACH_BYTE = 0x01010101

_PLACES = [
    128 * block + 32 * column + 8 * row + bit
    for bit in range(8)
    for row in range(4)
    for column in range(4)
    for block in range(2)
]


@routine
def enter(blocks: Block) -> list[Word]:
    """Converts two blocks to the bitsliced state."""
    with step("slice"):
        return permute_bits(blocks, _PLACES)


def _before_the_affine_map(x: list[Word]) -> list[Word]:
    """Undoes the linear part of the S-box's affine map, so that the forward circuit also computes the inverse S-box."""
    return [x[i - 1] ^ x[i - 3] ^ x[i - 6] for i in range(8)]


@routine
def _sub_bytes(state: list[Word]) -> list[Word]:
    with step("SubBytes"):
        return SBOX.sliced(state)


def sub_bytes(state: list[Word], is_inverse: bool) -> list[Word]:
    if not is_inverse:
        return _sub_bytes(state)
    return _before_the_affine_map(_sub_bytes(_before_the_affine_map(state)))


def sub_word(word: Word) -> Word:
    bits = _sub_bytes([word >> b for b in range(8)])
    return reduce(or_, ((bit & EACH_BYTE) << b for b, bit in enumerate(bits))) ^ RIJNDAEL_CONSTANT * EACH_BYTE


def _below(word: Word, rows: int, displacement: int) -> Word:
    """Replaces each byte of the state by the one that lies `rows` rows further down its column."""
    distance = 2 * (rows * displacement % 4)
    wrapping = ((1 << distance) - 1) * EACH_BYTE
    return ((word & ~wrapping) ^ (word & wrapping).rol(8)).ror(8 * rows + distance)


def _doubled(x: list[Word]) -> list[Word]:
    return [x[7], x[0] ^ x[7], x[1], x[2] ^ x[7], x[3] ^ x[7], x[4], x[5], x[6]]


def mix_columns(state: list[Word], displacement: int, is_inverse: bool) -> list[Word]:
    with step("MixColumns"):
        if is_inverse:
            state = xor(state, _doubled(_doubled([x ^ _below(x, 2, displacement) for x in state])))
        below = [_below(x, 1, displacement) for x in state]
        pairs = xor(state, below)
        return [a ^ b ^ _below(c, 2, displacement) for a, b, c in zip(_doubled(pairs), below, pairs, strict=True)]


def full_round(S: State, number: Word, is_inverse: bool) -> None:
    S[:] = sub_bytes(list(S), is_inverse)
    for is_odd in branch(number & 1 != 0):
        for is_late in branch(number & 2 != 0):
            S[:] = mix_columns(list(S), (2 * is_late + is_odd) * (-1 if is_inverse else 1), is_inverse)


def last_round(state: list[Word], is_inverse: bool) -> Block:
    """Applies SubBytes and converts back to blocks, undoing the two columns by which the odd rows are displaced."""
    state = sub_bytes(state, is_inverse)
    with step("unslice"):
        words = permute_bits(state, sorted(range(256), key=_PLACES.__getitem__))
        return [word ^ (word ^ words[i ^ 2]) & 0xFF00FF00 for i, word in enumerate(words)]


def arrange_keys(round_keys: Pointer, plain: Pointer, rounds: int, is_inverse: bool, unroll: int) -> None:
    """Bitslices all round keys but the first and the last. `plain` holds them at the end of the same buffer."""
    constant = RIJNDAEL_CONSTANT * EACH_BYTE
    round_keys[:4] = [word ^ constant * is_inverse for word in plain[:4]]
    displaced = scratch(16).view(u32)
    for number in count(1, rounds):
        with step("slice a round key"):
            key, back = plain + 4 * number, number if is_inverse else -number
            for column in count(4, unroll=unroll):
                rows = (key[(column + row * back) % 4] & 0xFF << 8 * row for row in range(4))
                displaced[column] = reduce(or_, rows) ^ constant
            (round_keys + (8 * number - 4))[:8] = enter(displaced[:4] * 2)
    if not is_inverse:
        plain[4 * rounds : 4 * rounds + 4] = [word ^ constant for word in plain[4 * rounds : 4 * rounds + 4]]


def first_columns(fixed: list[Word], last: list[Word]) -> list[Word]:
    """Computes round 1's first column for four batches of counters, as the four columns of one state.

    Column j has its rows rotated by j, which commutes with MixColumns, so that one rotation makes it the first column.
    """
    spread = [byte * EACH_BYTE for byte in fixed]
    state = enter([word for lane in last for word in (*spread, lane.swap_bytes())])
    return mix_columns(_sub_bytes(state), 1, is_inverse=False)


def first_column(group: Pointer, j: Word) -> list[Word]:
    """Returns a state that holds only column j of the result of `first_columns`, as its first column."""
    return [word.rol(8 * u32(j)) & mask for word, mask in zip(group[:8], FIRST_COLUMN, strict=True)]
