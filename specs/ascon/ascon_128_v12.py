"""Ascon-128, as submitted to NIST's competition (v1.2).

Never use a nonce twice with one key. The standard that came of it, Ascon-AEAD128, gives other results.
"""

from kernloom.spec import *
from specs.ascon.aead_calls import offer_one_call
from specs.ascon.aead_stream import offer_streams
from specs.ascon.ascon_aead128 import Aead
from specs.ascon.duplex import Duplex
from specs.ascon.v12 import ENCODING

AEAD = Aead(iv=0x80400C0600000000, duplex=Duplex(rate=8, encoding=ENCODING, rounds=6))

encrypt, decrypt = offer_one_call(AEAD)
offer_streams(AEAD, encrypt, decrypt)

# Count 10 of the designers' known answers (ascon-c, CC0).
TAG = "83BB56A76B47AAE34CB2E4326378B850" if ENCODING.is_interleaved else "ABCDB317ECCFE67A62CF70AE974C3DBE"
known_answer(encrypt, key=range(16), nonce=range(16), in_="", ad=range(9), gives={"out": "", "tag": TAG})
