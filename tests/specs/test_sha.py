import hashlib
import json
from random import Random

import pytest

import kernloom
from kernloom.check.vectors.reading import read_files
from kernloom.check.vectors.selection import select, spec_agrees
from kernloom.spec.loader import find_spec, load_spec
from kernloom.spec.reference import run_reference
from support.builds import passes_on_the_host
from support.kernels import Built, cycles_of_each_call
from support.tools import sample

BLOCK_BYTES = {"sha256": 64, "sha3-256": 136, "shake128": 168, "shake256": 136}
BOTAN_NAMES = {
    "sha256": "SHA-256",
    "sha3-256": "SHA-3(256)",
    "shake128": "SHAKE-128(256)",
    "shake256": "SHAKE-256(256)",
}


def digest(name, data, out_length=32):
    hasher = hashlib.new(name.replace("-", "_").replace("shake", "shake_"), data)
    return hasher.digest(out_length) if "shake" in name else hasher.digest()


def lengths_for(name):
    block = BLOCK_BYTES[name]
    return [0, 3, block - 9, block - 8, block - 1, block, block + 1, 2 * block, 3 * block + 7]


@pytest.mark.parametrize(
    ("name", "knobs"),
    [*((name, {}) for name in BLOCK_BYTES), ("sha256", {"window": "registers"}), ("shake128", {"stride": "word"})],
)
def test_each_spec_equals_hashlib(name, knobs):
    export, random = next(iter(load_spec(find_spec(name), knobs).exports.values())), Random(name)
    for length, out_length in zip(lengths_for(name), reversed(lengths_for(name)), strict=True):
        data, numbers = random.randbytes(length), {"length": length, "out_length": out_length}
        case = run_reference(export, {"in_": data} | {n: numbers[n] for n in export.numbers}, longest_direct=0)
        assert case.outputs["out"] == digest(name, data, out_length), numbers


def expect_hashlib(name, folder):
    kernel, random = Built(folder), Random(name)
    for length, out_length in zip(lengths_for(name)[2:], reversed(lengths_for(name)), strict=False):
        data = random.randbytes(length)
        kernel.expect("xof" if "shake" in name else "hash", {"out": digest(name, data, out_length)}, in_=data)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "most_a_byte"), sample([("sha256", 30), ("sha3-256", 70)], 0))
def test_the_fast_kernel_for_the_m4_is_right_and_fast(name, most_a_byte, generated):
    folder, size = generated(name, "cortex-m4", "fast"), 4 * BLOCK_BYTES[name]
    expect_hashlib(name, folder)
    short, long = cycles_of_each_call(folder, "hash", {"length": size + 1}, {"length": 2 * size + 1})
    assert (long - short) / size <= most_a_byte


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cpu", "preset"),
    sample(
        # The last has a literal pool of over 256 bytes, which no conditional branch can pass.
        [("shake128", "cortex-m3", "small"), ("shake256", "rv32i", "balanced"), ("sha256", "cortex-m0plus", "fast")],
        0,
        2,
    ),
)
def test_other_kernels_equal_hashlib(name, cpu, preset, generated):
    expect_hashlib(name, generated(name, cpu, preset))


@pytest.mark.thorough
def test_an_xof_is_constant_time_in_c_too(generated):
    report = kernloom.verify(generated("shake128", "cortex-m3", "small"), constant_time=True, quick=True)
    assert report.ok, report.failure.message


@pytest.mark.parametrize("name", BLOCK_BYTES)
def test_files_in_the_formats_of_cavp_acvp_and_botan_fit(name, tmp_path):
    empty, abc, is_xof = digest(name, b"").hex(), digest(name, b"abc").hex(), "shake" in name
    header, answer = ("[Outputlen = 256]", "Output") if is_xof else ("[L = 32]", "MD")
    test = {"tcId": 1, "msg": "616263", "len": 24, "md": abc} | ({"outLen": 256} if is_xof else {})
    texts = {
        "cavp.rsp": f"{header}\n\nLen = 0\nMsg = 00\n{answer} = {empty}\n\nLen = 24\nMsg = 616263\n{answer} = {abc}\n",
        "acvp.json": json.dumps({"vsId": 1, "testGroups": [{"tgId": 1, "testType": "AFT", "tests": [test]}]}),
        "botan.vec": f"[{BOTAN_NAMES[name]}]\nIn = 616263\nOut = {abc}\n",
    }
    spec = load_spec(find_spec(name))
    for file_name, text in texts.items():
        (tmp_path / file_name).write_text(text)
        (file,) = read_files([tmp_path / file_name])
        cases = select(spec, file.records).cases
        assert len(cases) == 1 + (file_name == "cavp.rsp") and all(map(spec_agrees, cases.values())), file_name


@pytest.mark.slow
def test_a_misused_stream_gives_no_output_and_one_call_works_in_place(tmp_path):
    program = """
        static uint8_t data[400], out[400], zeros[40];
        shake128_stream x;
        int right = 1, i;
        shake128_xof(out, 400, data, 300);
        shake128_xof(data, 400, data, 300);
        for (i = 0; i < 400; i++) right &= out[i] == data[i];

        shake128_xof_start(&x);
        right &= shake128_xof_squeeze(&x, out, 8) == 0;
        shake128_xof_update(&x, data, 200);
        right &= shake128_xof_squeeze(&x, out, 20) == -1 && shake128_xof_finish(&x, out + 20, 20) == -1;
        for (i = 0; i < 40; i++) right &= out[i] == zeros[i];
        return !right;"""
    kernloom.generate("shake128", tmp_path / "kernel", cpu="c", verify=False)
    assert passes_on_the_host(tmp_path / "kernel", tmp_path, program)
