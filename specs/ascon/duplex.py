"""The duplex: each block of data is XORed into the first `rate` bytes of the state, with Ascon-p between blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from kernloom.spec import *
from specs.ascon.permutation import permute

STRIDE = knob(
    "stride",
    ["block", "word", "byte"],
    default="word",
    help="how much data is mixed into the state at a time; block needs many registers, and byte takes less code",
)

# As a run-time word, a mode lets one copy of the code serve all three, and inlining still folds it away.
# A spec that needs only one mode passes a Python integer, so the other two generate no code.
ABSORB, ENCRYPT, DECRYPT = 0, 1, 2
DuplexMode = Word | int


@dataclass(frozen=True)
class Encoding:
    """How eight bytes form a word of the state. The order also places the bits of padding and domain separation."""

    order: Literal["little", "big"]
    is_interleaved: bool = False  # the odd bits come first, and then the even ones

    @property
    def padding(self) -> int:
        return 0x01 if self.order == "little" else 0x80

    @property
    def first_bit(self) -> int:
        return 1 if self.order == "little" else 1 << 63

    @property
    def last_bit(self) -> int:
        return 1 << 63 if self.order == "little" else 1

    def load(self, place: Pointer, at: int = 0) -> Word:
        if self.is_interleaved:
            return zip_bits(odd=place.load(u32, at, self.order), even=place.load(u32, at + 4, self.order))
        return place.load(u64, at, self.order)

    def load_pair(self, place: Pointer) -> list[Word]:
        return [self.load(place, 0), self.load(place, 8)]

    def store(self, place: Pointer, word: Word, at: int = 0) -> None:
        for position, part in enumerate(unzip_bits(word)[::-1] if self.is_interleaved else [word]):
            place.store(part, at + 4 * position, self.order)


@dataclass(frozen=True)
class Duplex:
    rate: int  # in bytes
    encoding: Encoding
    rounds: int  # of the permutation between two blocks

    def permute(self, S: State) -> None:
        permute(S, self.rounds)

    @property
    def words(self) -> range:
        return range(self.rate // 8)


def mix(mode: DuplexMode, state: Word, data: Word, write: Callable[[Word], None]) -> Word:
    """XORs a data word with a state word, writes the result unless absorbing, and returns the new state word."""
    mixed = state ^ data
    state = select(u32(mode) == DECRYPT, data, mixed)
    for _ in when(u32(mode) != ABSORB):
        write(mixed)
    return state


def mix_block(mode: DuplexMode, S: State, data: list[Word], write: Callable[[Word], None]) -> None:
    """Does what `mix` does for all words of a block, with one test of the mode but more registers."""
    for i, word in enumerate(data):
        S[i] ^= word
    for _ in when(u32(mode) != ABSORB):
        for i in range(len(data)):
            write(S[i])
        for _ in when(u32(mode) == DECRYPT):
            S[0 : len(data)] = data


def mix_in_memory(mode: DuplexMode, place: Pointer, out: Pointer, in_: Pointer, length: Word) -> None:
    """Mixes `length` bytes of data with the state's bytes at `place`, and moves `place` past them."""
    if STRIDE != "byte":
        for _ in count(length >> 2):
            place.write(mix(mode, place.load(u32), in_.read(u32), out.write))
    for _ in count(length & 3 if STRIDE != "byte" else length):
        place.write(mix(mode, place.load(u8), in_.read(u8), out.write))


@routine
def mix_bytes(duplex: Duplex, S: State, mode: DuplexMode, out: Pointer, in_: Pointer, length: Word) -> None:
    """Mixes at most one block, and pads a short one. The state goes through memory, where bytes have addresses."""
    block = scratch(duplex.rate)
    for i in duplex.words:
        duplex.encoding.store(block, S[i], 8 * i)
    place = block.copy()
    mix_in_memory(mode, place, out, in_, length)
    for _ in when(length < duplex.rate):
        place[0] ^= duplex.encoding.padding
    for i in duplex.words:
        S[i] = duplex.encoding.load(block, 8 * i)


def whole_blocks(duplex: Duplex, S: State, mode: DuplexMode, out: Pointer, in_: Pointer, left: Var) -> None:
    """Mixes a block and permutes, for as long as a whole block is left."""

    def read() -> Word:
        word = duplex.encoding.load(in_)
        in_.skip(8)
        return word

    def write(word: Word) -> None:
        duplex.encoding.store(out, word)
        out.skip(8)

    for _ in loop_while(lambda: left >= duplex.rate):
        with step("whole block"):
            left -= duplex.rate
            if STRIDE == "block":
                mix_block(mode, S, [read() for _ in duplex.words], write)
            elif STRIDE == "word":
                for i in duplex.words:
                    S[i] = mix(mode, S[i], read(), write)
            else:
                mix_bytes(duplex, S, mode, out, in_, usize(duplex.rate))
            duplex.permute(S)


def last_block(duplex: Duplex, S: State, mode: DuplexMode, out: Pointer, in_: Pointer, left: Word) -> None:
    """Mixes the rest of the data, which is less than a block, and pads it."""
    with step("last block"):
        if STRIDE == "byte":
            mix_bytes(duplex, S, mode, out, in_, usize(left))
            return
        for is_empty in branch(left == 0):
            if is_empty:
                S[0] ^= duplex.encoding.first_bit
            else:
                mix_bytes(duplex, S, mode, out, in_, usize(left))


@routine
def process(duplex: Duplex, S: State, mode: DuplexMode, out: Pointer, in_: Pointer, length: Word) -> None:
    """Mixes a whole string and its padding. The caller permutes after the last, padded block."""
    left = Var(length, "left")
    whole_blocks(duplex, S, mode, out, in_, left)
    last_block(duplex, S, mode, out, in_, left)
