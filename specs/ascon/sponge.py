"""The sponge of Ascon's hashes, XOFs, MACs and PRFs (NIST SP 800-232, section 5). It absorbs as the duplex does."""

from dataclasses import replace

from kernloom.spec import *
from specs.ascon.duplex import ABSORB, STRIDE, Duplex, Encoding, last_block, process, whole_blocks
from specs.ascon.permutation import permute, permuted

KEY_BYTES = 16
FLASH_CAP = 6000


class Sponge:
    """A sponge with `rounds` rounds between two blocks of input or output. Its rates are in bytes."""

    def __init__(self, iv: int, encoding: Encoding, rounds: int, rate: int, out_rate: int) -> None:
        self.iv, self.encoding = iv, encoding
        self.absorbing = Duplex(rate, encoding, rounds)
        self.squeezing = Duplex(out_rate, encoding, rounds)

    def absorb(self, S: State, in_: Pointer, length: Word) -> None:
        """Absorbs a whole string, after which the state holds the first block of output."""
        with step("absorbing"):
            if STRIDE != "byte" and self.absorbing.rate > 8:
                _absorb_by_words(self.absorbing, S, in_, length)
            else:
                process(self.absorbing, S, ABSORB, nowhere(), in_, length)
        self.end_absorbing(S)

    def end_absorbing(self, S: State) -> None:
        """Takes the state from the padded last block of input to the first block of output."""
        permute(S, 12)

    def squeeze(self, S: State, out: Pointer, length: Word) -> None:
        left = Var(length, "left")
        with step("squeezing"):
            squeeze_all_but_the_last_block(self.squeezing, S, out, left)
            write_prefix(self.encoding, [S[i] for i in self.squeezing.words], out, usize(left))


class Unkeyed(Sponge):
    """The sponge of the hashes and XOFs, whose initial state is a constant."""

    def __init__(self, iv: int, encoding: Encoding, rounds: int = 12) -> None:
        super().__init__(iv, encoding, rounds, rate=8, out_rate=8)
        self._initial = permuted([iv, 0, 0, 0, 0])

    def initialize(self) -> State:
        with step("initialization"):
            return State("S", self._initial)


class Keyed(Sponge):
    """The sponge of the MACs and PRFs, which starts from a key."""

    def __init__(self, iv: int, encoding: Encoding, rounds: int = 12, rate: int = 32) -> None:
        super().__init__(iv, encoding, rounds, rate, out_rate=16)

    def initialize(self, key: Pointer) -> State:
        with step("initialization"):
            S = State("S", [u64(self.iv), self.encoding.load(key, 0), self.encoding.load(key, 8), u64(0), u64(0)])
            permute(S, 12)
        return S

    def end_absorbing(self, S: State) -> None:
        with step("domain separation"):
            S[4] ^= self.encoding.last_bit
        super().end_absorbing(S)


def _absorb_by_words(duplex: Duplex, S: State, in_: Pointer, length: Word) -> None:
    """Absorbs a string as `process` does, but only one word of a wide last block goes through memory."""
    left = Var(length, "left")
    whole_blocks(duplex, S, ABSORB, nowhere(), in_, left)
    with step("last block"):
        for i in duplex.words[:-1]:
            for _ in when(left >= 8 * (i + 1)):
                S[i] ^= duplex.encoding.load(in_)
                in_.skip(8)
        padded = State("padded", [u64(0)])
        last_block(replace(duplex, rate=8), padded, ABSORB, nowhere(), in_, left & 7)
        for i in duplex.words:
            for _ in when(left >> 3 == i):
                S[i] ^= padded[0]


def write_words(encoding: Encoding, words: list[Word], out: Pointer) -> None:
    for word in words:
        encoding.store(out, word)
        out.skip(8)


def copy_bytes(out: Pointer, in_: Pointer, length: Word) -> None:
    """Copies `length` bytes, and moves both pointers past them."""
    if STRIDE != "byte":
        for _ in count(length >> 2):
            out.write(in_.read(u32))
    for _ in count(length & 3 if STRIDE != "byte" else length):
        out.write(in_.read(u8))


def write_prefix(encoding: Encoding, words: list[Word], out: Pointer, length: Word) -> None:
    """Writes the first `length` bytes of the words. They go through memory unless all of them are written."""
    for is_whole in branch(length == 8 * len(words)) if STRIDE != "byte" else [False]:
        if is_whole:
            write_words(encoding, words, out.copy())
        else:
            block = scratch(8 * len(words))
            write_words(encoding, words, block.copy())
            copy_bytes(out.copy(), block, length)


def squeeze_all_but_the_last_block(duplex: Duplex, S: State, out: Pointer, left: Var) -> None:
    """Writes whole blocks and permutes while more output follows, so that no permutation is wasted."""
    for _ in loop_while(lambda: left > duplex.rate):
        with step("whole block"):
            left -= duplex.rate
            write_words(duplex.encoding, [S[i] for i in duplex.words], out)
            duplex.permute(S)
