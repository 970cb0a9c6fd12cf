"""PRESENT-80, a lightweight cipher with a 64-bit block and an 80-bit key.

Both are short by today's standards. Keys and blocks have their most significant byte first.
"""

from kernloom.spec import *
from specs.present.cipher import offer_present

ecb_encrypt = offer_present(key_bits=80, substituted_bits=4, counter_at=15)

# From the paper.
known_answer(ecb_encrypt, key="00000000000000000000", in_="0000000000000000", gives={"out": "5579c1387b228445"})
known_answer(ecb_encrypt, key="ffffffffffffffffffff", in_="0000000000000000", gives={"out": "e72c46c0f5945049"})
known_answer(ecb_encrypt, key="00000000000000000000", in_="ffffffffffffffff", gives={"out": "a112ffc72f68417b"})
known_answer(ecb_encrypt, key="ffffffffffffffffffff", in_="ffffffffffffffff", gives={"out": "3333dcd3213210d2"})
