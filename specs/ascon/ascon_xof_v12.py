"""Ascon-Xof, as submitted to NIST's competition (v1.2).

The standard that came of it, Ascon-XOF128, gives other results.
"""

from kernloom.spec import *
from specs.ascon.hashes import offer_xof
from specs.ascon.sponge import Unkeyed
from specs.ascon.v12 import ENCODING

xof = offer_xof(Unkeyed(iv=0x00400C0000000000, encoding=ENCODING), ebacs_bytes=32)

# Count 10 of the designers' known answers (ascon-c, CC0). They have none for bi32.
OUT = "CE606E3FFCEE53B113AA5A5CA3A16376A3DE364352875D3360E131666A567248"
if not ENCODING.is_interleaved:
    known_answer(xof, in_=range(9), gives={"out": OUT})
