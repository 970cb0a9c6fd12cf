"""SHAKE256 (FIPS 202)."""

from kernloom.spec import *
from specs.sha3.keccak import offer_shake

xof = offer_shake(256)

# The start of NIST's examples for the standard, of 0 and 1,600 bits.
known_answer(xof, in_="", gives={"out": "46b9dd2b0ba88d13233b3feb743eeb243fcd52ea62b81b82b50c27646ed5762f"})
known_answer(xof, in_="a3" * 200, gives={"out": "cd8a920ed141aa0407a22d59288652e9d9f1a7ee0c1e7c1ca699424da84a904d"})
