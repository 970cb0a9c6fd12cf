"""SPEEDY-5-192, a research cipher with a 192-bit block and key.

It was designed for low latency in hardware, and is no standard. Attacks on all rounds of SPEEDY-7-192 have been
published, so do not choose it to protect data.
"""

from kernloom.spec import *
from specs.speedy.cipher import offer_speedy

ecb_encrypt = offer_speedy(rounds=5)

# From the designers' reference code.
known_answer(
    ecb_encrypt,
    key="764c4f6254e1bff208e95862428faed01584f4207a7e8477",
    in_="a13a632451070e4382a27f26a40682f3fe9ff68028d24fdb",
    gives={"out": "01da25a93d1cfc5e4c0b74f677eb746c281a260193b7755a"},
)
known_answer(
    ecb_encrypt, key=bytes(24), in_=bytes(24), gives={"out": "e0d56fbd9556a871ca49357a822d0481a8502ddd16fece0f"}
)
