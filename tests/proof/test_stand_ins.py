import re
from contextlib import nullcontext

import pytest

import kernloom
from support.tools import ROOT

SPEC = """
    from kernloom.asm import Function, Loop, lsl, ror
    with Function("mix", "even", "odd", "key", layout="interleaved") as f:
        even, odd, key = f.arguments
        turns, spare = f.registers("turns spare")
        f.mov(turns, 3)
        with Loop() as loop:
            f.eor(even, even, even, ror(2))
            f.eor(odd, odd, odd, ror(2))
            f.subs(turns, turns, 1)
            loop.repeat_if("ne")
        f.add(spare, key, key, lsl(1))
        {}
        f.returns(even, odd, spare)
    @routine(stand_in=f)
    def mix(x, key):
        for _ in range(3):
            x ^= x.ror(4)
        return key * 3
    @export(out=Output(12), data=Input(12))
    def run(out, data):
        x = Var(data.read(u64))
        key = mix(x, mix(x, data.read(u32)))
        out.write(x)
        out.write(key)
"""
INTERLEAVED = {"layout": "interleaved"}


def test_a_stand_in_takes_the_routines_place_and_is_proved(write_spec, tmp_path):
    spec = write_spec(SPEC.format(""))
    kernloom.generate(spec, tmp_path / "out", settings=INTERLEAVED)
    assert (tmp_path / "out/sample_thumb2.S").read_text().count("bne ") == 2
    assert "proved equal to mix" in kernloom.verify(tmp_path / "out").checks[0].covered
    assert kernloom.prove(tmp_path / "out").ok


@pytest.mark.parametrize("fault", ["", "f.cmp(x, 0x55555555); f.moveq(high, 0)"])
def test_a_wide_product_with_a_carry_is_proved(write_spec, tmp_path, fault):
    spec = write_spec(f"""
        from kernloom.asm import Function
        with Function("accumulate", "low", "high", "x", "y") as f:
            low, high, x, y = f.arguments
            f.umlal(low, high, x, y)
            {fault}
            f.returns(low, high)
        @routine(stand_in=f)
        def accumulate(low, high, x, y):
            total = (u64(high) << 32 | u64(low)) + u64(x) * u64(y)
            return u32(total), u32(total >> 32)
        @export(out=Output(8), data=Input(16))
        def run(out, data):
            out.write(accumulate(*data.read(u32, count=4)))
        """)
    with pytest.raises(kernloom.CheckError, match="is refuted") if fault else nullcontext():
        kernloom.generate(spec, tmp_path / "out", cpu="cortex-m4")
        assert kernloom.prove(tmp_path / "out").verdict == "proved"


def test_under_another_layout_the_routine_is_compiled(write_spec, tmp_path):
    kernloom.generate(write_spec(SPEC.format("")), tmp_path / "out", settings={"layout": "plain"})
    assert "bne " not in (tmp_path / "out/sample_thumb2.S").read_text()


@pytest.mark.parametrize("fault", ["f.eor(spare, spare, 1)", "f.cmp(key, 0x55555555); f.moveq(spare, 0)"])
def test_a_wrong_one_is_refused_at_its_line(write_spec, tmp_path, fault):
    with pytest.raises(kernloom.CheckError, match=r"sample.py:1[34]: the stand-in for mix is refuted"):
        kernloom.generate(write_spec(SPEC.format(fault)), tmp_path / "out", settings=INTERLEAVED)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("f.returns(even, odd, spare)", "f.returns(even, odd)", "must give 3 registers, not 2"),
        ("stand_in=f", "stand_in=3", "is a Function from kernloom.asm"),
        ("{}", "from kernloom.asm import r4; f.mov(r4, 1)", "virtual registers only"),
    ],
)
def test_a_mismatch_is_named(write_spec, tmp_path, old, new, complaint):
    with pytest.raises(kernloom.KernloomError, match=complaint):
        kernloom.generate(write_spec(SPEC.replace(old, new).format("")), tmp_path / "out")


def test_the_example_in_the_manual(tmp_path):
    source = re.findall(r"```python\n(.*?)```", (ROOT / "docs/assembler.md").read_text(), re.DOTALL)[-1]
    (tmp_path / "example.py").write_text(source)
    assert kernloom.generate(tmp_path / "example.py", tmp_path / "out").verified
    assert "mul" not in (tmp_path / "out/example_thumb2.S").read_text().partition(".thumb")[2]
