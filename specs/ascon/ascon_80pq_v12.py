"""Ascon-80pq, as submitted to NIST's competition (v1.2).

Never use a nonce twice with one key. The standard that came of it, Ascon-AEAD128, gives other results.
"""

from kernloom.spec import *
from specs.ascon.aead_calls import offer_one_call
from specs.ascon.aead_stream import offer_streams
from specs.ascon.ascon_aead128 import Aead
from specs.ascon.duplex import Duplex, Encoding
from specs.ascon.permutation import permute


class LongKeyAead(Aead):
    """The key's 160 bits are three words, of which the first holds only 32."""

    def load_key(self, key: Pointer) -> list[Word]:
        return list(State("K", [u64(key.load(u32, 0, "big")), key.load(u64, 4, "big"), key.load(u64, 12, "big")]))

    def initialize(self, K: list[Word], nonce: Pointer) -> State:
        S = State("S", [K[0] | self.iv, K[1], K[2], *self.duplex.encoding.load_pair(nonce)])
        permute(S, 12)
        for i in range(3):
            S[2 + i] ^= K[i]
        return S

    def finalize(self, S: State, K: list[Word]) -> tuple[Word, Word]:
        for i, word in enumerate([K[0] << 32 | K[1] >> 32, K[1] << 32 | K[2] >> 32, K[2] << 32]):
            S[1 + i] ^= word
        permute(S, 12)
        return S[3] ^ K[1], S[4] ^ K[2]


AEAD = LongKeyAead(iv=0xA0400C0600000000, duplex=Duplex(rate=8, encoding=Encoding("big"), rounds=6), key_bytes=20)

encrypt, decrypt = offer_one_call(AEAD)
offer_streams(AEAD, encrypt, decrypt)

# Count 10 of the designers' known answers (ascon-c, CC0).
TAG = "78175DB8467D5732C97E7A6A67D847B8"
known_answer(encrypt, key=range(20), nonce=range(16), in_="", ad=range(9), gives={"out": "", "tag": TAG})
