"""A mistake in a spec names its line. In each sample that line ends in `# !`."""

import pickle
import re
import subprocess
import sys
import textwrap
from traceback import walk_tb

import pytest

import kernloom
from kernloom.spec.loader import built_in_specs, load_spec
from kernloom.spec.rehearsal import rehearse

HEAD = "@export(out=Output(8), x=Input(8), n=Length())\ndef f(out, x, n):\n    a, b = x.read(u32), x.read(u32)\n"
HEAD += "    out.store(u64(0))\n"

IN_A_FUNCTION = {
    "cannot combine u32 with u64": "out.write(a ^ u64(b))  # !",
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
    "power of two": "for i in count(n, unroll=3):  # !\n    out[0] = 1",
    "NameError": "out.write(c)  # !",
    "never closed": "out.write((a  # !",
    "a Python int that is a power of two": "a % 3  # !",
    "take an unsigned word": "i32(a) // 2  # !",
    "no `/`": "a / 2  # !",
    "u32(1) << distance": "1 << a  # !",
    "only a Table or a pointer": "[1, 2][a]  # !",
    "min() or max()": "min(a, b)  # !",
    "no parts to index": "a[0]  # !",
    "select(condition, u32(1), 0)": "a + (b == 0)  # !",
    "no attribute 'rotl'": "a.rotl(3)  # !",
    "not the int 5": "out.write(5)  # !",
    "type of word such as u32": "x.read(4)  # !",
    "a pointer has no length": "len(x)  # !",
    "a pointer, not a word": "x ^ 1  # !",
    "its slice needs one": "x[2:]  # !",
    "no end to count back from": "x[0:-1]  # !",
    "has 2 words, not 3": "out[0:2] = [1, 2, 3]  # !",
    "slice reaches outside S": "State('S', [a, b])[0:3]  # !",
    "S[:] = words": "State('S', [a, b]).set([b, a])  # !",
    "its name, is a string": "State([a, b], 'S')  # !",
    "a Var's name": "Var(a, 5)  # !",
    "a step's name": "step(1)  # !",
    "index -1 is outside T": "Table('T', u8, [1, 2])[-1]  # !",
    "one constant or more": "Table('T', u32, [a])  # !",
    "outside U, of 2 entries": "out[0] = Table('U', u8, [1, 2])[a]  # !",
    "outside x, of 8 bytes": "for i in count(n):\n    out[0] = x[i]  # !",
    "when() belongs in a `for`": "if when(n == 0):  # !\n    pass",
    "count() belongs in a `for`": "with count(4):  # !\n    pass",
    "only counts up": "reversed(count(4))  # !",
    "between bounds from 0": "count(-1)  # !",
    "ints of at least 1": "count(4, unroll=2.0)  # !",
    "nothing has written yet": "out.write(scratch(8).read(u64))  # !",
    "scratch() takes 1 to": "scratch(1 << 30)  # !",
}

GOOD = "@export(out=Output(1, may_equal='x'), x=Input(1))\ndef f(out, x): out[0] = x[0] + 1\n"

STREAM = (
    "C = Context('c', 4)\n@export(x=Input('n'), n=Length())\ndef f(x, n): pass\n"
    "@export(c=Creates(C))\ndef start(c): c[0] = 0\n"
    "@export(c=Updates(C), x=Input('n'), n=Length())\ndef update(c, x, n): pass\n"
    "@export(c=Wipes(C))\ndef finish(c): pass\n"
    "streaming(f, start, update, finish)"
)

