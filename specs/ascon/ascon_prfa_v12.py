"""Ascon-Prfa, by Ascon's designers (v1.2).

It is NOT standardised: NIST SP 800-232 has no PRF.
"""

from kernloom.spec import *
from specs.ascon.duplex import Encoding
from specs.ascon.macs import offer_prf
from specs.ascon.sponge import Keyed

prf = offer_prf(Keyed(iv=0x80808C0400000000, encoding=Encoding("big"), rounds=8, rate=40), ebacs_bytes=16)

# Count 42 of the designers' known answers (ascon-c, CC0).
OUT = "6E9F15B1B48D212344B556756303BC1F"
known_answer(prf, key=range(16), in_=range(41), gives={"out": OUT})
