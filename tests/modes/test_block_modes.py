"""A user's own block cipher in the public modes."""

from random import Random

import pytest
from cryptography.hazmat.decrepit.ciphers.modes import CFB, OFB
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.cmac import CMAC

import kernloom
from kernloom.ir.nodes import walk_program
from kernloom.spec.cases import case_of, in_two_pieces
from kernloom.spec.loader import load_spec
from kernloom.spec.reference import run_reference
from kernloom.spec.tracer import trace
from support.kernels import Built

# AES-128 on bytes in memory, as a newcomer might write it. It reads its keys by advancing the pointer.
AES = """
    from kernloom.modes import *

    WORD = {"u8": u8, "u16": u16, "u32": u32, "u64": u64}[parameter("word", ["u8", "u16", "u32", "u64"], help="")]
    ORDER = parameter("order", ["little", "big"], help="")

    def twice(x):
        return x << 1 ^ (x >> 7) * 0x1B

    powers = [1]
    for _ in range(254):
        powers.append(powers[-1] ^ twice(powers[-1]) & 255)
    inverses = {0: 0} | {x: powers[-i] for i, x in enumerate(powers)}
    spread = [y ^ y << 1 ^ y << 2 ^ y << 3 ^ y << 4 for y in map(inverses.get, range(256))]
    SBOX = Table("sbox", u8, [(y ^ y >> 8 ^ 0x63) & 255 for y in spread])

    def expand(ctx, key):
        w, constant = ctx.view(u8), Var(u8(1))
        w.store(key.read(u32, count=4))
        for _ in count(10):
            for i in count(4):
                w[16 + i] = w[i] ^ SBOX[w[12 + (i + 1) % 4]]
            w[16] ^= constant
            for i in count(4, 16):
                w[16 + i] = w[i] ^ w[12 + i]
            constant.set(twice(constant))
            w.skip(16)

    def encrypt(keys, block):
        S, T = scratch(16), scratch(16)
        S.store(block, 0, ORDER)
        for number in count(10):
            for i in count(16):
                T[13 * i % 16] = SBOX[S[i] ^ keys.view(u8)[i]]
            keys.skip(4)
            for c in count(4):
                a = (T + 4 * c)[0:4]
                mixed = [twice(a[r] ^ a[r - 3]) ^ a[r - 3] ^ a[r - 2] ^ a[r - 1] for r in range(4)]
                (S + 4 * c)[0:4] = mixed
        return xor(T.load(WORD, 0, ORDER, count=len(block)), keys.view(u8).load(WORD, 0, ORDER, count=len(block)))

    cipher = BlockCipher(16, offer_init(expand, key_size=16, context_size=176), encrypt, word=WORD, order=ORDER)
    for offer in (offer_ecb, offer_ctr, offer_cfb, offer_ofb, offer_cmac):
        offer(cipher)
"""
KEY, IV = bytes(range(16)), bytes([7] * 4 + [255] * 12)  # the counter carries through three words


