"""On a core that needs aligned accesses, no alignment test may branch on a secret address."""

import pytest

import kernloom

ACCESSES = {
    "a load": "out.write(u64(box.load(u32, usize(x[0] & 31))))",
    "a store": "out.store(u64(0)); out.store(box.load(u32), usize(x[0] & 3))",
    "in a routine": "copy(out, box + usize(x[0] & 31))",
    "a row": "out.write((box + usize(x[0] & 31)).read(Bits(64)))",
}


def spec_with(write_spec, access):
    return write_spec(f"""
        @routine(may_inline=False)
        def copy(out, place):
            out.write(place.read(u64))
        @export(out=Output(8), box=Input(64), x=Input(1))
        def f(out, box, x):
            {access}
        """)


@pytest.mark.parametrize("cpu", ["cortex-m0plus", "rv32i", "msp430"])
@pytest.mark.parametrize("access", ACCESSES.values(), ids=ACCESSES)
def test_a_word_at_a_secret_offset_goes_by_bytes(write_spec, tmp_path, access, cpu):
    kernloom.generate(spec_with(write_spec, access), tmp_path / "out", cpu=cpu, verify=False)
    report = kernloom.verify(tmp_path / "out", quick=True)
    assert report.ok and report.timing[0].verdict == "secret table indices"


def test_a_revealed_offset_keeps_its_word_access(write_spec, tmp_path):
    spec = spec_with(write_spec, "out.write(u64(box.load(u32, usize(reveal(x[0] & 31)))))")
    kernloom.generate(spec, tmp_path / "out", cpu="rv32i")
    (assembly,) = (tmp_path / "out").glob("*.S")
    assert " lw " in assembly.read_text()
