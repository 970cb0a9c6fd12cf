"""The examples against independent implementations."""

import hashlib
import struct
import subprocess
from random import Random

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

from kernloom.run.benchmark import Meter
from kernloom.run.harness import Harness
from kernloom.run.kernel import open_kernels
from kernloom.run.toolchain import find_toolchain
from kernloom.spec.cases import benchmark_case
from kernloom.spec.loader import load_spec
from kernloom.spec.reference import run_reference
from support.kernels import Built
from support.tools import ROOT, require, unavailable

EXAMPLES = ROOT / "examples"
PRESETS = ["small", pytest.param("fast", marks=pytest.mark.slow)]


def rol(x, n):
    return (x << n | x >> 32 - n) & 0xFFFFFFFF


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.py")), ids=lambda path: path.stem)
def test_each_is_short(path):
    assert len(path.read_text().splitlines()) <= 60


@pytest.mark.parametrize("preset", PRESETS)
def test_chacha20(preset, tmp_path):
    built, random = Built(EXAMPLES / "chacha20.py", tmp_path, preset), Random(1)
    for _ in range(8):
        key, counter, nonce = map(random.randbytes, (32, 4, 12))
        stream = Cipher(algorithms.ChaCha20(key, counter + nonce), None).encryptor().update(bytes(64))
        built.expect("block", {"out": stream}, key=key, counter=counter, nonce=nonce)


def xoodoo(a):
    """On a flat state."""
    for constant in (0x58, 0x38, 0x3C0, 0xD0, 0x120, 0x14, 0x60, 0x2C, 0x380, 0xF0, 0x1A0, 0x12):
        p = [a[x] ^ a[x + 4] ^ a[x + 8] for x in range(4)]
        a = [word ^ rol(p[(i - 1) % 4], 5) ^ rol(p[(i - 1) % 4], 14) for i, word in enumerate(a)]
        a = [a[0] ^ constant, *a[1:4], a[7], *a[4:7], *(rol(word, 11) for word in a[8:])]
        a = [a[i] ^ ~a[(i + 4) % 12] & a[(i + 8) % 12] for i in range(12)]
        a = [*a[:4], *(rol(word, 1) for word in a[4:8]), *(rol(a[i], 8) for i in (10, 11, 8, 9))]
    return a


@pytest.mark.thorough
@pytest.mark.parametrize("preset", PRESETS)
def test_xoodoo(preset, tmp_path):
    built, random = Built(EXAMPLES / "xoodoo.py", tmp_path, preset), Random(2)
    for state in (random.randbytes(48) for _ in range(8)):
        built.expect("permute", {"state": struct.pack("<12I", *xoodoo(struct.unpack("<12I", state)))}, state=state)


def speck(key, block):
    (k, *ell), (y, x) = struct.unpack("<4I", key), struct.unpack("<2I", block)
    for i in range(27):
        x = (rol(x, 24) + y) % 2**32 ^ k
        y = rol(y, 3) ^ x
        ell.append((k + rol(ell[i], 24)) % 2**32 ^ i)
        k = rol(k, 3) ^ ell[-1]
    return struct.pack("<2I", y, x)


@pytest.mark.parametrize("preset", PRESETS)
def test_speck_both_ways(preset, tmp_path):
    built, random = Built(EXAMPLES / "speck64_128.py", tmp_path, preset), Random(3)
    for key, block in ((random.randbytes(16), random.randbytes(8)) for _ in range(8)):
        built.expect("encrypt", {"out": speck(key, block)}, key=key, in_=block)


@pytest.mark.parametrize("name", ["blake2s", "sm3"])
def test_the_reference_of_a_hash_equals_hashlib(name):
    if name not in hashlib.algorithms_available:
        unavailable(f"OpenSSL's {name}")
    export = load_spec(EXAMPLES / f"{name}.py", purpose="reference").exports["hash"]
    for data in map(Random(4).randbytes, (0, 1, 55, 56, 63, 64, 65, 128, 200)):
        assert (
            run_reference(export, {"data": data, "length": len(data)}).outputs["out"]
            == hashlib.new(name, data).digest()
        )


def test_the_reference_of_siphash_equals_openssl():
    export, random = load_spec(EXAMPLES / "siphash.py", purpose="reference").exports["mac"], Random(5)
    for key, data in ((random.randbytes(16), random.randbytes(length)) for length in (0, 7, 8, 300)):
        command = [
            require("openssl"),
            "mac",
            "-binary",
            "-macopt",
            f"hexkey:{key.hex()}",
            "-macopt",
            "size:8",
            "SIPHASH",
        ]
        tag = subprocess.run(command, input=data, capture_output=True, check=True).stdout
        assert run_reference(export, {"data": data, "length": len(data), "key": key}).outputs["tag"] == tag


# Cycles of the `fast` preset on the M3. Modelled cycles are exact, so a change that worsens one has to say so here.
FIGURES = {"chacha20": ("block", 871), "xoodoo": ("permute", 656), "speck64_128": ("encrypt", 135)}
CLEARING = 5  # cycles for the scratch registers, in which the C leaves its secrets


@pytest.mark.slow
@pytest.mark.parametrize("name", FIGURES)
def test_it_is_a_tenth_faster_than_its_c_at_any_level_of_gcc(name, generated):
    require("arm-none-eabi-gcc")
    assembly, c = open_kernels(generated(EXAMPLES / f"{name}.py", preset="fast"))[0].implementations
    (function, most), case = FIGURES[name], benchmark_case(assembly.spec.benchmarks[0])

    def cycles(own, level):
        return Meter(Harness(own, own.build(find_toolchain("gcc"), level))).cycles(case)

    assert case.export.name == function and cycles(assembly, "-O2") <= most
    assert most - CLEARING <= 0.9 * min(cycles(c, level) for level in ("-O1", "-O2", "-Os", "-O3"))
    assert len((EXAMPLES / f"{name}.py").read_text().splitlines()) <= 60
