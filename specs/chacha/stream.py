"""The exports of ChaCha20-Poly1305 that take a message in pieces."""

from kernloom.modes import Export
from kernloom.spec import *
from specs.chacha import message
from specs.chacha.chacha20 import KEY_BYTES, NONCE_BYTES
from specs.chacha.message import IN_AD, MESSAGE_BYTES, PHASE, TAG_BYTES

STREAM = Context("stream", MESSAGE_BYTES)
TAG_LENGTH = Number((TAG_BYTES,), usize)  # the standard forbids truncated tags


def _offer_start_and_ad(direction: str) -> tuple[Export, Export]:
    @export(f"{direction}_start", stream=Creates(STREAM), nonce=Input(NONCE_BYTES), key=Key(KEY_BYTES))
    def start(stream: Pointer, nonce: Pointer, key: Pointer) -> None:
        """Begins a message that comes in pieces. The stream takes its own copy of the key."""
        message.begin(stream, nonce, key)

    @export(f"{direction}_ad", stream=Updates(STREAM), ad=Input("ad_length"), ad_length=Length())
    def ad(stream: Pointer, ad: Pointer, ad_length: Word) -> Word:
        """Takes the next piece of the associated data. It refuses any that comes after the first update."""
        status = Var(i32(0), "status")
        for _ in when(ad_length != 0):
            for is_in_time in branch(reveal(stream[PHASE]) == IN_AD):
                if is_in_time:
                    message.authenticate_ad(stream, ad, ad_length)
                else:
                    status.set(-1)
        return status

    return start, ad


def offer_encrypting_stream(encrypt: Export, lengths: Length) -> None:
    start, ad = _offer_start_and_ad("encrypt")

    @export(stream=Updates(STREAM), out=Output("length", may_equal="in_"), in_=Input("length"), length=lengths)
    def encrypt_update(stream: Pointer, out: Pointer, in_: Pointer, length: Word) -> None:
        """Takes the next piece of the message, of any length, and writes just as many bytes."""
        message.crypt(stream, out, in_, length)
        message.authenticate_ciphertext(stream, out, length)

    @export(stream=Wipes(STREAM), tag=Output("tag_length"), tag_length=TAG_LENGTH, returns_status=True)
    def encrypt_finish(stream: Pointer, tag: Pointer, tag_length: Word) -> Word:
        """Ends the message, and writes its tag."""
        status = Var(i32(-1), "status")
        for _ in when(tag_length == TAG_BYTES):
            tag.store(message.tag_of(stream))
            status.set(0)
        return status

    streaming(encrypt, start, ad, encrypt_update, encrypt_finish)


def offer_decrypting_stream(decrypt: Export, lengths: Length) -> None:
    start, ad = _offer_start_and_ad("decrypt")

    @export(stream=Updates(STREAM), out=Output("length", may_equal="in_"), in_=Input("length"), length=lengths)
    def decrypt_update(stream: Pointer, out: Pointer, in_: Pointer, length: Word) -> None:
        """Takes the next piece of the message, of any length, and writes just as many bytes.

        That plaintext is NOT AUTHENTIC until decrypt_finish returns 0, so do not act on it before.
        """
        message.authenticate_ciphertext(stream, in_, length)
        message.crypt(stream, out, in_, length)

    @export(stream=Wipes(STREAM), tag=Tag("tag_length"), tag_length=TAG_LENGTH, returns_status=True)
    def decrypt_finish(stream: Pointer, tag: Pointer, tag_length: Word) -> Word:
        """Ends the message, and checks its tag."""
        status = Var(i32(-1), "status")
        for _ in when(tag_length == TAG_BYTES):
            status.set(message.check_tag(stream, tag))
        return status

    streaming(decrypt, start, ad, decrypt_update, decrypt_finish)
