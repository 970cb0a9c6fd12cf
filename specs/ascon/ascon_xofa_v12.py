"""Ascon-Xofa, as submitted to NIST's competition (v1.2).

The standard that came of it, Ascon-XOF128, gives other results.
"""

from kernloom.spec import *
from specs.ascon.hashes import offer_xof
from specs.ascon.sponge import Unkeyed
from specs.ascon.v12 import ENCODING

xof = offer_xof(Unkeyed(iv=0x00400C0400000000, encoding=ENCODING, rounds=8), ebacs_bytes=32)

# Count 10 of the designers' known answers (ascon-c, CC0). They have none for bi32.
OUT = "7E79768F37D213B11B4193E1D62D339954A3B9E16CCEF05FD574E1330668B628"
if not ENCODING.is_interleaved:
    known_answer(xof, in_=range(9), gives={"out": OUT})
