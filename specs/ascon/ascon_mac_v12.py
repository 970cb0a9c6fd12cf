"""Ascon-Mac, by Ascon's designers (v1.2).

It is NOT standardised: NIST SP 800-232 has no MAC. Version 1.3 gives other results.
"""

from kernloom.spec import *
from specs.ascon.duplex import Encoding
from specs.ascon.macs import offer_mac
from specs.ascon.sponge import Keyed

mac = offer_mac(Keyed(iv=0x80808C0000000080, encoding=Encoding("big")))

# Count 42 of the designers' known answers (ascon-c, CC0).
TAG = "B764E0E390C1A0DCD4DBE769FEE90298"
known_answer(mac, key=range(16), in_=range(41), gives={"tag": TAG})
