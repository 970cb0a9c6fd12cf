"""The exports of AES-GCM that take a message in pieces. Their tags may be truncated."""

from collections.abc import Callable, Iterator

from kernloom.modes import Export, copy_words
from kernloom.spec import *
from specs.aes.cipher import Aes
from specs.aes.gcm_message import (
    MASK,
    MAX_AD_OR_IV,
    MAX_TEXT,
    MESSAGE_WORDS,
    USUAL_IV_BYTES,
    Message,
    begin,
    is_within_limits,
    public,
)

TAG_LENGTHS = (4, 8, 12, 13, 14, 15, 16)
IV_LENGTH = Length(least=1, usual=USUAL_IV_BYTES)

# The index of each field that follows the message's state, in words.
PHASE, AD_LENGTH, TEXT_LENGTH, CONTEXT = (MESSAGE_WORDS + place for place in (0, 1, 3, 5))
IN_AD, IN_TEXT = 0, 1


def _length(stream: Pointer, place: int) -> Word:
    return u64(public(stream, place)) | u64(public(stream, place + 1)) << 32


def _if_accepted(stream: Pointer, status: Var, is_late: Word, place: int, length: Word, most: int) -> Iterator[None]:
    """Runs its body, counts `length` and sets `status` to 0, if `is_late` is 0 and the total stays within `most`."""
    total = _length(stream, place) + u64(length)
    for _ in when(is_late | usize(u32((u64(length) | most - total) >> 63)) == 0):
        stream[place : place + 2] = u32(total), u32(total >> 32)
        yield
        status.set(0)


def offer_streams(aes: Aes, context: Context, encrypt: Export, decrypt: Export) -> None:
    whole = Context("stream", 4 * CONTEXT + context.size)

    def message_in(stream: Pointer) -> Message:
        return Message(aes, stream, stream.readonly() + CONTEXT)

    @routine(may_inline=False)
    def started(stream: Pointer, ctx: Pointer, iv: Pointer, iv_length: Word) -> Word:
        status = Var(i32(-1), "status")
        for _ in when(is_within_limits(usize(0), usize(0), iv_length) != 0):
            copy_words(stream + CONTEXT, ctx.copy(), usize(context.size // 4))
            stream[PHASE:CONTEXT] = [IN_AD, 0, 0, 0, 0]
            begin(aes, stream, ctx, iv, iv_length)
            status.set(0)
        return status

    @routine(may_inline=False)
    def take_ad(stream: Pointer, ad: Pointer, ad_length: Word) -> Word:
        status = Var(i32(-1), "status")
        for _ in _if_accepted(stream, status, public(stream, PHASE), AD_LENGTH, ad_length, MAX_AD_OR_IV):
            message_in(stream).hash(ad, ad_length)
        return status

    def take_text(stream: Pointer, out: Pointer, in_: Pointer, length: Word, is_decryption: bool) -> Word:
        status, message, phase = Var(i32(-1), "status"), message_in(stream), public(stream, PHASE)
        for _ in _if_accepted(stream, status, usize(0), TEXT_LENGTH, length, MAX_TEXT):
            stream[PHASE] = IN_TEXT
            for _ in when(phase == IN_AD):
                message.pad()
            if is_decryption:
                message.hash(in_, length)
            message.crypt(out, in_, length)
            if not is_decryption:
                message.hash(out, length)
        return status

    def finishing(stream: Pointer, tag_length: Word, use_tag: Callable[[Pointer], Word]) -> Word:
        """Computes the tag and returns the status of `use_tag`, or returns -1 if the tag's length is invalid."""
        status, offered = Var(i32(-1), "status"), u32(sum(1 << n for n in TAG_LENGTHS)) >> u32(tag_length) & 1
        for _ in when((tag_length // 32 | usize(offered ^ 1)) == 0):
            tag = message_in(stream).tag(_length(stream, AD_LENGTH), _length(stream, TEXT_LENGTH))
            (stream + MASK).view(u8).store(tag)
            status.set(use_tag((stream + MASK).view(u8)))
        return status

    def offer_start_and_updates(direction: str, warning: str = "") -> list[Export]:
        @export(
            f"{direction}_start",
            stream=Creates(whole),
            ctx=Reads(context),
            iv=Input("iv_length"),
            iv_length=IV_LENGTH,
            returns_status=True,
        )
        def start(stream: Pointer, ctx: Pointer, iv: Pointer, iv_length: Word) -> Word:
            """Begins a message that comes in pieces. The stream takes its own copy of the context."""
            return started(stream, ctx, iv, iv_length)

        @export(
            f"{direction}_ad", stream=Updates(whole), ad=Input("ad_length"), ad_length=Length(), returns_status=True
        )
        def ad(stream: Pointer, ad: Pointer, ad_length: Word) -> Word:
            """Takes the next piece of the associated data. Returns 0, or -1 after an update or past 2^61 - 1 bytes."""
            return take_ad(stream, ad, ad_length)

        @export(
            f"{direction}_update",
            stream=Updates(whole),
            out=Output("length", may_equal="in_"),
            in_=Input("length"),
            length=Length(),
            returns_status=True,
        )
        def update(stream: Pointer, out: Pointer, in_: Pointer, length: Word) -> Word:
            return take_text(stream, out, in_, length, is_decryption=direction == "decrypt")

        update.__doc__ = (
            f"Takes the next piece of the message, of any length, and writes just as many bytes. {warning}"
            "Returns 0, or -1 with nothing written if the message would exceed 2^36 - 32 bytes."
        )
        return [start, ad, update]

    encrypting = offer_start_and_updates("encrypt")
    decrypting = offer_start_and_updates(
        "decrypt", "That plaintext is NOT AUTHENTIC until decrypt_finish returns 0, so do not act on it before. "
    )
    lengths = Number(TAG_LENGTHS, usize)

    @export(stream=Wipes(whole), tag=Output("tag_length"), tag_length=lengths, returns_status=True)
    def encrypt_finish(stream: Pointer, tag: Pointer, tag_length: Word) -> Word:
        def write(computed: Pointer) -> Word:
            for i in count(tag_length):
                tag[i] = computed[i]
            return i32(0)

        return finishing(stream, tag_length, write)

    @export(stream=Wipes(whole), tag=Tag("tag_length"), tag_length=lengths, returns_status=True)
    def decrypt_finish(stream: Pointer, tag: Pointer, tag_length: Word) -> Word:
        def compare(computed: Pointer) -> Word:
            differences = Var(u8(0), "differences")
            for i in count(tag_length):
                differences |= tag[i] ^ computed[i]
            return select(reveal(differences == 0), i32(0), -1)

        return finishing(stream, tag_length, compare)

    doc = "Tags of 4 and 8 bytes are safe only within the limits of SP 800-38D, appendix C."
    encrypt_finish.__doc__ = f"Ends the message, and writes the start of its tag. {doc}"
    decrypt_finish.__doc__ = f"Ends the message, and checks the start of its tag. {doc}"
    streaming(encrypt, *encrypting, encrypt_finish)
    streaming(decrypt, *decrypting, decrypt_finish)
