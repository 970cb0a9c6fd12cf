"""The state of one GCM message (NIST SP 800-38D), which lies on the stack or at the start of a stream."""

from dataclasses import dataclass

from kernloom.modes import Block, xor
from kernloom.spec import *
from specs.aes import face, ghash
from specs.aes.cipher import WORDS, Aes, finish, form

USUAL_IV_BYTES = 12
MAX_TEXT, MAX_AD_OR_IV = 2**36 - 32, 2**61 - 1  # in bytes
BATCH_BYTES = 4 * WORDS

# The index of each field, in words.
HASH = 0
PENDING = 4  # the bytes that wait for a whole block to hash, followed by zeros
FILLED = 8  # how many bytes are pending
USED = 9  # how many bytes of the keystream are used
BATCH, STRIDE = 10, 11  # for the caches: the number of the next batch, and by how much it grows
COUNTER = 12  # three words as they lie in memory, and the low one as a number
MASK = 16  # the encrypted first counter, which is XORed into the tag
KEYSTREAM = 20
CACHE = KEYSTREAM + WORDS
MESSAGE_WORDS = CACHE + face.CACHE_WORDS


def public(message: Pointer, place: int) -> Word:
    """Loads one of the message's control words, which are no secrets, so that code may branch on it."""
    return usize(reveal(message[place]))


@routine(may_inline=False)
def _hash_pending(message: Pointer, hash_key: Pointer) -> None:
    ghash.absorb(hash_key, message + HASH, (message + PENDING).view(u8).readonly(), usize(1))
    message[PENDING : FILLED + 1] = [0] * 5


@routine(may_inline=False)
def _hash_bytes(message: Pointer, hash_key: Pointer, given: Pointer, length: Word) -> None:
    data, left = given.copy(), Var(length, "left")
    for _ in loop_while(lambda: left != 0):
        filled = public(message, FILLED)
        for are_whole in branch((filled == 0) & (left >= 16)):
            if are_whole:
                ghash.absorb(hash_key, message + HASH, data, left // 16)
                data.skip(left & ~15)
                left %= 16
                continue
            taken, place = minimum(left, 16 - filled), (message + PENDING).view(u8) + filled
            for i in count(taken):
                place[i] = data.read()
            left -= taken
            message[FILLED] = u32(filled + taken)
            for _ in when(filled + taken == 16):
                _hash_pending(message, hash_key)


def _keystream(aes: Aes, message: Pointer, keys: Pointer) -> Block:
    """Encrypts the next batch of counters, which has one block for each lane."""
    low = message[COUNTER + 3]
    message[COUNTER + 3] = low + form.LANES

    def counters() -> Block:
        high = message[COUNTER : COUNTER + 3]
        return [word for lane in range(form.LANES) for word in (*high, (low + lane).swap_bytes())]

    if not aes.early_rounds:
        return aes.crypt(keys, counters())
    batch = public(message, BATCH)
    message[BATCH] = u32(batch) + message[STRIDE]
    with step("early rounds"):
        state = face.after_early_rounds(aes, keys, message + CACHE, message + COUNTER, batch, counters)
    return finish(aes, keys, state)


@routine(may_inline=False)
def _whole_batches(aes: Aes, message: Pointer, keys: Pointer, out: Pointer, in_: Pointer, batches: Word) -> None:
    for _ in count(batches):
        with step("counter mode"):
            out.write(xor(_keystream(aes, message, keys), in_.read(u32, count=WORDS)))


def _refill(aes: Aes, message: Pointer, keys: Pointer) -> None:
    message[KEYSTREAM:CACHE] = [0] * WORDS
    keystream = (message + KEYSTREAM).view(u8)
    _whole_batches(aes, message, keys, keystream.copy(), keystream.readonly(), usize(1))


@routine(may_inline=False)
def _crypt_bytes(aes: Aes, message: Pointer, keys: Pointer, to: Pointer, from_: Pointer, length: Word) -> None:
    out, in_, left = to.copy(), from_.copy(), Var(length, "left")
    for _ in loop_while(lambda: left != 0):
        used = public(message, USED)
        for is_left_over in branch(used != BATCH_BYTES):
            if is_left_over:
                taken, keystream = minimum(left, BATCH_BYTES - used), (message + KEYSTREAM).view(u8) + used
                message[USED] = u32(used + taken)
                left -= taken
                for _ in count(taken // 4):
                    out.write(in_.read(u32) ^ keystream.read(u32))
                for _ in count(taken % 4):
                    out.write(in_.read() ^ keystream.read())
                continue
            for is_whole in branch(left >= BATCH_BYTES):
                if is_whole:
                    _whole_batches(aes, message, keys, out, in_, left // BATCH_BYTES)
                    left %= BATCH_BYTES
                else:
                    _refill(aes, message, keys)
                    message[USED] = 0


@dataclass
class Message:
    aes: Aes
    words: Pointer
    ctx: Pointer  # the round keys, then the hash key

    @property
    def _hash_key(self) -> Pointer:
        return self.ctx + self.aes.size // 4

    def hash(self, data: Pointer, length: Word) -> None:
        _hash_bytes(self.words, self._hash_key, data.readonly(), length)

    def pad(self) -> None:
        for _ in when(public(self.words, FILLED) != 0):
            _hash_pending(self.words, self._hash_key)

    def hash_lengths(self, first: Word, second: Word) -> None:
        self.pad()
        (self.words + PENDING).view(u8).write([first << 3, second << 3], "big")
        _hash_pending(self.words, self._hash_key)

    def crypt(self, out: Pointer, in_: Pointer, length: Word) -> None:
        _crypt_bytes(self.aes, self.words, self.ctx, out, in_, length)

    def tag(self, ad_length: Word, length: Word) -> Block:
        self.hash_lengths(ad_length, length)
        return xor([word.swap_bytes() for word in self.words[HASH : HASH + 4]], self.words[MASK : MASK + 4])


@routine(name="begin_message", may_inline=False)
def begin(aes: Aes, words: Pointer, ctx: Pointer, iv: Pointer, iv_length: Word) -> None:
    """Derives the first counter from the IV, and encrypts it to get the tag's mask."""
    message = Message(aes, words, ctx)
    words[HASH : FILLED + 1] = [0] * 9
    for is_usual in branch(iv_length == USUAL_IV_BYTES):
        if is_usual:
            words[BATCH : COUNTER + 4] = [0, 1, *iv.load(u32, count=3), 1]
            continue
        # This counter depends on the hash key, so it is secret and must not index the caches of face.py.
        message.hash(iv, iv_length)
        message.hash_lengths(u64(0), u64(iv_length))
        *high, low = words[HASH : HASH + 4]
        words[BATCH : COUNTER + 4] = [face.UNCACHED, 0, *(word.swap_bytes() for word in high), low]
        words[HASH : HASH + 4] = [0] * 4
    _refill(aes, words, ctx)
    words[MASK : MASK + 4], words[USED] = (words + KEYSTREAM).view(u8).load(u32, count=4), 16


def is_within_limits(length: Word, ad_length: Word, iv_length: Word) -> Word:
    """Returns a nonzero word if the standard allows these lengths. Only a 64-bit size_t can be too long."""
    excess = u64(ad_length | iv_length) >> MAX_AD_OR_IV.bit_length() | select(u64(length) > MAX_TEXT, u64(1), 0)
    return select(excess == 0, iv_length, 0)
