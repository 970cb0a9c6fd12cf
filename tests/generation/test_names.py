"""A spec's own words may be any text, and may repeat each other or anything that C and the assembler know."""

import pytest

import kernloom
from kernloom.base.text import ascii_name
from support.tools import sample

CPUS = sample(["cortex-m3", "rv32i", "cortex-m0plus", "msp430", "c"], 0, 1)

FOREIGN = '''
"""Шифр θ */ with ??/ and \\\\

Größe ≤ 4 */ #error /* ??/
"""
from kernloom.spec import *
TURNS = knob("turns", ["один */", "два"], default="один */", help="число */")
Π = Table("π */ 1", u8, [3, 1, 0, 2])
Σ = SBox("подстановка", [1, 3, 0, 2])
@routine(may_inline=False)
def λ(t):
    t.set(t.rol(3) + 1)
@routine(name="轮 */", may_inline=False)
def other(t):
    t.set(t.rol(5) + 1)
@export(out=Output(4), x=Input(4))
def f(out, x):
    """Считает */ всё ??/"""
    t, u, s = Var(x.read(u32), "θ"), Var(u32(1), "a b*/\\n"), State("é", [u32(1), u32(2)])
    for i in count(4):
        with step("χ */ ??/"):
            λ(t); other(t); λ(u); other(u)
            t += u32(Π[i]) ^ u ^ s[0]
            s[:] = Σ.sliced([s[1] + t, s[0]])
    out.write(t)
benchmark(f, "случай */")
'''

CLASHING = """
NAMES = "f f selftest key USES_ASM H_INCLUDED KEY_BYTES f_1 f_2 int r0 ror32 assert".split()
sizes(key=4)
KEY = Context("key", 4)
def turn(name, distance):
    @routine(name=name, may_inline=False)
    def own(t):
        t.set(t.rol(distance) + 1)
    return own
TABLES = [Table(name, u8, [3, n, 0, 2]) for n, name in enumerate(NAMES)]
ROUTINES = [turn(name, n + 1) for n, name in enumerate(NAMES)]
@export(key=Creates(KEY), data=Input(4))
def init(key, data):
    key[0] = data.read(u32)
@export(key=Reads(KEY), out=Output(4), static_f=Input(4))
def f(key, out, static_f):
    names = "static_f_3 static_USES_ASM int r0 ror32 load32_le NULL STATIC_KEY_BYTES".split()
    words = [Var(static_f.load(u32, 0) + n, name) for n, name in enumerate(names)]
    for i in count(4):
        for n, (table, call) in enumerate(zip(TABLES, ROUTINES)):
            word = words[n % len(words)]
            call(word); word += u32(table[i]); call(word)
    out.write(sum(words[1:], words[0] ^ key[0]))
"""


@pytest.mark.parametrize("cpu", CPUS)
def test_any_text_gives_a_checked_kernel_in_ascii(cpu, tmp_path):
    (tmp_path / "θ_é.py").write_text(FOREIGN, "utf-8")
    options = {"packages": ["rust", "zephyr", "platformio"]} if cpu == "cortex-m3" else {}
    assert kernloom.generate(tmp_path / "θ_é.py", tmp_path / "out", cpu=cpu, **options).verified
    assert all(path.read_bytes().isascii() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert "theta_e_lamda(" in (tmp_path / "out/theta_e_portable.c").read_text()


@pytest.mark.thorough
@pytest.mark.parametrize("cpu", CPUS)
def test_names_that_clash_give_a_checked_kernel(cpu, write_spec, tmp_path):
    assert kernloom.generate(write_spec(CLASHING, "static"), tmp_path / "out", cpu=cpu).verified


@pytest.mark.parametrize("name", ["key", "USES_ASM", "selftest"])
def test_an_export_cannot_give_way_so_a_clash_is_refused_by_name(name, write_spec, tmp_path):
    spec = write_spec(CLASHING.replace("def f(", f"def {name}("))
    with pytest.raises(kernloom.KernloomError, match=f"named (sample_)?{name}"):
        kernloom.generate(spec, tmp_path / "out")


def test_letters_keep_their_sense_where_they_can():
    assert [ascii_name(text) for text in ("Θ₁", "état", "a b", "ш")] == ["Theta1", "etat", "a_b", "u0448"]
