"""What GOST 28147-89 is checked against, which depends on its S-boxes."""

from collections.abc import Sequence

from kernloom.modes import Export
from kernloom.spec import *
from specs.gost.sbox_sets import SBOX_SETS

SBoxes = Sequence[Sequence[int]] | str  # the rows, or "runtime"

# The key, plaintext and ciphertext for two sets. The first is RFC 8891's example, converted to little-endian words.
_ANSWERS = {
    "tc26-z": (
        "ccddeeff8899aabb4455667700112233f3f2f1f0f7f6f5f4fbfaf9f8fffefdfc",
        "1032547698badcfe",
        "3dcad8c2e501e94e",
    ),
    "r3411-94-test": ("00112233445566778899aabbccddeeff" * 2, b"12345678".hex(), "b1300ce5fc9c6c06"),
}
_NAMES_IN_BOTAN = {"r3411-94-test": "R3411_94_TestParam", "r3411-94-cryptopro": "R3411_CryptoPro"}


def _sets_equal_to(sboxes: SBoxes) -> list[str]:
    return [name for name, rows in SBOX_SETS.items() if tuple(map(tuple, rows)) == sboxes]


def names_in_vector_files(sboxes: SBoxes) -> tuple[str, ...]:
    return tuple(f"GOST-28147-89({_NAMES_IN_BOTAN.get(name, name)})" for name in _sets_equal_to(sboxes))


def declare_known_answers(ecb_encrypt: Export, sboxes: SBoxes) -> None:
    for name, (key, plaintext, ciphertext) in _ANSWERS.items():
        if sboxes == "runtime":
            nibbles = [value for row in SBOX_SETS[name] for value in row]
            known_answer(ecb_encrypt, key=key, sbox=nibbles, in_=plaintext, gives={"out": ciphertext})
        elif name in _sets_equal_to(sboxes):
            known_answer(ecb_encrypt, key=key, in_=plaintext, gives={"out": ciphertext})
