"""PRESENT-128, a lightweight cipher with a 64-bit block and a 128-bit key.

The block is short by today's standards. Keys and blocks have their most significant byte first.
"""

from kernloom.spec import *
from specs.present.cipher import offer_present

ecb_encrypt = offer_present(key_bits=128, substituted_bits=8, counter_at=62)

# The paper has no test vectors for this key size. These are from the tests of rvkrypto-fips.
known_answer(
    ecb_encrypt, key="00000000000000000000000000000000", in_="0000000000000000", gives={"out": "96db702a2e6900af"}
)
known_answer(
    ecb_encrypt, key="ffffffffffffffffffffffffffffffff", in_="ffffffffffffffff", gives={"out": "628d9fbd4218e5b4"}
)
known_answer(
    ecb_encrypt, key="0f1e2d3c4b5a69788796a5b4c3d2e1f0", in_="da0e854a1e8d03e0", gives={"out": "0123456789abcdef"}
)
