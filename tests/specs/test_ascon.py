import hashlib
import struct
from random import Random

import ascon
import pytest

import kernloom
from kernloom.spec.loader import find_spec, load_spec
from kernloom.spec.reference import run_reference
from support import ascon_model
from support.builds import passes_on_the_host
from support.kernels import Built
from support.tools import ROOT, require, sample, vector_file

OFFICIAL_SHA256 = "bbbc34692fe05e5fda0a3b025585622ab3e3747495e5e3655b29aae8c2a4bd33"

# Cycles for 16 + 16 bytes, cycles for each further byte, and flash. Modelled cycles are exact, so these are
# today's figures: a change that worsens one has to say so here.
FIGURES = {"fast": (2953, 33.4, 4980), "balanced": (3388, 38.94, 1294), "small": (4484, 54.63, 756)}


def test_a_circuit_that_differs_from_the_standard_s_table_does_not_load(tmp_path):
    wrong = (ROOT / "specs/ascon/permutation.py").read_text().replace("(x1 & ~q)", "(x1 & q)")
    (tmp_path / "wrong.py").write_text(wrong)
    with pytest.raises(kernloom.KernloomError, match="the circuit of sbox gives"):
        load_spec(tmp_path / "wrong.py")


def ready(preset):
    return ROOT / f"generated/ascon-aead128-m3-{preset}"


@pytest.fixture(scope="module")
def known_answers(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "LWC_AEAD_KAT_128_128.txt"
    path.write_bytes(ascon_model.known_answer_file().encode())
    return path


def test_the_independent_model_reproduces_the_official_file(known_answers):
    assert hashlib.sha256(known_answers.read_bytes()).hexdigest() == OFFICIAL_SHA256


@pytest.mark.parametrize("stride", ["block", "word", "byte"])
def test_the_aead_spec_equals_the_model(stride):
    random, encrypt = Random(1), load_spec(find_spec("ascon-aead128"), {"stride": stride}).exports["encrypt"]
    for _ in range(40):
        key, nonce, ad, text = (random.randbytes(n) for n in (16, 16, random.randrange(70), random.randrange(200)))
        inputs = {"in_": text, "length": len(text), "ad": ad, "ad_length": len(ad), "nonce": nonce, "key": key}
        assert tuple(run_reference(encrypt, inputs).outputs.values()) == ascon_model.encrypt(key, nonce, ad, text)


@pytest.mark.parametrize("rounds", range(1, 13))
def test_the_permutation_spec_equals_the_model(rounds):
    state, permute = Random(rounds).randbytes(40), load_spec(find_spec("ascon-permutation")).exports["permute"]
    result = run_reference(permute, {"state": state, "rounds": rounds}).outputs["state"]
    assert list(struct.unpack("<5Q", result)) == ascon_model.permute(struct.unpack("<5Q", state), rounds)


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "compiler"), sample([("fast", "gcc"), ("balanced", "clang")], 0))
def test_each_preset_passes_every_check_and_all_known_answers(preset, compiler, known_answers):
    toolchain = compiler if compiler == "clang" else require("arm-none-eabi-gcc") and compiler
    options = {"toolchain": toolchain, "constant_time": True}
    report = kernloom.verify(ready(preset), vectors=[known_answers], **options)
    assert report.ok, report.failure.message
    passed = {check.implementation for check in report.checks if "all 1089 records" in check.covered}
    assert passed >= {"assembly", "portable C"}


def test_streams_truncated_tags_and_nonce_masking_equal_the_model():
    built, random = Built(ready("fast")), Random(2)
    for tag_length in range(4, 17):
        key, second_key, nonce = (random.randbytes(16) for _ in range(3))
        data = {"key": key, "ad": random.randbytes(random.randrange(50)), "in_": random.randbytes(random.randrange(90))}
        out, tag = ascon_model.encrypt(key, nonce, data["ad"], data["in_"])
        masked = bytes(a ^ b for a, b in zip(nonce, second_key, strict=True))
        built.expect("encrypt", {"out": out, "tag": tag[:tag_length]}, nonce=nonce, **data)
        built.expect(
            "encrypt_masked", {"out": out, "tag": tag[:tag_length]}, nonce=masked, second_key=second_key, **data
        )


def test_a_misused_stream_gives_no_tag_and_accepts_none(tmp_path):
    program = """
        static uint8_t data[16], out[16], tag[16], second_tag[16];
        P_stream s;
        int right = 1;
        P_encrypt_start(&s, data, data); P_encrypt_update(&s, out, data, 3); P_encrypt_ad(&s, data, 1);
        right &= P_encrypt_finish(&s, tag, 16) == -1;
        P_encrypt_start(&s, data, data); P_encrypt_update(&s, out, data, 3); P_encrypt_ad(&s, data, 0);
        right &= P_encrypt_finish(&s, tag, 16) == 0;
        right &= P_encrypt_finish(&s, second_tag, 16) == -1;
        P_decrypt_start(&s, data, data); P_decrypt_update(&s, out, out, 3);
        right &= P_decrypt_finish(&s, tag, 16) == 0;
        right &= P_decrypt_finish(&s, tag, 16) == -1;
        return !right;"""
    assert passes_on_the_host(ready("small"), tmp_path, program.replace("P_", "ascon_aead128_"))


@pytest.mark.parametrize(("name", "key_bytes"), [("128", 16), ("128a", 16), ("80pq", 20)])
def test_the_competitions_ciphers_equal_their_designers_python(name, key_bytes, generated):
    built, random = Built(generated(f"ascon-{name}-v12")), Random(name)
    for _ in range(8):
        key, nonce, ad, text = (
            random.randbytes(n) for n in (key_bytes, 16, random.randrange(40), random.randrange(70))
        )
        sealed = ascon.encrypt(key, nonce, ad, text, f"Ascon-{name}")
        built.expect("encrypt", {"out": sealed[:-16], "tag": sealed[-16:]}, key=key, nonce=nonce, ad=ad, in_=text)


def test_a_file_for_the_competition_version_is_named_as_the_likely_cause():
    path = vector_file("ascon128av12/LWC_AEAD_KAT_128_128.txt")
    assert "The spec disagrees" in kernloom.verify(ready("fast"), vectors=[path], quick=True).failure.message


@pytest.mark.parametrize("preset", FIGURES)
def test_each_preset_keeps_its_figures(preset):
    report, (short, rate, flash) = kernloom.bench(ready(preset)), FIGURES[preset]
    cycles = {(case.function[-7:], *case.arguments.values()): case.cycles for case in report.cases}
    assert cycles["encrypt", 16, 16] <= short
    assert (cycles["encrypt", 1024, 0] - cycles["encrypt", 512, 0]) / 512 <= rate
    assert report.flash_bytes <= flash
    assert report.stack_bytes <= 128
    assert all(cycles["decrypt", *key[1:]] <= 1.03 * cycles["encrypt", *key[1:]] for key in cycles)
    assert all(case.cycles < case.c_cycles for case in report.cases)
    # The head comes from the instruction table alone, and the report from the assembled bytes.
    head = " ".join((ready(preset) / "ascon_aead128_thumb2.S").read_text().replace(" * ", " ").split())
    assert f"takes {cycles['encrypt', 16, 16]} cycles" in head
    assert f"Flash: {report.flash_bytes} bytes. Stack: {report.stack_bytes} bytes." in head
