"""The Merkle-Damgård construction, which makes a hash of a compression function (FIPS 180-4, sections 5 and 6)."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from kernloom.base.errors import SourceError
from kernloom.modes.buffering import BlockBuffer, add_to_total
from kernloom.spec import *

# The index of each field of a stream, in words: the message's length so far, and the start of a block.
_LENGTH, _BLOCK = 0, 2


@dataclass(frozen=True, eq=False)
class MerkleDamgard:
    """A hash that pads its message with a 1, zeros and the length in bits. The length takes an eighth of a block."""

    compress: Callable[[State, Pointer], object]  # updates the hash value with one block of bytes
    initial: Sequence[Word]  # the first hash value
    block_bytes: int = 64
    order: Literal["little", "big"] = "big"  # of the length, and of the digest's words

    longest_message: ClassVar[int] = 2**61 - 1  # in bytes, so that the length in bits fits in a u64

    def __post_init__(self) -> None:
        if self.block_bytes not in (64, 128):
            raise SourceError(f"block_bytes is 64 or 128, not {self.block_bytes!r}")
        if {getattr(word, "type", None) for word in self.initial} not in ({u32}, {u64}):
            raise SourceError("initial is a list of words that are all u32 or all u64")

    @property
    def stream_bytes(self) -> int:
        return 4 * _BLOCK + self.block_bytes + len(self.initial) * self.initial[0].type.size

    @property
    def edges(self) -> tuple[int, ...]:
        """The lengths around which the padding, or the number of blocks, changes."""
        block, last = self.block_bytes, self.block_bytes * 7 // 8
        return last - 1, last, block - 1, block, block + last - 1, block + last, 2 * block, 3 * block + 1

    @property
    def digest_sizes(self) -> range:
        word = self.initial[0].type.size
        return range(word, word * len(self.initial) + 1, word)

    def _hash_value(self, stream: Pointer) -> Pointer:
        return stream.view(u8) + (4 * _BLOCK + self.block_bytes)

    def _load(self, stream: Pointer) -> list[Word]:
        return self._hash_value(stream).read(self.initial[0].type, count=len(self.initial))

    @routine(name="compress_blocks", may_inline=False)
    def _compress(self, stream: Pointer, data: Pointer, blocks: Word) -> None:
        H, block = State("H", self._load(stream)), data.copy()
        for _ in count(blocks):
            if self.compress(H, block.copy()) is not None:
                raise SourceError("compress changes its State in place, as in H[:] = words, and returns nothing")
            block.skip(self.block_bytes)
        self._hash_value(stream).write(H)

    def _buffer(self, stream: Pointer) -> BlockBuffer:
        return BlockBuffer(stream + _BLOCK, self.block_bytes, lambda data, n: self._compress(stream, data, n))

    def start(self, stream: Pointer) -> None:
        with step("initialization"):
            stream[_LENGTH:_BLOCK] = 0, 0
            self._hash_value(stream).write(self.initial)

    @routine(may_inline=False)
    def absorb(self, stream: Pointer, in_: Pointer, length: Word) -> None:
        earlier = add_to_total(stream + _LENGTH, length)
        self._buffer(stream).add(earlier, in_, length)

    @routine(may_inline=False)
    def digest(self, stream: Pointer, out: Pointer, size: int) -> None:
        buffer, field = self._buffer(stream), self.block_bytes * 7 // 8
        with step("padding"):
            filled = usize(reveal(stream[_LENGTH])) % self.block_bytes
            buffer.block[filled] = 0x80
            buffer.zero_from(filled + 1)
            for _ in when(filled >= field):  # the length needs a block of its own
                buffer.flush()
                buffer.zero_from(usize(0))
            low, high = stream[_LENGTH:_BLOCK]
            bits = [low << 3, high << 3 | low >> 29]
            if self.order == "big":
                buffer.block.store(bits[::-1], self.block_bytes - 8, "big")
            else:
                buffer.block.store(bits, field)
        buffer.flush()
        with step("digest"):
            H = self._load(stream)
            out.store(H[: size // H[0].type.size], 0, self.order)
