"""A duplex that takes its data in pieces. Between calls, its state is kept as bytes at the start of a stream."""

from kernloom.spec import *
from specs.ascon.duplex import Duplex, DuplexMode, Encoding, mix_in_memory, whole_blocks

STATE_BYTES = 40
# The indices of the words after the state: the bytes used of the current block, the phase, and the first spare word.
USED, PHASE, FIRST_FREE = range(STATE_BYTES // 4, STATE_BYTES // 4 + 3)


def public(stream: Pointer, word: int) -> Word:
    """Loads one of the stream's control words, which are no secrets, so that code may branch on it."""
    return usize(reveal(stream[word]))


def load_state(encoding: Encoding, stream: Pointer) -> State:
    return State("S", [encoding.load(stream.view(u8), at) for at in range(0, STATE_BYTES, 8)])


def store_state(encoding: Encoding, stream: Pointer, S: State) -> None:
    for i, word in enumerate(S):
        encoding.store(stream.view(u8), word, 8 * i)


@routine(name="mix_into_stream")
def _mix(mode: DuplexMode, place: Pointer, out: Pointer, in_: Pointer, length: Word) -> None:
    with step("part of a block"):
        mix_in_memory(mode, place.copy(), out, in_, length)


@routine(may_inline=False)
def feed(duplex: Duplex, stream: Pointer, mode: DuplexMode, out: Pointer, in_: Pointer, length: Word) -> None:
    """Mixes one piece of data, and permutes after each block that the piece completes."""
    used, left = Var(public(stream, USED), "used"), Var(length, "left")
    room = duplex.rate - used
    for _ in when(left >= room):
        _mix(mode, stream.view(u8) + used, out, in_, room)
        left -= room
        used.set(0)
        S = load_state(duplex.encoding, stream)
        duplex.permute(S)
        whole_blocks(duplex, S, mode, out, in_, left)
        store_state(duplex.encoding, stream, S)
    stream[USED] = u32(used + left)
    _mix(mode, stream.view(u8) + used, out, in_, usize(left))


def pad(duplex: Duplex, stream: Pointer) -> None:
    """Pads the current block. That makes it full, so the next `feed` starts by permuting."""
    stream.view(u8)[public(stream, USED)] ^= duplex.encoding.padding
    stream[USED] = duplex.rate
