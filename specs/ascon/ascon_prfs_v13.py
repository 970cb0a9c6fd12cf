"""Ascon-PrfShort, by Ascon's designers (v1.3).

It is NOT standardised: NIST SP 800-232 has no PRF. Version 1.2 gives other results.
"""

from kernloom.spec import *
from specs.ascon.duplex import Encoding
from specs.ascon.macs import offer_short_prf

prf = offer_short_prf(iv=0x00000000800C0007, encoding=Encoding("little"))

# Count 10 of the designers' known answers (ascon-c, CC0).
OUT = "732176B12F40845C52CE4F66A95B4A85"
known_answer(prf, key=range(16), in_=range(0x10, 0x19), gives={"out": OUT})
