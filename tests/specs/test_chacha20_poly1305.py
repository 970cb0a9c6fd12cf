from itertools import product
from random import Random

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.poly1305 import Poly1305

from kernloom.check.vectors.reading import read_files
from kernloom.check.vectors.selection import select, spec_agrees
from kernloom.spec.loader import find_spec, load_spec
from kernloom.spec.model import Case
from kernloom.spec.reference import Reference, run_reference
from support.kernels import Built, cycles_of_each_call
from support.tools import sample

NAME = "chacha20-poly1305"
LENGTHS = [(0, 0), (0, 5), (1, 16), (15, 33), (16, 0), (63, 1), (64, 17), (65, 15), (128, 0), (211, 70)]
COUNTER_AT = 4 * 38  # in a stream

POLY1305 = """
    from specs.chacha import poly1305

    @export(tag=Output(16), data=Input("blocks", unit=16), blocks=Length(), key=Key(32))
    def mac(tag, data, blocks, key):
        state = scratch(4 * poly1305.WORDS).view(u32)
        poly1305.set_up(state, key)
        poly1305.absorb(state, data, blocks)
        tag.write(poly1305.tag(state))
"""


def messages():
    """Yields the inputs and the outputs of some encryptions."""
    random = Random(0)
    for length, ad_length in LENGTHS:
        key, nonce, text, ad = map(random.randbytes, (32, 12, length, ad_length))
        sealed = ChaCha20Poly1305(key).encrypt(nonce, text, ad)
        yield {"key": key, "nonce": nonce, "in_": text, "ad": ad}, {"out": sealed[:-16], "tag": sealed[-16:]}


def poly1305_edges():
    """Yields keys and messages that carry through every limb, or that leave the accumulator around 2^130 - 5."""
    below = (1, 4, 5, 6, 2**32 + 1, 2**64 + 1, 2**96 + 1, 2**127)
    blocks = [n.to_bytes(16, "little") for n in (0, 1, *(2**128 - distance for distance in below))]
    for r, block in product((1, 2, 2**128 - 1), blocks):
        for data in (block, block + blocks[0], blocks[0] * 2 + block, block * 5):
            yield r.to_bytes(16, "little") + b"\xff" * 16, data


@pytest.fixture(scope="module")
def spec():
    return load_spec(find_spec(NAME))


def test_the_spec_equals_cryptography(spec):
    for inputs, outputs in messages():
        lengths = {"length": len(inputs["in_"]), "ad_length": len(inputs["ad"])}
        assert run_reference(spec.exports["encrypt"], inputs | lengths, longest_direct=0).outputs == outputs


@pytest.mark.slow
@pytest.mark.parametrize("cpu", sample(["cortex-m4", "cortex-m0plus"], 0))
def test_poly1305_is_right_at_the_edges_of_its_arithmetic(cpu, write_spec, tmp_path):
    kernel = Built(write_spec(POLY1305), tmp_path / "out", cpu=cpu)
    for key, data in poly1305_edges():
        kernel.expect("mac", {"tag": Poly1305.generate_tag(key, data)}, key=key, data=data)


@pytest.mark.slow
@pytest.mark.parametrize(("cpu", "preset"), sample([("cortex-m4", "fast"), ("cortex-m3", "small")], 0))
def test_a_kernel_equals_cryptography(cpu, preset, generated):
    kernel = Built(generated(NAME, cpu, preset))
    for inputs, outputs in messages():
        kernel.expect("encrypt", outputs, **inputs)


@pytest.mark.slow
def test_its_speed_on_the_m4(generated):
    calls = ({"length": length, "ad_length": 0} for length in (512, 1024))
    short, long = cycles_of_each_call(generated(NAME, "cortex-m4", "fast"), "encrypt", *calls)
    assert (long - short) / 512 <= 17.5


@pytest.mark.parametrize("direction", ["encrypt", "decrypt"])
def test_a_stream_uses_the_last_value_of_the_counter_and_then_refuses(direction, spec):
    start, update = spec.exports[f"{direction}_start"], spec.exports[f"{direction}_update"]
    key, nonce, context = bytes(range(32)), bytes(range(12)), start.contexts["stream"].context
    memory, _ = Reference().run(Case(start, {}), {"stream": bytes(context.size), "key": key, "nonce": nonce}, {})
    stream, total_at = bytearray(memory["stream"]), 4 * context.total_at("length")
    assert stream[COUNTER_AT : COUNTER_AT + 16] == b"\1\0\0\0" + nonce
    # This is the stream as it would be after every block but the last.
    stream[COUNTER_AT : COUNTER_AT + 4] = b"\xff" * 4
    stream[total_at : total_at + 8] = (64 * (2**32 - 2)).to_bytes(8, "little")
    memory, pieces = {"stream": bytes(stream)}, []
    for length in (60, 4, 1):
        buffers = {"stream": memory["stream"], "in_": bytes(length), "out": b"\xaa" * length}
        memory, _ = Reference().run(Case(update, {"length": length}), buffers, {})
        pieces.append(memory["out"])
    last_block = Cipher(algorithms.ChaCha20(key, b"\xff" * 4 + nonce), None).encryptor().update(bytes(64))
    assert b"".join(pieces) == last_block + b"\0"
    assert memory["stream"][4 * context.mark_at :][:4] == bytes(4)  # so it is no longer live


def test_files_in_the_formats_of_lwc_and_botan_fit(spec, tmp_path):
    *_, (inputs, outputs) = messages()
    head = "".join(f"{field} = {inputs[field.lower()].hex()}\n" for field in ("Key", "Nonce", "AD"))
    text, sealed = inputs["in_"].hex(), (outputs["out"] + outputs["tag"]).hex()
    (tmp_path / "lwc.txt").write_text(f"Count = 1\n{head}PT = {text}\nCT = {sealed}\n")
    (tmp_path / "botan.vec").write_text(f"[ChaCha20Poly1305]\n{head}In = {text}\nOut = {sealed}\n")
    for file in read_files([tmp_path / "lwc.txt", tmp_path / "botan.vec"]):
        (cases,) = select(spec, file.records).cases.values()
        assert [case.export.name for case in cases] == ["encrypt", "decrypt"] and spec_agrees(cases)
