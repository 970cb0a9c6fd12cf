"""GIFT-64, a lightweight cipher with a 64-bit block and a 128-bit key.

The block is short by today's standards. Keys and blocks have their most significant byte first.
"""

from kernloom.spec import *
from specs.gift.cipher import joined, offer_gift

# V = k0 goes into bit 0 of the cells, U = k1 into bit 1, and the constant into bit 3.
ecb_encrypt = offer_gift(64, rounds=28, round_key=lambda k, constant: [joined(k[1], k[0]), constant << 16])

# The designers' test vectors.
known_answer(
    ecb_encrypt, key="00000000000000000000000000000000", in_="0000000000000000", gives={"out": "f62bc3ef34f775ac"}
)
known_answer(
    ecb_encrypt, key="fedcba9876543210fedcba9876543210", in_="fedcba9876543210", gives={"out": "c1b71f66160ff587"}
)
known_answer(
    ecb_encrypt, key="bd91731eb6bc2713a1f9f6ffc75044e7", in_="c450c7727a9b8a7d", gives={"out": "e3272885fa94ba8b"}
)
