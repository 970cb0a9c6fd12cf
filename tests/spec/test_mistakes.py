"""A mistake in a spec names its line. In each sample that line ends in `# !`."""

import textwrap

import pytest

import kernloom

HEAD = "@export(out=Output(8), x=Input(8), n=Length())\ndef f(out, x, n):\n    a, b = x.read(u32), x.read(u32)\n"

IN_A_FUNCTION = {
    "u32 meets u64": "out.write(a ^ u64(b))  # !",
    "does not fit in a u32": "out.write(a + (1 << 32))  # !",
    "shifts by 0 to 31": "out.write(a << 32)  # !",
    "cannot see a run-time condition": "if n == 0:  # !\n    pass",
    "cannot see a run-time word": "while n:  # !\n    pass",
    "Python needs a number": "range(n)  # !",
    "depends on a secret": "for _ in when(a == 0):  # !\n    out.write(b)",
    "carries nothing": "for _ in count(n):\n    a = a + 1  # !\nout.write(a)",
    "a block that has ended": "for _ in when(n == 0):\n    a = u32(1)\nout.write(a)  # !",
    "`a` is rebound": "for _ in count(n):  # !\n    a, b = b, a",
    "the Python int `k` changes": "k = 0\nfor _ in count(n):  # !\n    k += 1",
    "cannot leave": "for _ in count(n):  # !\n    break",
    "cannot be written": "x.write(a)  # !",
    "outside S, of 2 words": "State('S', [a, b])[2]  # !",
    "outside T, of 2 entries": "Table('T', u8, [1, 2])[2]  # !",
    "outside out, of 8 bytes": "out.store(a, 5)  # !",
    "not available for u64": "out.write(u64(a) * u64(b))  # !",
    "power of two": "for i in count(n, unroll=3):  # !\n    out[0] = 1",
    "NameError": "out.write(c)  # !",
    "never closed": "out.write((a  # !",
}

AT_THE_TOP = {
    "declare exactly those": "@export(x=Input(4))  # !\ndef f(y): pass",
    "not a Length argument": "@export(x=Input('n'))  # !\ndef f(x): pass",
    "not among its choices": "knob('k', [1, 2], default=3, help='')  # !",
    "belongs in an export": "scratch(4)  # !",
    "calls itself": "@routine\ndef g():\n    g()  # !\n@export()\ndef f(): g()",
}

SAMPLES = {name: HEAD + textwrap.indent(body, "    ") for name, body in IN_A_FUNCTION.items()} | AT_THE_TOP


@pytest.mark.parametrize("complaint", SAMPLES)
def test_it_names_the_line(complaint, write_spec, tmp_path):
    path = write_spec(SAMPLES[complaint] + "\n")
    line = next(i for i, text in enumerate(path.read_text().splitlines(), 1) if text.endswith("# !"))
    with pytest.raises(kernloom.KernloomError) as raised:
        kernloom.generate(path, tmp_path / "out", verify=False)
    assert str(raised.value).startswith(f"{path}:{line}: ")
    assert complaint in str(raised.value)


def test_a_part_beside_the_spec_is_imported_afresh_and_hashed(write_spec, tmp_path):
    path = write_spec("from my_part import N\n@export(out=Output(1))\ndef f(out): out[0] = N\n")
    (tmp_path / "my_part.py").write_text("N = 1\n")
    kernloom.generate(path, tmp_path / "out")
    (tmp_path / "my_part.py").write_text("N = 2\n")
    report = kernloom.verify(tmp_path / "out")
    assert not report.ok
    assert "has changed" in report.notes[0]
