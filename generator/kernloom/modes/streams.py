"""What the modes that take any number of bytes share: CTR, CFB, OFB and the chained MACs.

A mode keeps a register of blocks. Each step computes a new last block, which is then XORed with the data. The one-call
functions run the same code as the streaming ones, on a temporary stream on the stack.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from kernloom.modes.block_cipher import BlockCipher, CipherFunction, Keys, words_of
from kernloom.modes.blocks import Block, copy_words, xor
from kernloom.spec import *

Encrypt = Callable[[Block], Block]

# The indices of a stream's words: the bytes used of the last block, the steps since rekeying, and the register.
# A copy of the context follows the register.
USED, STEPS, REGISTER = 0, 1, 2


def _shift(encrypt: Encrypt, register: list[Block]) -> list[Block]:
    return [*register[1:], encrypt(register[0])]


@dataclass(frozen=True)
class Mode:
    """How one mode steps its register, and what it feeds back into it."""

    name: str
    blocks: int  # in the register
    advance: Callable[[Encrypt, list[Block]], list[Block]] = _shift
    feedback: Literal["input", "output"] | None = None  # what replaces the last block
    is_parallel: bool = False  # its blocks are independent, so they may be interleaved
    most_bytes: int | None = None  # of one message
    mac_function: CipherFunction | None = None  # a MAC has no output, and may have fewer rounds
    # A mode without feedback may have a loop of its own instead of `advance`. It takes the keys, register, out and in.
    whole_blocks: Callable[[tuple[Pointer, Pointer], Pointer, Pointer, Pointer, Word], None] | None = None


class Streams:
    """The layout of one cipher's stream, which all its modes share, and the code that runs a mode on it."""

    def __init__(self, cipher: BlockCipher) -> None:
        self.cipher = cipher
        self._copy_at = REGISTER + max(cipher.iv_blocks, 2) * cipher.size // 4  # CTR has two blocks
        self.context = Context("stream", 4 * self._copy_at + cipher.context.size)

    def register(self, stream: Pointer, block: int = 0) -> Pointer:
        return (stream + REGISTER).view(u8) + block * self.cipher.size

    def context_in(self, stream: Pointer) -> Pointer:
        return stream.readonly() + self._copy_at

    def keys(self, stream: Pointer, ctx: Pointer) -> Keys:
        return Keys(self.context_in(stream) if self.cipher.rekeying else ctx, ctx)

    def copy_context(self, stream: Pointer, ctx: Pointer) -> None:
        copy_words(stream + self._copy_at, ctx.copy(), usize(self.cipher.context.size // 4))

    def on_the_stack(self, ctx: Pointer) -> Pointer:
        """Returns a temporary stream for one call. Of the context, it copies only the keys that rekeying changes."""
        changing = self.cipher.rekeying.size if self.cipher.rekeying else 0
        stream = scratch(4 * self._copy_at + changing).view(u32)
        if changing:
            copy_words(stream + self._copy_at, ctx.copy(), usize(changing // 4))
        return stream

    def load(self, mode: Mode, stream: Pointer) -> list[Block]:
        place = self.register(stream)
        return [self.cipher.read(place) for _ in range(mode.blocks)]

    def store(self, stream: Pointer, blocks: list[Block]) -> None:
        self.cipher.write(self.register(stream), words_of(blocks))

    def begin(self, mode: Mode, stream: Pointer, blocks: list[Block]) -> None:
        """Sets the register. A MAC XORs its first data straight into it, while the other modes step first."""
        stream[USED], stream[STEPS] = 0 if mode.mac_function else self.cipher.size, 0
        self.store(stream, blocks)

    def _reserve(self, mode: Mode, stream: Pointer, ctx: Pointer, wanted: Word) -> Word:
        """Rekeys if that is due, and returns how many of the `wanted` steps may run before the next rekeying."""
        if not (rekeying := self.cipher.rekeying):
            if mode.mac_function:
                stream[STEPS] = 1  # a MAC only needs to know whether there has been a step
            return wanted
        steps = Var(usize(reveal(stream[STEPS])), "steps")
        for _ in when(steps == rekeying.period):
            with step("rekey"):
                rekeying.next_keys(stream + self._copy_at, ctx.copy(), self.cipher.call)
                if not mode.mac_function:
                    first = self.cipher.read(self.register(stream))
                    self.store(stream, [self.cipher.call(self.keys(stream, ctx), first)])
                steps.set(0)
        allowed = minimum(wanted, rekeying.period - steps)
        stream[STEPS] = u32(steps + allowed)
        return allowed

    def step_once(self, mode: Mode, stream: Pointer, ctx: Pointer) -> None:
        """Computes the register's next last block, without taking any data."""
        self._reserve(mode, stream, ctx, usize(1))
        if mode.whole_blocks:
            last = self.register(stream, mode.blocks - 1)
            last.store([u32(0)] * (self.cipher.size // 4))
            self._whole_blocks(mode, stream, ctx, last, last.readonly(), usize(1))
            return
        encrypt = partial(self.cipher.call, self.keys(stream, ctx), function=mode.mac_function)
        self.store(stream, mode.advance(encrypt, self.load(mode, stream)))

    def _whole_blocks(
        self, mode: Mode, stream: Pointer, ctx: Pointer, out: Pointer, in_: Pointer, blocks: Word
    ) -> None:
        if mode.whole_blocks:
            mode.whole_blocks(self.keys(stream, ctx).apart(), self.register(stream), out, in_, blocks)
            return
        cipher, R = self.cipher, State("R", words_of(self.load(mode, stream)))
        encrypt = partial(cipher.run, mode.mac_function or cipher.encrypt, self.keys(stream, ctx))
        for _ in count(blocks, interleave=cipher.interleave if mode.is_parallel else 1):
            with step("whole block"):
                *rest, last = mode.advance(encrypt, cipher.blocks_of(R))
                data = cipher.read(in_)
                mixed = xor(data, last)
                if not mode.mac_function:
                    cipher.write(out, mixed)
                R.set(*words_of([*rest, {"input": data, "output": mixed, None: last}[mode.feedback]]))
        self.store(stream, cipher.blocks_of(R))

    def _mix_bytes(self, mode: Mode, last: Pointer, out: Pointer, in_: Pointer, length: Word) -> None:
        """XORs less than a block of data with the unused bytes of the last block, which start at `last`."""
        for i in count(length):
            with step("part of a block"):
                data = in_.read()
                mixed = data ^ last[i]
                if not mode.mac_function:
                    out.write(mixed)
                if mode.feedback:
                    last[i] = data if mode.feedback == "input" else mixed

    def _blocks_in(self, length: Word) -> Word:
        """Returns a number of whole blocks in `length`, at least 1.

        A spec can divide only by powers of two. For other block sizes it counts low, and later iterations do the rest.
        """
        size = self.cipher.size
        return length // size if size.bit_count() == 1 else (length - size >> size.bit_length()) + 1

    def updater(self, mode: Mode) -> Callable[[Pointer, Pointer, Pointer, Pointer, Word], None]:
        """Returns the routine that passes any number of bytes through a mode."""
        size = self.cipher.size

        @routine(name=f"{mode.name}_bytes", may_inline=False)
        def update(stream: Pointer, ctx: Pointer, out: Pointer, in_: Pointer, length: Word) -> None:
            left, used = Var(length, "left"), Var(usize(reveal(stream[USED])), "used")
            for _ in loop_while(lambda: left != 0):
                for is_used_up in branch(used == size):
                    if not is_used_up:
                        taken = minimum(left, size - used)
                        self._mix_bytes(mode, self.register(stream, mode.blocks - 1) + used, out, in_, taken)
                        left -= taken
                        used += taken
                        continue
                    for is_whole in branch(left >= size):
                        if is_whole:
                            blocks = self._reserve(mode, stream, ctx, self._blocks_in(left))
                            left -= blocks * size
                            self._whole_blocks(mode, stream, ctx, out, in_, blocks)
                        else:
                            self.step_once(mode, stream, ctx)
                            used.set(0)
            stream[USED] = u32(used)

        return update