def answers(length):
    text = Random(length).randbytes(length)
    (mac := CMAC(algorithms.AES(KEY))).update(text)
    yield "mac", {"key": KEY, "in_": text}, {"tag": mac.finalize()}
    for name, mode in (
        ("ctr", modes.CTR(IV)),
        ("cfb_encrypt", CFB(IV)),
        ("ofb", OFB(IV)),
        ("ecb_encrypt", modes.ECB()),
    ):
        given = {"in_": text[: length // 16 * 16]} if name == "ecb_encrypt" else {"in_": text, "iv": IV}
        yield name, {"key": KEY, **given}, {"out": Cipher(algorithms.AES(KEY), mode).encryptor().update(given["in_"])}


@pytest.mark.parametrize(("word", "order"), [("u16", "big"), ("u32", "little"), ("u64", "big"), ("u64", "little")])
def test_any_words_in_any_order_give_the_standard_modes(word, order, write_spec):
    spec = load_spec(write_spec(AES), {"word": word, "order": order})
    for name, inputs, outputs in (*answers(37), next(answers(16)), next(answers(0))):
        case = case_of(spec.exports[name], inputs, outputs, "")
        for pieces in [None, in_two_pieces(case).pieces] if name == "ctr" else [None]:
            assert run_reference(case.export, case.inputs, 0, pieces).outputs == outputs


@pytest.mark.thorough
def test_interleaved_blocks_do_not_share_the_scratch_memory_of_a_cipher(write_spec, tmp_path):
    built = Built(write_spec(AES), tmp_path / "out", "small", word="u8", order="little", interleave=2)
    for name, inputs, outputs in answers(83):
        built.expect(name, outputs, **inputs)


TOY = """
    from kernloom.modes import *
    def expand(ctx, key):
        ctx[0] = key.read(u32)
    def add(keys, block):
        return [word + keys[0] for word in block]
    def subtract(keys, block):
        return [word - keys[0] for word in block]
    SETUP = offer_init(expand, key_size=4, context_size=4)
"""


def test_a_block_of_one_word_in_cbc_and_ctr(write_spec):
    text = """
    cipher = BlockCipher(4, SETUP, add, subtract, order="big")
    given = {"key": "01000000", "in_": "00000010 00000020"}
    known_answer(offer_cbc(cipher), **given, iv="00000003", gives={"out": "00000014 00000035"})
    known_answer(offer_ctr(cipher), **given, iv="ffffffff", gives={"out": "00000010 00000021"})
    """
    spec = load_spec(path := write_spec(TOY + text), purpose="reference")  # which checks the answers and the inverse
    assert spec.sizes == {"key": 4, "block": 4, "iv": 4}
    assert {statement.origin.file for statement in walk_program(trace(spec))} == {str(path)}
    assert [load_spec(path, {"interleave": n}).values["interleave"] for n in (2, 1)] == [2, 1]


def test_interleaved_blocks_do_not_index_each_others_scratch_memory(write_spec, tmp_path):
    text = """
    def picking(keys, block):
        table = scratch(8).view(u32)
        table[0:2] = [block[0] + keys[0], ~block[0]]
        return [table[reveal(block[0] & 1)]]
    ecb = offer_ecb(BlockCipher(4, SETUP, picking))
    known_answer(ecb, key="01000000", in_="02000000 03000000", gives={"out": "03000000 fcffffff"})
    """
    built = Built(write_spec(TOY + text), tmp_path / "out", interleave=2)
    for harness in built.harnesses:
        harness.run(built.spec.known_answers[0])


MISTAKES = [
    ("BlockCipher(6, SETUP, add)  # !", "a multiple of 4"),
    ("BlockCipher(8, Context('c', 4), add)  # !", "offer_init"),
    ("offer_cbc(BlockCipher(8, SETUP, add))  # !", "CBC needs"),
    ("offer_cmac(BlockCipher(12, SETUP, add))  # !", "8 or 16 bytes"),
    ("offer_ecb(SETUP)  # !", "AttributeError"),
    ("c = BlockCipher(8, SETUP, lambda keys, block: block[0])\n    offer_ctr(c)  # !", "2 u32 words"),
    ("c = BlockCipher(8, SETUP, lambda block: block)\n    offer_ofb(c)  # !", "takes 1 positional argument"),
    ("c = BlockCipher(8, SETUP, add, add)\n    offer_ecb(c)  # !", "ecb_decrypt does not undo"),
    ("def f(keys, block):\n        keys[0] = 1  # !\n    offer_cmac(BlockCipher(8, SETUP, f))", "cannot be written"),
    ("def f(k, b):\n        return [k[1], b[0]]  # !\n    offer_ecb(BlockCipher(8, SETUP, f))", "outside ctx"),
]


@pytest.mark.parametrize(("text", "complaint"), MISTAKES)
def test_a_mistake_is_blamed_on_the_users_line(text, complaint, write_spec):
    path = write_spec(f"{TOY}    {text}\n")
    with pytest.raises(kernloom.KernloomError, match=complaint) as raised:
        load_spec(path, purpose="reference")
    assert raised.value.file == str(path) and path.read_text().splitlines()[raised.value.line - 1].endswith("# !")
