"""Magma (GOST R 34.12-2015, RFC 8891), with the modes of GOST R 34.13-2015.

Its 64-bit block limits how much one key can safely protect: change keys well before 2^32 blocks. CTR, CFB and
OFB take whole blocks of keystream, which is s = n in the standard.
"""

from kernloom.modes import (
    Block,
    BlockCipher,
    Counter,
    Keys,
    incremented,
    offer_cbc,
    offer_cfb,
    offer_cmac,
    offer_ctr,
    offer_ecb,
    offer_ofb,
    offer_wipe,
)
from kernloom.spec import *
from specs.gost.context import offer_inits
from specs.gost.gost28147 import all_rounds, key_schedule, round_function
from specs.gost.sbox_sets import SBOX_SETS

IV_BLOCKS = parameter("iv_blocks", range(1, 9), default=1, help="blocks in the IV of CBC, CFB and OFB")

# Magma is GOST 28147-89 with one fixed set of S-boxes, and with big-endian keys and blocks.
# The standard's g[k](a) = t(a + k) <<< 11 is that cipher's round function, and its substitutions Pi are this set.
g = round_function(SBOX_SETS["tc26-z"])


def crypt(keys: Keys, block: Block) -> Block:
    """Applies G[K_1] to G[K_31] and then G*[K_32] to the block a_1 || a_0. Decryption reverses the keys."""
    a1, a0 = block
    a0, a1 = all_rounds(g, keys, [a0, a1])
    return [a1, a0]


# The IV of CTR mode is half a block, and the counter starts as IV || 0.
COUNTER = Counter(4, lambda encrypt, iv: [iv.read(u32, "big"), u32(0)], lambda n: (n, incremented(n)), bits=32)
SETUP = offer_inits(g, "big", key_schedule)
CIPHER = BlockCipher(8, SETUP, crypt, crypt, order="big", iv_blocks=IV_BLOCKS, names=("Magma",))

ecb_encrypt = offer_ecb(CIPHER)
ctr = offer_ctr(CIPHER, COUNTER)
cbc_encrypt = offer_cbc(CIPHER)
cfb_encrypt = offer_cfb(CIPHER)
ofb = offer_ofb(CIPHER)
mac = offer_cmac(CIPHER)
offer_wipe()
tune_for(flash_cap=20_000)

# GOST R 34.13-2015, appendix A.2. Its CBC example has an IV of three blocks, and its CFB and OFB ones of two.
KEY = "ffeeddccbbaa99887766554433221100f0f1f2f3f4f5f6f7f8f9fafbfcfdfeff"
TEXT = "92def06b3c130a59 db54c704f8189d20 4a98fb2e67a8024c 8912409b17b57e41"
IV = ["1234567890abcdef", "234567890abcdef1", "34567890abcdef12"]

known_answer(
    ecb_encrypt, key=KEY, in_=TEXT, gives={"out": "2b073f0494f372a0 de70e715d3556e48 11d8d9e9eacfbc1e 7c68260996c67efb"}
)
known_answer(
    ctr,
    key=KEY,
    in_=TEXT,
    iv="12345678",
    gives={"out": "4e98110c97b7b93c 3e250d93d6e85d69 136d868807b2dbef 568eb680ab52a12d"},
)
known_answer(mac, key=KEY, in_=TEXT, gives={"tag": "154e72102030c5bb"})
for function, blocks, ciphertext in [
    (cbc_encrypt, 3, "96d1b05eea683919 aff76129abb937b9 5058b4a1c4bc0019 20b78b1a7cd7e667"),
    (cfb_encrypt, 2, "db37e0e266903c83 0d46644c1f9a089c 24bdd2035315d38b bcc0321421075505"),
    (ofb, 2, "db37e0e266903c83 0d46644c1f9a089c a0f83062430e327e c824efb8bd4fdb05"),
]:
    if blocks == IV_BLOCKS:
        known_answer(function, key=KEY, in_=TEXT, iv="".join(IV[:blocks]), gives={"out": ciphertext})
