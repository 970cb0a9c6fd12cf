"""Cuts data that comes in pieces of any length into whole blocks."""

from collections.abc import Callable
from dataclasses import dataclass

from kernloom.spec import *


@routine
def copy_bytes(out: Pointer, in_: Pointer, length: Word) -> None:
    """Copies `length` bytes, and moves both pointers past them."""
    for _ in count(length // 4):
        out.write(in_.read(u32))
    for _ in count(length % 4):
        out.write(in_.read(u8))


def add_to_total(total: Pointer, length: Word) -> Word:
    """Adds a length to a public count of 64 bits, in two words with the low one first. Returns the old low word."""
    earlier = reveal(total[0])
    later = (u64(total[1]) << 32 | u64(earlier)) + u64(length)
    total[0:2] = u32(later), u32(later >> 32)
    return earlier


@dataclass(frozen=True)
class BlockBuffer:
    """Keeps the start of a block until the rest arrives. Whole blocks are consumed where they lie, with no copy."""

    words: Pointer  # room for one block, in a stream or on the stack
    size: int  # of a block, in bytes: a power of two
    consume: Callable[[Pointer, Word], None]  # takes a pointer to bytes, and a number of blocks other than 0

    @property
    def block(self) -> Pointer:
        return self.words.view(u8)

    def add(self, earlier: Word, data: Pointer, length: Word) -> None:
        """Takes the piece that follows `earlier` bytes. That count is public, and only its low bits matter."""
        data, left, filled = data.copy(), Var(length, "left"), usize(earlier) % self.size
        for _ in when(filled != 0):
            with step("rest of a block"):
                taken = minimum(left, self.size - filled)
                copy_bytes(self.block + filled, data, taken)
                left -= taken
                for _ in when(filled + taken == self.size):
                    self.flush()
        for _ in when(left >= self.size):
            self.consume(data.copy(), left // self.size)
            data.skip(left & ~usize(self.size - 1))
        with step("start of a block"):
            copy_bytes(self.block, data, left % self.size)

    def zero_from(self, start: Word) -> None:
        """Fills the block with zeros, from the byte `start` to its end."""
        for i in count(start, start + 3 & ~usize(3)):
            self.block[i] = 0
        for i in count((start + 3) // 4, self.size // 4):
            self.words.view(u32)[i] = 0

    def flush(self) -> None:
        """Consumes the block, which must be full."""
        self.consume(self.block, usize(1))
