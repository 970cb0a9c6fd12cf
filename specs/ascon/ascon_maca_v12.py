"""Ascon-Maca, by Ascon's designers (v1.2).

It is NOT standardised: NIST SP 800-232 has no MAC.
"""

from kernloom.spec import *
from specs.ascon.duplex import Encoding
from specs.ascon.macs import offer_mac
from specs.ascon.sponge import Keyed

mac = offer_mac(Keyed(iv=0x80808C0400000080, encoding=Encoding("big"), rounds=8, rate=40))

# Count 42 of the designers' known answers (ascon-c, CC0).
TAG = "33ACEE69639ADA57D63140712A0A494F"
known_answer(mac, key=range(16), in_=range(41), gives={"tag": TAG})
