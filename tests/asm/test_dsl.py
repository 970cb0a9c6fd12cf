import re
from random import Random

import pytest

from kernloom import KernloomError
from kernloom.asm import Function, Loop, When, lsl, r0, r1, r4, ror
from kernloom.run.calls import MachineCall, Region
from kernloom.run.emulator import Emulator
from kernloom.run.toolchain import find_toolchain
from support.builds import build_image
from support.tools import ROOT

ONES = 2**32 - 1


@pytest.fixture
def build(tmp_path, toolchain):
    def built(function, name="f"):
        (tmp_path / "f.S").write_text(function.assembly())
        image = build_image(find_toolchain(toolchain), "cortex-m3", [tmp_path / "f.S"], [], [name])
        return lambda *words: Emulator(image, "cortex-m3").run(MachineCall(name, list(words))).status & ONES

    return built


def words(values):
    return Region("data", b"".join(value.to_bytes(4, "little") for value in values), True)


def test_the_example_in_the_manual(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (ROOT / "docs/assembler.md").read_text(), re.DOTALL)[1], names)
    checksum, values, expected = build(names["f"], "checksum"), [5, ONES, 1 << 31], 0
    for value in values:
        expected = value + (expected >> 27 | expected << 5) & ONES
    assert (checksum(words(values), 3), checksum(0, 0)) == (expected, 0)


def test_a_long_product_is_saturated(build):
    with Function("f", "a", "b") as f:
        (a, b), low, high = f.arguments, f.register("low"), f.register("high")
        f.smull(low, high, a, b)
        f.smlal(low, high, a, a)
        f.ssat(a, 12, high, lsl(1))
        f.returns(a)
    run = build(f)
    assert [run(1 << 20, b & ONES) for b in (1 << 20, -5 << 20, 1 << 30)] == [1024, -2048 & ONES, 2047]


@pytest.mark.parametrize("schedule", ["source", "list"])
def test_more_values_than_registers_spill_inside_a_loop(build, schedule):
    with Function("f", "data", "n", schedule=schedule) as f:
        data, n = f.arguments
        v = [f.register(f"v{i}") for i in range(20)]
        for i, register in enumerate(v):
            f.ldr(register, [data, 4 * i])
        with Loop() as loop:
            f.subs(n, n, 1)  # the flags must outlast the spill code
            for i, register in enumerate(v):
                f.add(register, register, v[i - 7], lsl(1))
            loop.repeat_if("ne")
        for register in v[1:]:
            f.eor(v[0], v[0], register)
        f.returns(v[0])
    values = [Random(i).getrandbits(32) for i in range(20)]
    result, expected = build(f)(words(values), 3), 0
    for i in list(range(20)) * 3:
        values[i] = values[i] + 2 * values[i - 7] & ONES
    for value in values:
        expected ^= value
    assert result == expected


def test_fixed_registers_carries_conditions_and_stack_arguments(build):
    with Function("f", "a", "b", "c", "d", "e") as f:
        _, _, c, d, e = f.arguments
        f.constant(r4, 0x12345678)
        f.adds(r0, r0, r1)
        f.adc(r4, r4, c)
        f.cmp(d, e)
        f.movlo(d, e)
        f.add(r0, r4, d)
    function = build(f)
    assert (function(ONES, 1, 2, 3, 9), function(1, 1, 2, 30, 9)) == (0x12345678 + 12, 0x12345678 + 32)


def test_a_loop_can_end_in_its_middle(build):
    with Function("f", "n") as f:
        (n,), steps = f.arguments, f.register("steps")
        f.mov(steps, 0)
        with Loop() as loop:
            f.cmp(n, 1)
            loop.break_if("eq")
            f.add(steps, steps, 1)
            f.tst(n, 1)
            with When("ne"):
                f.add(n, n, n, lsl(1))
                f.add(n, n, 1)
                loop.repeat()
            f.lsr(n, n, 1)
            loop.repeat()
        f.returns(steps)
    assert build(f)(27) == 111  # Collatz


def test_the_list_schedule_gathers_loads_and_the_source_one_does_not():
    def mnemonics(schedule):
        with Function("f", "p", schedule=schedule) as f:
            a, b = f.registers("a b")
            f.ldr(a, [*f.arguments])
            f.eor(a, a, a, ror(1))
            f.ldr(b, [*f.arguments, 4])
            f.eor(a, a, b, ror(2))
            f.returns(a)
        return re.findall(r"ldr|eor", f.assembly())

    assert (mnemonics("source"), mnemonics("list")) == (["ldr", "eor"] * 2, ["ldr", "ldr", "eor", "eor"])


@pytest.mark.parametrize(
    ("write", "complaint"),
    [
        (lambda f, a: f.eor(a, a, 0x12345), "eor cannot encode 0x12345"),
        (lambda f, a: f.ldr(a, [a, 4096]), "offset from -255 to 4095"),
        (lambda f, a: f.ldr(a, [a, a, lsl(4)]), "lsl by 1 to 3"),
        (lambda f, a: f.add(a, a, a, ror(32)), "cannot encode ror #32"),
        (lambda f, a: f.ubfx(a, a, 30, 4), "a word has 32"),
        (lambda f, a: f.ldr(a, [a], 4), "one register twice"),
        (lambda f, a: f.add(a, a), "takes 3 or 4 operands"),
        (lambda f, a: f.xor(a, a, a), "no instruction xor"),
        (lambda f, a: f.smlad(a, a, a, a), "cortex-m3 has no smlad"),
        (lambda f, a: f.smull(a, a, a, a), "two different registers"),
        (lambda f, a: f.ssat(a, 33, a), "a number from 1 to 32"),
        (lambda f, a: f.pkhbt(a, a, a, lsl(16)), "cortex-m3 has no pkhbt"),
        (lambda f, a: f.str(f.register("t"), [a]), "t may be read before it is written"),
        (lambda f, a: f.moveq(a, 1), "no instruction has set the flags"),
    ],
)
def test_a_mistake_is_an_error_at_its_line(write, complaint):
    with pytest.raises(KernloomError) as raised, Function("f", "a") as f:
        write(f, *f.arguments)
    assert str(raised.value).startswith(f"{__file__}:{write.__code__.co_firstlineno}: ")
    assert complaint in str(raised.value)
