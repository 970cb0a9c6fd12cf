"""Ascon-Hasha, as submitted to NIST's competition (v1.2).

The standard that came of it, Ascon-Hash256, gives other results.
"""

from kernloom.spec import *
from specs.ascon.hashes import offer_hash
from specs.ascon.sponge import Unkeyed
from specs.ascon.v12 import ENCODING

hash = offer_hash(Unkeyed(iv=0x00400C0400000100, encoding=ENCODING, rounds=8))

# Count 10 of the designers' known answers (ascon-c, CC0).
PLAIN = "7D3E9E36B5865A874DBC7F9373FB184FA722A94DD3EE04612B5363C949B5089B"
BI32 = "FBE838D02C34D2C7FF01AA455905E9EDFC8584CB95906012050442FC38FF73E4"
known_answer(hash, in_=range(9), gives={"out": BI32 if ENCODING.is_interleaved else PLAIN})