AT_THE_TOP = {
    "declare exactly those": "@export(x=Input(4))  # !\ndef f(y): pass",
    "not a Length argument": "@export(x=Input('n'))  # !\ndef f(x): pass",
    "not among its choices": "knob('k', [1, 2], default=3, help='')  # !",
    "belongs in an export": "scratch(4)  # !",
    "calls itself": "@routine\ndef g():\n    g()  # !\n@export()\ndef f(): g()",
    "recursion does not end": "def g(): g()  # !\ng()",
    "cannot exit": "import sys\nsys.exit(0)  # !",
    "No module named 'missing'": "import missing  # !",
    "LinAlgError": "import numpy\nnumpy.linalg.inv([[0]])  # !",
    "null character": "x = 1\n\0  # !",
    "not the float 4.0": "Output(4.0)  # !",
    "unit is an int from 1": "Output('n', unit=0)  # !",
    "no fixed size": "Output(1, element=usize)  # !",
    "as in range(1, 13)": "Number(5)  # !",
    "a row of lengths": "Length(also=5)  # !",
    "takes a Context(name, bytes)": "Creates('ctx')  # !",
    "with no `*`": "@export(x=Input(4))  # !\ndef f(*, x): pass",
    "default of k, None": "knob('k', [1], default=None, help='')  # !",
    "no global variables": "V = Var(u8(0))\n@export()\ndef f(): V.set(1)  # !",
    "changes a list": "@routine\ndef g(row): row[0] += 1\n@export()\ndef f(): g([u8(1)])  # !",
    "4 of the 4 bytes of out unwritten": "@export(out=Output(4))  # !\ndef f(out): pass",
    "from offset 16 on": "@export(out=Output('n'), n=Length())  # !\ndef f(out, n):\n"
    "    for _ in count(n // 4): out.write(u32(1))",
    "a result depends on it": "@export(out=Output(1))\ndef f(out):\n    out[0] ^= 1  # !",
    "other results": "turns = iter(range(99))\n@export(out=Output(1))  # !\ndef f(out): out[0] = next(turns)",
    "but it has 'x'": GOOD + "known_answer(f, x='0x01', gives={'out': '02'})  # !",
    "not a whole number of bytes": GOOD + "known_answer(f, x='1', gives={'out': '02'})  # !",
    "x is a buffer": GOOD + "known_answer(f, x=1, gives={'out': '02'})  # !",
    "does not fit in a u8": GOOD + "known_answer(f, x=[257], gives={'out': [2]})  # !",
    "names each output": GOOD + "known_answer(f, x='01', gives='02')  # !",
    "out is misplaced": GOOD + "known_answer(f, x='01', out='02', gives={})  # !",
    "label": GOOD + "benchmark(f, 16)  # !",
    "the size of key": GOOD + "sizes(key='16')  # !",
    "most= is an int from 2^17": "Length(most=256)  # !",
    "needs the same most=": STREAM.replace("Length())\ndef f", "Length(most=2**35))\ndef f") + "  # !",
    "outside c, of 4 bytes": STREAM.replace("c[0] = 0", "c[0] = c[1] = 0  # !"),
    "finish returns a value": STREAM.replace("C))\ndef finish(c): pass", "C))  # !\ndef finish(c): return i32(0)"),
}

BROKEN_PROMISES = {
    "got      02\n  expected 03": GOOD + "known_answer(f, x='01', gives={'out': '03'})  # !",
    "g does not undo f": GOOD + "@export(inverse_of=f)  # !\ndef g(out, x): out[0] = x[0] + 1",
    "overwritten before it is read": "@export(out=Output(2, may_equal='x'), x=Input(2))  # !\n"
    "def f(out, x):\n    out[0] = x[1]\n    out[1] = x[0]",
    "f(n=4) returns 0, not -1": "@export(n=Number(range(4)), returns_status=True)  # !\ndef f(n): return i32(0)",
    "a wrong Tag": "@export(tag=Output(1), x=Input(1))\ndef f(tag, x): tag[0] = x[0]\n"
    "@export(inverse_of=f, tag=Tag(1), returns_status=True)  # !\ndef g(tag, x): return i32(0)",
    "streaming does not give": "C = Context('c', 4)\n"
    "@export(out=Output(1), x=Input('n'), n=Length())  # !\ndef f(out, x, n): out[0] = u8(n)\n"
    "@export(c=Creates(C))\ndef start(c): c[0] = 0\n"
    "@export(c=Updates(C), x=Input('n'), n=Length())\ndef update(c, x, n): c[0] = u32(n)\n"
    "@export(c=Wipes(C), out=Output(1))\ndef finish(c, out): out[0], c[0] = u8(c[0]), 0\n"
    "streaming(f, start, update, finish)",
}

