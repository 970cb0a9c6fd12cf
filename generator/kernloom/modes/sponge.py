"""The sponge construction, which makes a hash or an XOF of a permutation (FIPS 202, section 4)."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import ClassVar, Literal

from kernloom.base.errors import SourceError
from kernloom.spec import *
from kernloom.spec.words import Condition

# The index of each field of a stream, in words: the bytes used of the current block, the phase, and the state.
_USED, _PHASE, _STATE = range(3)
# A phase is also the number of bytes that must follow a block before the state is permuted, so no output is wasted.
_ABSORBING, _SQUEEZING = 0, 1
# As a run-time word, a phase lets an XOF absorb and squeeze with one copy of the permutation. A hash passes an int.
_Phase = Word | int


def _state_in(stream: Pointer) -> Pointer:
    return (stream + _STATE).view(u8)


@routine(name="part_of_a_block")
def _part(phase: _Phase, start: Pointer, out: Pointer, in_: Pointer, length: Word) -> None:
    """Absorbs or squeezes `length` bytes of the state in memory, and moves the data's pointer past them."""
    place = start.copy()
    for is_absorbing in branch(usize(phase) == _ABSORBING):
        with step("absorb part of a block" if is_absorbing else "squeeze part of a block"):
            for type, number in (u32, length // 4), (u8, length % 4):
                for _ in count(number):
                    if is_absorbing:
                        place.write(place.load(type) ^ in_.read(type))
                    else:
                        out.write(place.read(type))


@dataclass(frozen=True, eq=False)
class Sponge:
    """A sponge whose input is XORed into the first `rate` bytes of the state, and whose output is read from them.

    Between calls, the state is kept as bytes.
    """

    permute: Callable[[State], object]  # changes the state in place
    initial: Sequence[Word]  # the first state
    rate: int  # in bytes
    _: KW_ONLY
    padding: tuple[int, int] = (0x01, 0x80)  # XORed into the byte after the input, and into the last byte of its block
    order: Literal["little", "big"] = "little"  # of the bytes in a word
    by_blocks: bool = True  # whether whole blocks have code of their own, which keeps the state out of the stream

    longest_message: ClassVar[None] = None
    digest_sizes: ClassVar[range] = range(1, 129)

    def __post_init__(self) -> None:
        if {getattr(word, "type", None) for word in self.initial} not in ({u8}, {u16}, {u32}, {u64}):
            raise SourceError("initial is a list of unsigned words of one type, as in [u32(0)] * 12")
        word = self.initial[0].type.size
        if type(self.rate) is not int or self.rate not in range(word, word * len(self.initial), word):
            raise SourceError(f"rate is in bytes: whole words, and less than the state's {word * len(self.initial)}")
        if len(self.padding) != 2 or self.padding[0] not in range(1, 256) or self.padding[1] not in range(256):
            raise SourceError("padding is two bytes, of which the first is not 0")

    @property
    def stream_bytes(self) -> int:
        return 4 * _STATE + (len(self.initial) * self.initial[0].type.size + 3 & ~3)

    @property
    def edges(self) -> tuple[int, ...]:
        """The lengths around which the padding, or the number of blocks, changes."""
        return self.rate - 1, self.rate, self.rate + 1, 2 * self.rate, 2 * self.rate + 1, 3 * self.rate + 5

    def _whole_block(self, S: State, phase: _Phase, out: Pointer, in_: Pointer) -> None:
        for is_absorbing in branch(usize(phase) == _ABSORBING):
            with step("absorb a block" if is_absorbing else "squeeze a block"):
                for i in range(self.rate // S[0].type.size):
                    if is_absorbing:
                        S[i] ^= in_.read(S[i].type, self.order)
                    else:
                        out.write(S[i], self.order)

    def _next_block(self, state: Pointer, phase: _Phase, out: Pointer, in_: Pointer, left: Var) -> None:
        """Permutes the state. With `by_blocks`, it goes on for as long as the data calls for another permutation."""
        S = State("S", state.load(self.initial[0].type, 0, self.order, count=len(self.initial)))
        is_due = Var(u32(1), "is_due")
        for _ in loop_while(lambda: is_due != 0) if self.by_blocks else [None]:
            if self.permute(S) is not None:
                raise SourceError("permute changes its State in place, as in S[:] = words, and returns nothing")
            is_due.set(0)
            for _ in when(left >= self.rate + phase) if self.by_blocks else []:
                self._whole_block(S, phase, out, in_)
                left -= self.rate
                is_due.set(1)
        state.store(S, 0, self.order)

    @routine(name="run_sponge", may_inline=False)
    def _transfer(self, stream: Pointer, phase: _Phase, to: Pointer, from_: Pointer, length: Word) -> None:
        """Absorbs or squeezes a piece of any length."""
        state, out, in_ = _state_in(stream), to.copy(), from_.copy()
        used, left = Var(usize(reveal(stream[_USED])), "used"), Var(length, "left")

        def passes_the_block() -> Condition:
            return left >= self.rate + phase - used

        for _ in when(passes_the_block()) if self.by_blocks else loop_while(passes_the_block):
            left -= self.rate - used
            _part(phase, state + used, out, in_, self.rate - used)
            self._next_block(state, phase, out, in_, left)
            used.set(0)
        stream[_USED] = u32(used + left)
        _part(phase, state + used, out, in_, usize(left))

    def _pad(self, stream: Pointer) -> None:
        """Pads the input. That fills its last block, so the next transfer starts by permuting."""
        with step("padding"):
            _state_in(stream)[usize(reveal(stream[_USED]))] ^= self.padding[0]
            _state_in(stream)[self.rate - 1] ^= self.padding[1]
            stream[_USED], stream[_PHASE] = self.rate, _SQUEEZING

    @routine(may_inline=False)
    def start(self, stream: Pointer) -> None:
        with step("initialization"):
            stream[_USED], stream[_PHASE] = 0, _ABSORBING
            _state_in(stream).store(self.initial, 0, self.order)

    def absorb(self, stream: Pointer, in_: Pointer, length: Word) -> None:
        """Takes a piece of a hash's input."""
        self._transfer(stream, _ABSORBING, nowhere(), in_, length)

    @routine(may_inline=False)
    def digest(self, stream: Pointer, out: Pointer, size: int) -> None:
        self._pad(stream)
        for at in range(0, size, self.rate):
            if at:
                stream[_USED] = self.rate
            self.absorb(stream, nowhere(), usize(0))
            with step("digest"):
                state, (words, bytes) = _state_in(stream), divmod(min(size - at, self.rate), 4)
                out.store([*state.read(u32, count=words), *state.read(u8, count=bytes)], at)

    def absorb_unless_squeezing(self, stream: Pointer, in_: Pointer, length: Word) -> Word:
        """Takes a piece of an XOF's input and returns 0, or returns -1 if the output has begun."""
        status = Var(i32(-1), "status")
        # After a test for equality, a C compiler would pass on the loaded phase, whose value no check then knows.
        for _ in when(reveal(stream[_PHASE]) != _SQUEEZING):
            self._transfer(stream, usize(_ABSORBING), nowhere(), in_, length)
            status.set(0)
        return status

    @routine(may_inline=False)
    def squeeze(self, stream: Pointer, out: Pointer, length: Word) -> None:
        """Writes the next piece of an XOF's output."""
        for _ in when(reveal(stream[_PHASE]) == _ABSORBING):
            self._pad(stream)
        self._transfer(stream, usize(_SQUEEZING), out, nowhere(), length)
