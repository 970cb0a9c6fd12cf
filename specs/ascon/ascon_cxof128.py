"""Ascon-CXOF128 (NIST SP 800-232).

An XOF with a customization string. Even with an empty one, its results differ from those of Ascon-XOF128.
"""

from kernloom.spec import *
from specs.ascon.duplex import Encoding
from specs.ascon.hashes import offer_cxof
from specs.ascon.sponge import Unkeyed

cxof = offer_cxof(Unkeyed(iv=0x0000080000CC0004, encoding=Encoding("little")), ebacs_bytes=64)

# Count 301 of the designers' known answers (ascon-c, CC0).
OUT = "67DAA1FF622A749F47D4A97CDAD0263ECD6142EC90C9C68235B99D18739BC474"
OUT += "5207366522F2072B75EF474D4EB579332E449F5D725EF8B6C08AD7AD852EBD6F"
known_answer(cxof, in_=range(9), custom=range(0x10, 0x13), gives={"out": OUT})
