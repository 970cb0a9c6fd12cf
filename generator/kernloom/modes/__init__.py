"""Modes of operation, written in the spec language. Import these names from `kernloom.modes`.

Python imports this package once, and many specs then use it. So its modules declare nothing at their top level: a knob
or an export is declared by a function that the spec calls.
"""

from kernloom.modes.block_cipher import BlockCipher, Keys, Rekeying
from kernloom.modes.block_modes import offer_cbc, offer_ecb
from kernloom.modes.blocks import Block, Export, copy_words, xor
from kernloom.modes.buffering import BlockBuffer, add_to_total
from kernloom.modes.counters import Counter, HeadStart, incremented, offer_ctr
from kernloom.modes.hashes import offer_hash, offer_xof
from kernloom.modes.key_setup import KeySetup, offer_init
from kernloom.modes.macs import offer_cmac, offer_zero_padded_mac
from kernloom.modes.merkle_damgard import MerkleDamgard
from kernloom.modes.sponge import Sponge
from kernloom.modes.stream_modes import offer_cfb, offer_ofb
from kernloom.modes.wiping import offer_wipe, zero

__all__ = [
    "Block", "BlockBuffer", "BlockCipher", "Counter", "Export", "HeadStart", "KeySetup", "Keys", "MerkleDamgard",
    "Rekeying", "Sponge", "add_to_total", "copy_words", "incremented", "offer_cbc", "offer_cfb", "offer_cmac",
    "offer_ctr", "offer_ecb", "offer_hash", "offer_init", "offer_ofb", "offer_wipe", "offer_xof",
    "offer_zero_padded_mac", "xor", "zero",
]  # fmt: skip
