"""The state of one ChaCha20-Poly1305 message (RFC 8439, section 2.8), which lies on the stack or in a stream."""

from functools import reduce
from operator import or_

from kernloom.modes import BlockBuffer, add_to_total, xor, zero
from kernloom.spec import *
from specs.chacha import chacha20, poly1305
from specs.chacha.chacha20 import BLOCK_BYTES

TAG_BYTES = 16
# Block 0 gives Poly1305 its key, and the 32-bit counter must not come back to it.
LONGEST_TEXT = (2**32 - 1) * BLOCK_BYTES

# The index of each field, in words.
AD_LENGTH, TEXT_LENGTH = 0, 2  # in bytes, of 64 bits each
USED = 4  # how many bytes of the key stream are used
PHASE = 5
PENDING = 6  # the bytes that wait for a whole block of Poly1305
MAC = PENDING + poly1305.BLOCK_BYTES // 4
CIPHER = MAC + poly1305.WORDS
KEY_STREAM = CIPHER + chacha20.WORDS
MESSAGE_BYTES = 4 * KEY_STREAM + BLOCK_BYTES

IN_AD, IN_TEXT = 0, 1


def _pending(message: Pointer) -> BlockBuffer:
    return BlockBuffer(message + PENDING, poly1305.BLOCK_BYTES, lambda data, n: poly1305.absorb(message + MAC, data, n))


@routine(may_inline=False)
def _next_key_stream(message: Pointer) -> None:
    zero(message + KEY_STREAM, BLOCK_BYTES // 4)
    block = (message + KEY_STREAM).view(u8)
    chacha20.crypt_blocks(message + CIPHER, block.copy(), block.copy(), usize(1))


@routine(name="begin_message", may_inline=False)
def begin(message: Pointer, nonce: Pointer, key: Pointer) -> None:
    with step("initialization"):
        message[AD_LENGTH:PENDING] = 0, 0, 0, 0, BLOCK_BYTES, IN_AD
        chacha20.set_up(message + CIPHER, key, nonce)
    with step("one-time key"):
        _next_key_stream(message)
        poly1305.set_up(message + MAC, (message + KEY_STREAM).view(u8))


@routine(may_inline=False)
def _authenticate(message: Pointer, total: Pointer, data: Pointer, length: Word) -> None:
    _pending(message).add(add_to_total(total, length), data, length)


@routine(may_inline=False)
def _pad16(message: Pointer, length: Word) -> None:
    filled = usize(reveal(length)) % poly1305.BLOCK_BYTES
    for _ in when(filled != 0):
        _pending(message).zero_from(filled)
        _pending(message).flush()


def authenticate_ad(message: Pointer, ad: Pointer, length: Word) -> None:
    _authenticate(message, message + AD_LENGTH, ad, length)


@routine(may_inline=False)
def authenticate_ciphertext(message: Pointer, ciphertext: Pointer, length: Word) -> None:
    for _ in when(reveal(message[PHASE]) == IN_AD):
        message[PHASE] = IN_TEXT
        _pad16(message, message[AD_LENGTH])
    _authenticate(message, message + TEXT_LENGTH, ciphertext, length)


@routine(may_inline=False)
def crypt(message: Pointer, to: Pointer, from_: Pointer, length: Word) -> None:
    """Encrypts or decrypts a piece. A block of the key stream is computed only when a byte of it is needed."""
    out, in_, left, used = to.copy(), from_.copy(), Var(length, "left"), Var(usize(reveal(message[USED])), "used")
    for _ in loop_while(lambda: left != 0):
        for _ in when(used == BLOCK_BYTES):
            chacha20.crypt_blocks(message + CIPHER, out, in_, left // BLOCK_BYTES)
            left %= BLOCK_BYTES
            for _ in when(left != 0):
                _next_key_stream(message)
                used.set(0)
        with step("part of a block"):
            taken = minimum(left, BLOCK_BYTES - used)
            key_stream = (message + KEY_STREAM).view(u8) + used
            used += taken
            left -= taken
            for _ in count(taken // 4):
                out.write(in_.read(u32) ^ key_stream.read(u32))
            for _ in count(taken % 4):
                out.write(in_.read(u8) ^ key_stream.read(u8))
    message[USED] = u32(used)


@routine(may_inline=False)
def tag_of(message: Pointer) -> list[Word]:
    _pad16(message, select(reveal(message[PHASE]) == IN_AD, message[AD_LENGTH], message[TEXT_LENGTH]))
    with step("lengths"):
        _pending(message).block.store(message[AD_LENGTH:USED])
    _pending(message).flush()
    return poly1305.tag(message + MAC)


def check_tag(message: Pointer, tag: Pointer) -> Word:
    """Returns 0 if the tag is right, and else -1. That is all that becomes public."""
    with step("tag check"):
        differences = reduce(or_, xor(tag_of(message), tag.load(u32, count=4)))
        return select(reveal(differences == 0), i32(0), -1)
