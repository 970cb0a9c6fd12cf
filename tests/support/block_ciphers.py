"""Checks a 128-bit block cipher's modes against another implementation."""

from random import Random

# Each carries within the first blocks: out of a byte, out of 16 and 32 bits, and out of the whole counter.
COUNTERS = [2**8 - 2, 2**16 - 1, 2**32 - 2, 2**64 - 3, 2**128 - 2]


def expect_the_modes(built, key_bytes, encrypt):
    """Checks ECB, CBC and CTR against `encrypt(mode, key, iv, text)`, which is the other implementation."""
    random = Random(key_bytes)
    for blocks in (1, 2, 5):
        key, iv, text = random.randbytes(key_bytes), random.randbytes(16), random.randbytes(16 * blocks)
        built.expect("ecb_encrypt", {"out": encrypt("ecb", key, b"", text)}, key=key, in_=text)
        built.expect("cbc_encrypt", {"out": encrypt("cbc", key, iv, text)}, key=key, iv=iv, in_=text)
    for counter, length in [*zip(COUNTERS, (33, 48, 81, 100, 70), strict=True), (random.getrandbits(128), 4200)]:
        iv, text = counter.to_bytes(16, "big"), random.randbytes(length)
        built.expect("ctr", {"out": encrypt("ctr", key, iv, text)}, key=key, iv=iv, in_=text)
