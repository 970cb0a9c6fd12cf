"""Ascon-Prf, by Ascon's designers (v1.3).

It is NOT standardised: NIST SP 800-232 has no PRF. Version 1.2 gives other results.
"""

from kernloom.spec import *
from specs.ascon.duplex import Encoding
from specs.ascon.macs import offer_prf
from specs.ascon.sponge import Keyed

prf = offer_prf(Keyed(iv=0x0010200000CC0006, encoding=Encoding("little")), ebacs_bytes=64)

# Count 42 of the designers' known answers (ascon-c, CC0).
OUT = "C89725631535638A2CD02044726319E762601D664B26E5D2FBC763FC58B3ADED"
OUT += "045D9F187A8C643CAA46B7FAB15889824CA082C2876952A155C6493CAEE3670D"
known_answer(prf, key=range(16), in_=range(0x10, 0x39), gives={"out": OUT})
