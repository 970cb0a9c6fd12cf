"""Ascon's hashes and XOFs (NIST SP 800-232, section 5), for any of their parameter sets."""

from kernloom.modes import Export, offer_wipe
from kernloom.spec import *
from specs.ascon.duplex import STRIDE
from specs.ascon.sponge import FLASH_CAP, Unkeyed, write_words
from specs.ascon.sponge_stream import STREAM, begin, end_input, offer_squeezing_stream, offer_update

HASH_BYTES, LONGEST_CUSTOM = 32, 256


def _offer_start(sponge: Unkeyed, name: str) -> Export:
    @export(name, stream=Creates(STREAM))
    def start(stream: Pointer) -> None:
        """Begins a message that comes in pieces."""
        begin(sponge, stream, sponge.initialize())

    return start


def _declare_benchmarks(function: Export, **others: int) -> None:
    tune_for(benchmark(function, length=32, **others), flash_cap=FLASH_CAP)
    for length in (0, 13, 64, 512, 1024):
        benchmark(function, length=length, **others)


def offer_hash(sponge: Unkeyed) -> Export:
    def write_digest(S: State, out: Pointer) -> None:
        with step("squeezing"):
            later_blocks = HASH_BYTES // 8 - 1
            for _ in range(later_blocks) if STRIDE != "byte" else count(later_blocks):
                write_words(sponge.encoding, [S[0]], out)
                sponge.squeezing.permute(S)
            write_words(sponge.encoding, [S[0]], out)

    @export(out=Output(HASH_BYTES, may_overlap=True), in_=Input("length"), length=Length())
    def hash(out: Pointer, in_: Pointer, length: Word) -> None:
        """Writes the digest of one whole message. `out` may overlap `in`."""
        S = sponge.initialize()
        sponge.absorb(S, in_, length)
        write_digest(S, out)

    start, update = _offer_start(sponge, "hash_start"), offer_update(sponge, hash)

    @export(stream=Wipes(STREAM), out=Output(HASH_BYTES), returns_status=True)
    def hash_finish(stream: Pointer, out: Pointer) -> Word:
        """Ends the message, and writes its digest. Returns 0."""
        write_digest(end_input(sponge, stream), out)
        return i32(0)

    streaming(hash, start, update, hash_finish)
    offer_wipe()
    sizes(hash=HASH_BYTES)
    ebacs_hash(hash)
    _declare_benchmarks(hash)
    return hash


def offer_xof(sponge: Unkeyed, ebacs_bytes: int) -> Export:
    @export(out=Output("out_length", may_overlap=True), out_length=Length(), in_=Input("length"), length=Length())
    def xof(out: Pointer, out_length: Word, in_: Pointer, length: Word) -> None:
        """Writes any amount of output; a shorter one is the start of a longer one. `out` may overlap `in`."""
        S = sponge.initialize()
        sponge.absorb(S, in_, length)
        sponge.squeeze(S, out, out_length)

    offer_squeezing_stream(sponge, xof, _offer_start(sponge, "xof_start"))
    ebacs_hash(xof, out_length=ebacs_bytes)
    _declare_benchmarks(xof, out_length=HASH_BYTES)
    benchmark(xof, out_length=1024, length=32)
    return xof


def offer_cxof(sponge: Unkeyed, ebacs_bytes: int) -> Export:
    custom_lengths = Number(range(LONGEST_CUSTOM + 1), usize)

    def customized(custom: Pointer, custom_length: Word) -> State:
        S = sponge.initialize()
        with step("customization"):
            S[0] ^= u64(u32(custom_length) << 3)
            sponge.absorbing.permute(S)
            sponge.absorb(S, custom, custom_length)
        return S

    @export(
        out=Output("out_length", may_overlap=True),
        out_length=Length(),
        in_=Input("length"),
        length=Length(),
        custom=Input("custom_length"),
        custom_length=custom_lengths,
        returns_status=True,
    )
    def cxof(out: Pointer, out_length: Word, in_: Pointer, length: Word, custom: Pointer, custom_length: Word) -> Word:
        """Writes any amount of output, which is unrelated for each `custom`. `out` may overlap the inputs."""
        status = Var(i32(-1), "status")
        for _ in when(custom_length <= LONGEST_CUSTOM):
            S = customized(custom, custom_length)
            sponge.absorb(S, in_, length)
            sponge.squeeze(S, out, out_length)
            status.set(0)
        return status

    @export(stream=Creates(STREAM), custom=Input("custom_length"), custom_length=custom_lengths, returns_status=True)
    def cxof_start(stream: Pointer, custom: Pointer, custom_length: Word) -> Word:
        """Begins a message that comes in pieces."""
        status = Var(i32(-1), "status")
        for _ in when(custom_length <= LONGEST_CUSTOM):
            begin(sponge, stream, customized(custom, custom_length))
            status.set(0)
        return status

    offer_squeezing_stream(sponge, cxof, cxof_start)
    ebacs_hash(cxof, out_length=ebacs_bytes, custom_length=0)
    _declare_benchmarks(cxof, out_length=HASH_BYTES, custom_length=0)
    benchmark(cxof, out_length=HASH_BYTES, length=32, custom_length=16)
    return cxof
