"""AES with a 256-bit key (FIPS 197), in ECB, CBC and CTR."""

from kernloom.spec import *
from specs.aes.modes import offer_aes

ecb_encrypt, ctr = offer_aes(key_bytes=32)

KEY = bytes(range(32))
# FIPS 197 (2001), appendix C.3.
known_answer(
    ecb_encrypt, key=KEY, in_="00112233445566778899aabbccddeeff", gives={"out": "8ea2b7ca516745bfeafc49904b496089"}
)
# From OpenSSL, with a counter that carries through three words.
known_answer(
    ctr,
    key=KEY,
    iv="00000000" + "ff" * 12,
    in_=bytes(32),
    gives={"out": "1fe13868b5871ca55d2a84aaa4bf068c9dba41a777f3b46a37b7aaae49d6df8d"},
)