SAMPLES = {name: HEAD + textwrap.indent(body, "    ") for name, body in IN_A_FUNCTION.items()}
SAMPLES |= AT_THE_TOP | BROKEN_PROMISES


@pytest.mark.parametrize("complaint", SAMPLES)
def test_it_names_the_line(complaint, write_spec, tmp_path):
    path = write_spec(SAMPLES[complaint] + "\n")
    line = next(i for i, text in enumerate(path.read_text().splitlines(), 1) if text.endswith("# !"))
    with pytest.raises(kernloom.KernloomError) as raised:
        kernloom.generate(path, tmp_path / "out", verify=False)
    assert str(raised.value).startswith(f"{path}:{line}: ")
    assert complaint in str(raised.value)
    assert raised.value.exit_status == (1 if complaint in BROKEN_PROMISES else 2)
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)  # as from a worker
    assert len(list(walk_tb(getattr(raised.value.__cause__, "__traceback__", None)))) < 100  # or Dask cannot send it


COMMANDS = {
    "show": lambda spec, folder: kernloom.show(spec),
    "anf": lambda spec, folder: kernloom.anf(spec),
    "verify": lambda spec, folder: kernloom.verify(folder),
    "bench": lambda spec, folder: kernloom.bench(folder),
    "prove": lambda spec, folder: kernloom.prove(folder),
    "explore": lambda spec, folder: kernloom.explore(spec, folder.parent / "explored"),
    "image": lambda spec, folder: kernloom.image(folder, folder.parent / "test.elf", board="stm32f103"),
}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("complaint", ["depends on a secret", "outside x, of 8 bytes", "got      02\n  expected 03"])
def test_every_command_names_it(command, complaint, write_spec, tmp_path):
    kernloom.generate(write_spec(GOOD), tmp_path / "out", verify=False)
    path = write_spec(SAMPLES[complaint] + "\n")
    with pytest.raises(kernloom.KernloomError, match=rf"^{re.escape(str(path))}:\d+: ") as raised:
        COMMANDS[command](path, tmp_path / "out")
    assert complaint in str(raised.value)


def test_a_bad_index_that_only_a_long_input_reaches(write_spec, tmp_path):
    path = write_spec("""
        T = Table("T", u8, range(200))
        @export(out=Output("n"), n=Length())
        def f(out, n):
            for i in count(n):
                out[i] = T[i]
        benchmark(f, n=300)
        """)
    with pytest.raises(kernloom.KernloomError, match=r"sample\.py:6: index 200 is outside T"):
        kernloom.generate(path, tmp_path / "out", verify=False)


@pytest.mark.slow
def test_scratch_that_only_a_long_input_overflows(write_spec, tmp_path):
    path = write_spec("""
        @export(out=Output("n"), n=Length(longest=3000))
        def f(out, n):
            kept = scratch(100)
            for i in count(n):
                kept[i] = out[i] = u8(i)
        """)
    kernloom.generate(path, tmp_path / "out", verify=False)
    with pytest.raises(kernloom.KernloomError, match=r"sample\.py:6: .* outside the scratch buffer"):
        kernloom.verify(tmp_path / "out")


def test_a_spec_that_is_run_as_a_script_says_what_to_do(write_spec):
    done = subprocess.run([sys.executable, write_spec(GOOD)], capture_output=True, text=True)
    assert "kernloom generate" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("name", built_in_specs())
def test_the_built_in_specs_pass_the_rehearsal_that_loading_spares_them(name):
    listed = load_spec(built_in_specs()[name], purpose="list")
    rehearse(load_spec(listed.path, listed.values, "reference"))


def test_a_part_beside_the_spec_is_imported_afresh_and_hashed(write_spec, tmp_path):
    path = write_spec("from my_part import N\n@export(out=Output(1))\ndef f(out): out[0] = N\n")
    (tmp_path / "my_part.py").write_text("N = 1\n")
    kernloom.generate(path, tmp_path / "out")
    (tmp_path / "my_part.py").write_text("N = 2\n")
    report = kernloom.verify(tmp_path / "out")
    assert not report.ok
    assert "has changed" in report.notes[0]
