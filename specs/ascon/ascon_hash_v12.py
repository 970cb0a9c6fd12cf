"""Ascon-Hash, as submitted to NIST's competition (v1.2).

The standard that came of it, Ascon-Hash256, gives other results.
"""

from kernloom.spec import *
from specs.ascon.hashes import offer_hash
from specs.ascon.sponge import Unkeyed
from specs.ascon.v12 import ENCODING

hash = offer_hash(Unkeyed(iv=0x00400C0000000100, encoding=ENCODING))

# Count 10 of the designers' known answers (ascon-c, CC0).
PLAIN = "1E1E710D08A78263773331782621088CA9FE2EE4F596F06C8F7884CA564ACEC1"
BI32 = "CAC90D9FCFFDE0CDBD73103A0DC9A1C63227631BA5BEC6FF87411C2974EDDF9A"
known_answer(hash, in_=range(9), gives={"out": BI32 if ENCODING.is_interleaved else PLAIN})
