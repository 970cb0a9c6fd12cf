"""The MACs and PRFs of Ascon's designers (IACR ePrint 2021/1574), for any of their parameter sets."""

from kernloom.modes import Export, offer_wipe
from kernloom.spec import *
from specs.ascon.duplex import Encoding
from specs.ascon.permutation import permute
from specs.ascon.sponge import FLASH_CAP, KEY_BYTES, Keyed, copy_bytes, write_prefix, write_words
from specs.ascon.sponge_stream import STREAM, begin, end_input, offer_squeezing_stream, offer_update

TAG_BYTES = SHORT_BYTES = 16


def _lengths(rate: int) -> Length:
    """Adds a test length that makes a stream loop over whole blocks, wherever the message is cut in two."""
    return Length(also=(3 * rate + 1,))


def _offer_start(sponge: Keyed, name: str) -> Export:
    @export(name, stream=Creates(STREAM), key=Key(KEY_BYTES))
    def start(stream: Pointer, key: Pointer) -> None:
        """Begins a message that comes in pieces. The stream is as secret as the key."""
        begin(sponge, stream, sponge.initialize(key))

    return start


def _declare_benchmarks(function: Export, lengths: tuple[int, ...] = (0, 13, 64, 512, 1024), **others: int) -> None:
    tune_for(benchmark(function, length=16, **others), flash_cap=FLASH_CAP)
    for length in lengths:
        benchmark(function, length=length, **others)


def offer_mac(sponge: Keyed) -> Export:
    @routine
    def tag_of(in_: Pointer, length: Word, key: Pointer) -> tuple[Word, Word]:
        S = sponge.initialize(key)
        sponge.absorb(S, in_, length)
        return S[0], S[1]

    @export(
        tag=Output(TAG_BYTES, may_overlap=True),
        in_=Input("length"),
        length=_lengths(sponge.absorbing.rate),
        key=Key(KEY_BYTES),
    )
    def mac(tag: Pointer, in_: Pointer, length: Word, key: Pointer) -> None:
        """Writes the tag of one whole message. `tag` may overlap `in`."""
        words = tag_of(in_, length, key)
        with step("tag"):
            write_words(sponge.encoding, list(words), tag)

    @export(inverse_of=mac, tag=Tag(TAG_BYTES), returns_status=True)
    def mac_verify(tag: Pointer, in_: Pointer, length: Word, key: Pointer) -> Word:
        """Checks the tag of one whole message, without telling where it differs."""
        T0, T1 = tag_of(in_, length, key)
        with step("tag check"):
            differences = (T0 ^ sponge.encoding.load(tag, 0)) | (T1 ^ sponge.encoding.load(tag, 8))
            return select(reveal(differences == 0), i32(0), -1)

    start, update = _offer_start(sponge, "mac_start"), offer_update(sponge, mac)
    tag_lengths = Number(range(1, TAG_BYTES + 1), usize)

    @export(stream=Wipes(STREAM), tag=Output("tag_length"), tag_length=tag_lengths, returns_status=True)
    def mac_finish(stream: Pointer, tag: Pointer, tag_length: Word) -> Word:
        """Ends the message, and writes the start of its tag. A shorter tag is easier to forge: use 8 bytes or more."""
        status = Var(i32(-1), "status")
        for _ in when(tag_length - 1 < TAG_BYTES):
            S = end_input(sponge, stream)
            with step("tag"):
                write_words(sponge.encoding, [S[0], S[1]], stream.view(u8))
                for i in count(tag_length):
                    tag[i] = stream.view(u8)[i]
            status.set(0)
        return status

    streaming(mac, start, update, mac_finish)
    offer_wipe()
    sizes(key=KEY_BYTES, tag=TAG_BYTES)
    ebacs_auth(mac, mac_verify)
    _declare_benchmarks(mac)
    benchmark(mac_verify, length=16)
    return mac


def offer_prf(sponge: Keyed, ebacs_bytes: int) -> Export:
    @export(
        out=Output("out_length", may_overlap=True),
        out_length=_lengths(sponge.squeezing.rate),
        in_=Input("length"),
        length=_lengths(sponge.absorbing.rate),
        key=Key(KEY_BYTES),
        returns_status=True,
    )
    def prf(out: Pointer, out_length: Word, in_: Pointer, length: Word, key: Pointer) -> Word:
        """Writes any amount of output; a shorter one is the start of a longer one. `out` may overlap `in`.

        It always returns 0.
        """
        S = sponge.initialize(key)
        sponge.absorb(S, in_, length)
        sponge.squeeze(S, out, out_length)
        return i32(0)

    offer_squeezing_stream(sponge, prf, _offer_start(sponge, "prf_start"))
    sizes(key=KEY_BYTES)
    ebacs_auth(prf, out_length=ebacs_bytes)
    _declare_benchmarks(prf, out_length=TAG_BYTES)
    benchmark(prf, out_length=1024, length=16)
    return prf


def offer_short_prf(iv: int, encoding: Encoding) -> Export:
    """Exports Ascon-PrfShort, which is a single permutation. The input is not padded, since its length is in the IV."""
    short = Number(range(SHORT_BYTES + 1), usize)

    @export(
        out=Output("out_length", may_overlap=True),
        out_length=short,
        in_=Input("length"),
        length=short,
        key=Key(KEY_BYTES),
        returns_status=True,
    )
    def prf(out: Pointer, out_length: Word, in_: Pointer, length: Word, key: Pointer) -> Word:
        """Writes the start of the output for a short input. `out` may overlap `in`."""
        status = Var(i32(-1), "status")
        for _ in when((length <= SHORT_BYTES) & (out_length <= SHORT_BYTES)):
            with step("initialization"):
                block = scratch(SHORT_BYTES)
                block.store([u32(0)] * (SHORT_BYTES // 4))
                copy_bytes(block.copy(), in_, length)
                K, M = ([encoding.load(place, at) for at in (0, 8)] for place in (key, block))
                S = State("S", [u64(u32(length) << 3) << 48 | iv, *K, *M])
            permute(S, 12)
            with step("output"):
                write_prefix(encoding, [S[3] ^ K[0], S[4] ^ K[1]], out, out_length)
            status.set(0)
        return status

    sizes(key=KEY_BYTES)
    ebacs_auth(prf, out_length=SHORT_BYTES)
    _declare_benchmarks(prf, (0, 13), out_length=SHORT_BYTES)
    return prf
