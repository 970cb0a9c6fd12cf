"""Under `tables=none` no secret indexes a table, whatever its shape. `verify` compares each with its reference."""

from pathlib import Path

import pytest

import kernloom
from kernloom.ir.nodes import SIZE, Call, Node, reachable, walk
from kernloom.passes import optimise
from kernloom.passes.options import Options, WordMachine
from kernloom.spec.loader import load_spec
from kernloom.spec.tracer import trace
from support.tools import sample

PRELUDE = """
        from random import Random
        from specs.aes.byte_field import RIJNDAEL_SBOX, affine_power, inverted, substituted

        def table(name, type, bits, length):
            random = Random(length)
            return Table(name, type, [random.getrandbits(bits) for _ in range(length)])

        S, SI = Table("s", u8, RIJNDAEL_SBOX), Table("si", u8, inverted(RIJNDAEL_SBOX))
"""

EVERY_SHAPE = """
        RANDOM, ODD, LARGE = table("random", u8, 8, 256), table("odd", u16, 11, 37), table("large", u32, 32, 1024)
        WIDE, ROWS, FLAGS = table("wide", u64, 64, 12), table("rows", Bits(72), 72, 4), table("flags", u8, 1, 64)
        SAME, NIBBLES = Table("same", u8, [7] * 4), table("nibbles", u32, 4, 16)
        POWER = Table("power", u32, [value << 5 for value in affine_power(127, [1, 3, 7, 15, 31, 63, 127, 255], 9)])

        @routine(may_inline=False)
        def shared(index):
            return RANDOM[index]

        @export(out=Output(47), given=Input(8), public=Input(1, secret=False))
        def f(out, given, public):
            x, y = given.load(u32), given.load(u32, 4)
            out.write([shared(public[0]), shared(given[0]), S[given[1]], FLAGS[x >> 26], SAME[y & 3]])
            out.write([ODD[(x & 31) + (y & 5)], LARGE[x >> 3 & 1023], WIDE[(x & 7) + (y & 4)]])
            out.write(ROWS[y >> 30])
            out.write(substituted([S, SI, RANDOM, S], [x, y, x, y]))
            out.write(POWER[x >> 3 & 255].ror(9) ^ u32(SI[y >> 24]) << 2 ^ y)
            out.write(substituted([S] * 4, [substituted([S] * 4, [x] * 4)] * 4))
            out.write(NIBBLES[x >> 1 & 15] << 3 | NIBBLES[y >> 9 & 15] << 11)
            out.write([S[u8(y)], S[given[7]], S[given[6]]])
"""


@pytest.mark.parametrize("cpu", sample(["cortex-m4", "rv32i", "cortex-m0plus", "msp430"], 0))
def test_tables_of_every_shape_are_computed(cpu, write_spec, tmp_path):
    path = write_spec(PRELUDE + EVERY_SHAPE)
    kernloom.generate(path, tmp_path / "out", cpu=cpu, settings={"tables": "none"}, verify=False)
    report = kernloom.verify(tmp_path / "out", constant_time=True, quick=True)
    assert report.ok, report.failure


def _statements(path: Path):
    machine = WordMachine(32, SIZE, is_processor=False)
    program = optimise(trace(load_spec(path, {})), Options(tables="none"), machine)
    return [statement for function in reachable(program) for statement in walk(function.body)]


def test_a_public_index_keeps_its_table(write_spec):
    path = write_spec(f"""{PRELUDE}
        @export(out=Output(5), given=Input(4, secret=False))
        def f(out, given):
            out.write([substituted([S] * 4, [given.load(u32)] * 4), SI[given[0]]])
        """)
    names = [s.attr.name for s in _statements(path) if isinstance(s, Node) and s.op == "lookup"]
    assert names == ["s"] * 4 + ["si"]


@pytest.mark.parametrize(("words", "sizes"), [(6, [6]), (11, [8, 3])])
def test_words_that_do_not_need_each_other_share_a_run_of_the_circuit(words, sizes, write_spec, tmp_path):
    path = write_spec(f"""{PRELUDE}
        @export(out=Output({4 * words}), given=Input({4 * words}))
        def f(out, given):
            out.write([substituted([S, SI, SI, S], [given.read(u32) + 1] * 4) + 2 for _ in range({words})])
        """)
    assert [len(s.results) for s in _statements(path) if isinstance(s, Call)] == sizes
    kernloom.generate(path, tmp_path / "out", settings={"tables": "none"})
