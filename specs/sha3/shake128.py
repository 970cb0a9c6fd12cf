"""SHAKE128 (FIPS 202)."""

from kernloom.spec import *
from specs.sha3.keccak import offer_shake

xof = offer_shake(128)

# The start of NIST's examples for the standard, of 0 and 1,600 bits.
known_answer(xof, in_="", gives={"out": "7f9c2ba4e88f827d616045507605853ed73b8093f6efbc88eb1a6eacfa66ef26"})
known_answer(xof, in_="a3" * 200, gives={"out": "131ab8d2b594946b9c81333f9bb6e0ce75c3b93104fa3469d3917457385da037"})
