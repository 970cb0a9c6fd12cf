"""Ascon-Hash256 (NIST SP 800-232).

This is not the Ascon-Hash of the competition (v1.2), whose results differ.
"""

from kernloom.spec import *
from specs.ascon.duplex import Encoding
from specs.ascon.hashes import offer_hash
from specs.ascon.sponge import Unkeyed

hash = offer_hash(Unkeyed(iv=0x0000080100CC0002, encoding=Encoding("little")))

# Count 10 of the designers' known answers (ascon-c, CC0).
OUT = "94269C30E0296E1EC86655041841823EFA1927F520FD58C8E9BCE6197878C1A6"
known_answer(hash, in_=range(9), gives={"out": OUT})
