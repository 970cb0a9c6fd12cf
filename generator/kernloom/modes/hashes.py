"""The exports of a hash and of an XOF, in one call and streaming."""

from kernloom.base.errors import SourceError
from kernloom.modes.blocks import Export
from kernloom.modes.merkle_damgard import MerkleDamgard
from kernloom.modes.sponge import Sponge
from kernloom.spec import *

_BENCHMARKED = (1024, 512, 32)  # the first is what presets are tuned for


def _started_on_the_stack(construction: Sponge | MerkleDamgard) -> Pointer:
    stream = scratch(construction.stream_bytes).view(u32)
    construction.start(stream)
    return stream


def _offer_start(construction: Sponge | MerkleDamgard, name: str, context: Context) -> Export:
    @export(name, stream=Creates(context))
    def start(stream: Pointer) -> None:
        """Begins a message that comes in pieces."""
        construction.start(stream)

    return start


def offer_hash(construction: Sponge | MerkleDamgard, size: int) -> Export:
    """Exports `hash`, whose digest has `size` bytes, and its streaming functions. Returns `hash`."""
    if size not in (allowed := construction.digest_sizes):
        raise SourceError(f"size is {allowed[0]} to {allowed[-1]} bytes in steps of {allowed.step}, not {size!r}")
    context = Context("stream", construction.stream_bytes)
    lengths = Length(also=construction.edges, most=construction.longest_message)

    @export(out=Output(size, may_overlap=True), in_=Input("length"), length=lengths)
    def hash(out: Pointer, in_: Pointer, length: Word) -> None:
        """Writes the digest of one whole message. `out` may overlap `in`."""
        stream = _started_on_the_stack(construction)
        construction.absorb(stream, in_, length)
        construction.digest(stream, out, size)

    start = _offer_start(construction, "hash_start", context)

    @export(stream=Updates(context), in_=Input("length"), length=lengths)
    def hash_update(stream: Pointer, in_: Pointer, length: Word) -> None:
        """Takes the next piece of the input, of any length."""
        construction.absorb(stream, in_, length)

    @export(stream=Wipes(context), out=Output(size), returns_status=True)
    def hash_finish(stream: Pointer, out: Pointer) -> Word:
        """Ends the message, and writes its digest. Returns 0."""
        construction.digest(stream, out, size)
        return i32(0)

    streaming(hash, start, hash_update, hash_finish)
    sizes(hash=size)
    ebacs_hash(hash)
    for length in _BENCHMARKED:
        benchmark(hash, length=length)
    return hash


def offer_xof(sponge: Sponge) -> Export:
    """Exports `xof`, whose output has any length, and its streaming functions. Returns `xof`."""
    if not isinstance(sponge, Sponge):
        raise SourceError("an XOF is made of a Sponge")
    context, lengths, output = Context("stream", sponge.stream_bytes), Length(also=sponge.edges), Output("out_length")

    @export(out=Output("out_length", may_overlap=True), out_length=lengths, in_=Input("length"), length=lengths)
    def xof(out: Pointer, out_length: Word, in_: Pointer, length: Word) -> None:
        """Writes any amount of output; a shorter one is the start of a longer one. `out` may overlap `in`."""
        stream = _started_on_the_stack(sponge)
        sponge.absorb_unless_squeezing(stream, in_, length)
        sponge.squeeze(stream, out, out_length)

    start = _offer_start(sponge, "xof_start", context)

    @export(stream=Updates(context), in_=Input("length"), length=lengths)
    def xof_update(stream: Pointer, in_: Pointer, length: Word) -> Word:
        """Takes the next piece of the input, of any length. It refuses one that comes after any output."""
        return sponge.absorb_unless_squeezing(stream, in_, length)

    @export(stream=Updates(context), out=output, out_length=lengths, returns_status=True)
    def xof_squeeze(stream: Pointer, out: Pointer, out_length: Word) -> Word:
        """Writes the next piece of the output, of any length, and returns 0."""
        sponge.squeeze(stream, out, out_length)
        return i32(0)

    @export(stream=Wipes(context), out=output, out_length=lengths, returns_status=True)
    def xof_finish(stream: Pointer, out: Pointer, out_length: Word) -> Word:
        """Writes the last piece of the output, which may be all of it or none, and returns 0."""
        sponge.squeeze(stream, out, out_length)
        return i32(0)

    streaming(xof, start, xof_update, xof_squeeze, xof_finish)
    for length in _BENCHMARKED:
        benchmark(xof, out_length=32, length=length)
    benchmark(xof, out_length=1024, length=32)
    return xof
