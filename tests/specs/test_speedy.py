from random import Random

import pytest

import kernloom
from support.kernels import Built, cycles_of_one_call
from support.speedy_model import encrypt, xor


def test_the_model_gives_the_designers_answer():
    sealed = encrypt(7, bytes(range(24)), bytes(range(0xE8, 0x100)))
    assert sealed.hex() == "841e8638a256a8011ff960d280a830155e089b923cca5b3c"


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("rounds", "cpu", "preset"),
    [(5, "cortex-m3", "small"), (6, "cortex-m0plus", "small"), (7, "cortex-m3", "fast"), (7, "rv32i", "fast")],
)
def test_every_mode_agrees_with_the_model(rounds, cpu, preset, generated):
    kernel, random = Built(generated(f"speedy{rounds}", cpu, preset)), Random(rounds)
    key, iv, *blocks = (random.randbytes(24) for _ in range(7))
    text = b"".join(blocks)
    kernel.expect("ecb_encrypt", {"out": b"".join(encrypt(rounds, key, b) for b in blocks)}, key=key, in_=text)

    chain = [iv]
    for block in blocks:
        chain.append(encrypt(rounds, key, xor(block, chain[-1])))
    kernel.expect("cbc_encrypt", {"out": b"".join(chain[1:])}, key=key, iv=iv, in_=text)

    for first in (int.from_bytes(iv), 2**192 - 2):
        stream = b"".join(encrypt(rounds, key, ((first + i) % 2**192).to_bytes(24)) for i in range(5))
        kernel.expect("ctr", {"out": bytes(xor(text, stream))[:-5]}, key=key, iv=first.to_bytes(24), in_=text[:-5])


@pytest.mark.slow
@pytest.mark.parametrize(("cpu", "cycles"), [("cortex-m3", (1082, 1332)), ("rv32i", (1987, 2579))])
def test_cycles_of_one_block(cpu, cycles, generated):
    """The best hand-written code encrypts in 1,540 and 2,607."""
    folder = generated("speedy7", cpu, "fast")
    assert tuple(cycles_of_one_call(folder, name, blocks=1) for name in ("ecb_encrypt", "ecb_decrypt")) == cycles


@pytest.mark.thorough
def test_it_is_proved(generated):
    assert kernloom.prove(generated("speedy5")).ok


def test_its_sboxes_have_the_degree_that_the_paper_gives():
    assert [output.degree for output in kernloom.anf("speedy7", sbox="sub_box")[0].outputs][::-1] == [5, 3, 3, 3, 4, 5]
