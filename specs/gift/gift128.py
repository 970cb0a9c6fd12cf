"""GIFT-128, a lightweight cipher with a 128-bit block and key.

Keys and blocks have their most significant byte first, as in the paper. GIFT-COFB orders a block's bits otherwise.
"""

from kernloom.spec import *
from specs.gift.cipher import joined, offer_gift

# V = k1 || k0 goes into bit 1 of the cells, U = k5 || k4 into bit 2, and the constant into bit 3.
ecb_encrypt = offer_gift(
    128, rounds=40, round_key=lambda k, constant: [u32(0), joined(k[1], k[0]), joined(k[5], k[4]), constant]
)

# The designers' test vectors.
known_answer(
    ecb_encrypt,
    key="00000000000000000000000000000000",
    in_="00000000000000000000000000000000",
    gives={"out": "cd0bd738388ad3f668b15a36ceb6ff92"},
)
known_answer(
    ecb_encrypt,
    key="fedcba9876543210fedcba9876543210",
    in_="fedcba9876543210fedcba9876543210",
    gives={"out": "8422241a6dbf5a9346af468409ee0152"},
)
known_answer(
    ecb_encrypt,
    key="d0f5c59a7700d3e799028fa9f90ad837",
    in_="e39c141fa57dba43f08a85b6a91f86c1",
    gives={"out": "13ede67cbdcc3dbf400a62d6977265ea"},
)
