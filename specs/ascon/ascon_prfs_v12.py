"""Ascon-PrfShort, by Ascon's designers (v1.2).

It is NOT standardised: NIST SP 800-232 has no PRF. Version 1.3 gives other results.
"""

from kernloom.spec import *
from specs.ascon.duplex import Encoding
from specs.ascon.macs import offer_short_prf

prf = offer_short_prf(iv=0x80004C8000000000, encoding=Encoding("big"))

# Count 10 of the designers' known answers (ascon-c, CC0).
OUT = "B631774D9EF833081A741825493D63CA"
known_answer(prf, key=range(16), in_=range(9), gives={"out": OUT})
