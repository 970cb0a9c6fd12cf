"""Ascon-XOF128 (NIST SP 800-232).

This is not the Ascon-Xof of the competition (v1.2), whose results differ.
"""

from kernloom.spec import *
from specs.ascon.duplex import Encoding
from specs.ascon.hashes import offer_xof
from specs.ascon.sponge import Unkeyed

xof = offer_xof(Unkeyed(iv=0x0000080000CC0003, encoding=Encoding("little")), ebacs_bytes=64)

# Count 10 of the designers' known answers (ascon-c, CC0).
OUT = "DB3013BFBBD132DC1D3152FD955ED48F7CBB675E9AD2A2FECF92B74C957592E0"
OUT += "C89959E81C16FD07EAD9EEB8E40359C497AA20258B43D87EC69AD0BB0993FD38"
known_answer(xof, in_=range(9), gives={"out": OUT})
