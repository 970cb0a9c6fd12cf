"""Ascon-Prf, by Ascon's designers (v1.2).

It is NOT standardised: NIST SP 800-232 has no PRF. Version 1.3 gives other results.
"""

from kernloom.spec import *
from specs.ascon.duplex import Encoding
from specs.ascon.macs import offer_prf
from specs.ascon.sponge import Keyed

prf = offer_prf(Keyed(iv=0x80808C0000000000, encoding=Encoding("big")), ebacs_bytes=16)

# Count 42 of the designers' known answers (ascon-c, CC0).
OUT = "F6C77FEC0575F444CF50447C32E0191C"
known_answer(prf, key=range(16), in_=range(41), gives={"out": OUT})
