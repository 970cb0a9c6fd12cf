"""Ascon-Mac, by Ascon's designers (v1.3).

It is NOT standardised: NIST SP 800-232 has no MAC. Version 1.2 gives other results.
"""

from kernloom.spec import *
from specs.ascon.duplex import Encoding
from specs.ascon.macs import offer_mac
from specs.ascon.sponge import Keyed

mac = offer_mac(Keyed(iv=0x0010200080CC0005, encoding=Encoding("little")))

# Count 42 of the designers' known answers (ascon-c, CC0).
TAG = "F8B56DD9954821D9946F264C5E043F2C"
known_answer(mac, key=range(16), in_=range(0x10, 0x39), gives={"tag": TAG})
