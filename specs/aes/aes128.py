"""AES with a 128-bit key (FIPS 197), in ECB, CBC and CTR."""

from kernloom.spec import *
from specs.aes.modes import offer_aes

ecb_encrypt, ctr = offer_aes(key_bytes=16)

KEY = bytes(range(16))
# FIPS 197 (2001), appendix C.1.
known_answer(
    ecb_encrypt, key=KEY, in_="00112233445566778899aabbccddeeff", gives={"out": "69c4e0d86a7b0430d8cdb78070b4c55a"}
)
# From OpenSSL, with a counter that carries through three words.
known_answer(
    ctr,
    key=KEY,
    iv="00000000" + "ff" * 12,
    in_=bytes(32),
    gives={"out": "5a4b94a855cc2139e3aeb72acc8dc79f9503e3a2245a2be43c9874edfe1bed9e"},
)
