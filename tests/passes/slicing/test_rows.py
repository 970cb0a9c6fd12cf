"""`Bits` of shapes that no built-in spec has. `generate` compares each kernel with its reference."""

import re
import sys
from functools import reduce
from operator import xor
from random import Random

import pytest

import kernloom
from kernloom.passes.slicing.chains import chain_for, times_x
from support.kernels import Built
from support.manual import follow
from support.tools import cli


@pytest.mark.slow
def test_a_cipher_with_narrow_slices_and_a_key_of_another_length(write_spec, tmp_path):
    """PRESENT-80, with a vector from its paper."""
    path = write_spec("""
        BLOCK, KEY, CELL = Bits(64), Bits(80), Bits(4)
        S = SBox("S", [12, 5, 6, 11, 9, 0, 10, 13, 3, 14, 15, 8, 4, 7, 1, 2])

        @export(out=Output(8), in_=Input(8), key=Key(10))
        def encrypt(out, in_, key):
            x, k = Var(in_.read(BLOCK, "big")), Var(key.read(KEY, "big"))
            for i in count(1, 32):
                x.set(permute_bits(S(x ^ BLOCK(k >> 16)), [4 * n % 63 for n in range(63)] + [63]))
                k.set(k.rol(61))
                k.set(KEY(S(CELL(k >> 76))) << 76 | k << 4 >> 4)
                k ^= KEY(u32(i)) << 15
            out.write(x ^ BLOCK(k >> 16), "big")
        """)
    Built(path, tmp_path / "out").expect(
        "encrypt", {"out": bytes.fromhex("e72c46c0f5945049")}, in_=bytes(8), key=b"\xff" * 10
    )
    assert kernloom.prove(tmp_path / "out").ok


def random_step(random, bits):
    x, y = random.sample("ab", 2)
    return f"{x}.set(%s)" % random.choice(
        [
            f"{x} ^ {y}.ror({random.randrange(bits)})",
            f"{x} ^ ~{y} & {x} >> {random.randrange(bits)}",
            f"{x} ^ ({y} << {random.randrange(bits)} | {random.getrandbits(bits)})",
            f"S({x}) ^ T[3]",
            f"S({x}.rol(3))",
            f"permute_bits({x}, {random.sample(range(bits), bits)})",
            f"{x} ^ ROW.join([word.ror(5) for word in ROW.split({y})])",
            f"{x} ^ ROW(u16({y} >> 5)) ^ ROW(Bits(13)({y}).ror(2))",
            f"{x} ^ select(u8({y}) < 99, {y}, ~{y}.ror(1))",
            f"{x} ^ shared({y}) ^ kept[1]",
        ]
    )


@pytest.mark.slow
@pytest.mark.parametrize(("bits", "cell", "cpu"), [(24, 3, "cortex-m0plus"), (72, 3, "rv32i"), (96, 3, "cortex-m3")])
def test_random_programs_on_rows(bits, cell, cpu, write_spec, tmp_path):
    random = Random(bits)
    steps = ["; ".join(random_step(random, bits) for _ in range(4)) for _ in range(3)]
    path = write_spec(f"""
        ROW, S = Bits({bits}), SBox("S", {random.sample(range(1 << cell), 1 << cell)})
        T = Table("T", ROW, {[random.getrandbits(bits) for _ in range(4)]})

        @routine(may_inline=False)
        def shared(x):
            return S(x)

        @export(out=Output({bits // 4}), given=Input({bits // 4}), flag=Input(1, secret=False))
        def f(out, given, flag):
            a, b, kept = Var(given.read(ROW)), Var(given.read(ROW, "big")), scratch({bits // 4}).view(ROW)
            kept[1] = a
            {steps[0]}
            for i in count(2):
                a ^= T[i]
                {steps[1]}
            for _ in when(flag[0] < 128):
                {steps[2]}
            out.write(a, "big")
            out.write(b)
        """)
    kernloom.generate(path, tmp_path / "out", cpu=cpu)
    assert kernloom.prove(tmp_path / "out").ok


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x + x", "no arithmetic"),
        ("select(x == 0, x, x)", "no comparisons"),
        ("x.ror(given.read(u32))", "by a Python int"),
        ("u64(x)", "convert to and from u8, u16, u32"),
        ("given.view(ROW)[0]", "only a context or scratch"),
        ("given.read(Bits(12))", "not a whole number of bytes"),
        ("Bits(0)", "length from 1 to 4,096"),
        ("ROW.join([u32(0)])", "made of 2 words, not 1"),
        ("SBox('S', range(8))(x)", "a multiple of 3"),
        ("SBox('S', [0, 1, 1, 0])(x)", "makes 1 bits of 2"),
        ("permute_bits(x, range(63))", "64 bits need 64 sources, not 63"),
        ("permute_bits([u32(x)], range(1, 33))", "source 31 is 32"),
        ("permute_bits(given.read(u64), range(64))", "not a u64 word"),
    ],
)
def test_a_mistake_names_its_line(line, message, write_spec):
    path = write_spec(f"""
        ROW = Bits(64)
        @export(given=Input(16))
        def f(given):
            x = given.read(ROW)
            {line}
        """)
    with pytest.raises(kernloom.KernloomError, match=rf"sample\.py:6: .*{message}"):
        kernloom.show(path)


def test_a_chain_makes_its_sum_of_rotations_in_few_steps():
    random = Random(0)
    for weight in (1, 2, 4, 7, 12, 19, 31, 32):
        polynomial, total = sum(1 << power for power in random.sample(range(32), weight)), 0
        for distance, adds_the_sum in (chain := chain_for(polynomial)):
            total ^= times_x(total if adds_the_sum else 1, distance)
        assert total == polynomial and len(chain) <= min(weight, 10)


def test_rotations_of_a_plain_word_are_factored_too(write_spec, tmp_path):
    distances = (0, 1, 5, 9, 15, 21, 26)
    path = write_spec(f"""
        @export(out=Output(4), given=Input(4))
        def f(out, given):
            x, total = given.read(u32), u32(0)
            for distance in {distances}:
                total ^= x.rol(distance)
            out.write(total)
        """)
    out = reduce(xor, (3 << distance for distance in distances)).to_bytes(4, "little")
    Built(path, tmp_path / "out").expect("f", {"out": out}, given=b"\3\0\0\0")
    assert (tmp_path / "out/sample_thumb2.S").read_text().count("eor") == 5


@pytest.mark.parametrize(("a", "b"), [(19, 28), (61, 39), (1, 63), (32, 5)])
def test_two_rotations_of_a_wide_word_are_nested(a, b, write_spec, tmp_path):
    path = write_spec(f"""
        @export(out=Output(8), given=Input(8))
        def f(out, given):
            x = given.read(u64)
            out.write(x ^ x.ror({a}) ^ x.ror({b}))
        """)
    x = 0x0123456789ABCDEF
    out = (x ^ (x << 64 | x) >> a ^ (x << 64 | x) >> b) % 2**64
    Built(path, tmp_path / "out").expect("f", {"out": out.to_bytes(8, "little")}, given=x.to_bytes(8, "little"))
    factored = cli("show", path, "--stage", "factored").stdout
    assert re.findall(r"(xor|ror)\.64", factored) == ["ror", "xor", "ror", "xor"]
    assert len(set(re.findall(r"ror\.64 (\S+),", factored))) == 2


@pytest.mark.slow
def test_the_example_in_the_manual_runs(tmp_path):
    printed = follow("bitslicing.md", tmp_path, {"kernloom": [sys.executable, "-m", "kernloom"]})
    assert any("x_2" in text for text in printed.values())
