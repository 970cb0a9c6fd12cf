"""Ascon's sponge for input and output that come in pieces."""

from kernloom.modes import Export, offer_wipe
from kernloom.spec import *
from specs.ascon.duplex import ABSORB
from specs.ascon.duplex_stream import FIRST_FREE, PHASE, USED, feed, load_state, pad, public, store_state
from specs.ascon.sponge import Sponge, copy_bytes, squeeze_all_but_the_last_block

STREAM = Context("stream", 4 * FIRST_FREE)
ABSORBING, SQUEEZING = 0, 1


def begin(sponge: Sponge, stream: Pointer, S: State) -> None:
    store_state(sponge.encoding, stream, S)
    stream[USED], stream[PHASE] = 0, ABSORBING


def end_input(sponge: Sponge, stream: Pointer) -> State:
    """Pads the input, and returns the state that holds the first block of output."""
    with step("end of the input"):
        pad(sponge.absorbing, stream)
        S = load_state(sponge.encoding, stream)
    sponge.end_absorbing(S)
    return S


@routine(name="copy_from_stream")
def _copy(out: Pointer, place: Pointer, length: Word) -> None:
    with step("part of a block"):
        copy_bytes(out, place.copy(), length)


@routine(may_inline=False)
def draw(sponge: Sponge, stream: Pointer, out: Pointer, length: Word) -> None:
    """Writes the next piece of output. A block is computed only when a byte of it is needed."""
    duplex = sponge.squeezing
    for _ in when(public(stream, PHASE) == ABSORBING):
        store_state(sponge.encoding, stream, end_input(sponge, stream))
        stream[USED], stream[PHASE] = 0, SQUEEZING
    used, left = Var(public(stream, USED), "used"), Var(length, "left")
    room = duplex.rate - used
    for _ in when(left > room):
        _copy(out, stream.view(u8) + used, room)
        left -= room
        used.set(0)
        S = load_state(duplex.encoding, stream)
        duplex.permute(S)
        squeeze_all_but_the_last_block(duplex, S, out, left)
        store_state(duplex.encoding, stream, S)
    stream[USED] = u32(used + left)
    _copy(out, stream.view(u8) + used, usize(left))


def offer_update(sponge: Sponge, whole: Export) -> Export:
    @export(f"{whole.__name__}_update", stream=Updates(STREAM), in_=Input("length"), length=Length())
    def update(stream: Pointer, in_: Pointer, length: Word) -> Word:
        """Takes the next piece of the input, of any length. It refuses one that comes after any output."""
        feed(sponge.absorbing, stream, ABSORB, nowhere(), in_, length)
        return -i32(reveal(stream[PHASE]))

    return update


def offer_squeezing_stream(sponge: Sponge, whole: Export, start: Export) -> None:
    name, update, out = whole.__name__, offer_update(sponge, whole), Output("out_length")

    @export(f"{name}_squeeze", stream=Updates(STREAM), out=out, out_length=Length(), returns_status=True)
    def squeeze(stream: Pointer, out: Pointer, out_length: Word) -> Word:
        """Writes the next piece of the output, of any length, and returns 0."""
        draw(sponge, stream, out, out_length)
        return i32(0)

    @export(f"{name}_finish", stream=Wipes(STREAM), out=out, out_length=Length(), returns_status=True)
    def finish(stream: Pointer, out: Pointer, out_length: Word) -> Word:
        """Writes the last piece of the output, which may be all of it or none, and returns 0."""
        draw(sponge, stream, out, out_length)
        return i32(0)

    streaming(whole, start, update, squeeze, finish)
    offer_wipe()
