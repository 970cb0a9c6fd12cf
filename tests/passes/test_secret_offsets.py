"""Under `tables=none` no secret decides an address. `verify` also finds any access outside a buffer."""

import pytest

import kernloom
from support.kernels import cycles_of_one_call
from support.tools import sample

SPEC = """
        STATE = Context("ctx", 16)
        FLIP = Table("flip", u32, [1, 0])

        @routine(may_inline=False)
        def exchange(a, b):
            a[0], b[0] = b[0], a[0]

        @export(ctx=Creates(STATE), key=Key(4))
        def init(ctx, key):
            S, j = ctx.view(u8), Var(u8(0))
            S[0:16] = range(16)
            for i in count(16):
                j.set(j + S[i] + key[i % 4] & 15)
                exchange(S + i, S + j)

        @export(ctx=Reads(STATE), out=Output(23), box=Input(64), short=Input(5), x=Input(2))
        def fixed(ctx, out, box, short, x):
            word = x.load(u16)
            out.write(box.load(u32, usize(x[0] & 31), "big"))  # at any alignment
            out.write(short[select(x[0] < 5, x[0], 4)])  # its bits allow more than the buffer has
            out.write((box + 63)[usize(0) - usize(x[1] & 63)])  # backwards
            out.write((short + (usize(0) - 2))[(x[1] & 1) | 2])  # from before the buffer's start
            row = scratch(24)
            row.store(box.load(u64, count=3))
            row.store(u64(word) << 29, usize(x[1] & 1) * 12)
            row[0] = x[0] & 12
            out.write(row.load(u64, usize(x[0] & 16)))
            out.write((ctx.view(u8) + row[0]).view(u32)[0])  # aligned, which its bits do not show
            out.write(FLIP[u32(word) & 1] | FLIP[u32(word) >> 1 & 1] << 1)

        @export(out=Output("n"), given=Input("n"), n=Length(longest=70))
        def moving(out, given, n):
            for i in count(n):
                out[i] = 0
            for i in count(n):
                near = usize(given[i] & 3)
                (out + i)[select(near < n - i, near, 0)] ^= given[i]
"""


@pytest.mark.parametrize("cpu", sample(["rv32i", "cortex-m4", "cortex-m0plus", "msp430"], 0))
def test_loads_and_stores_at_secret_offsets_are_scanned(cpu, write_spec, tmp_path):
    kernloom.generate(write_spec(SPEC), tmp_path / "out", cpu=cpu, settings={"tables": "none"}, verify=False)
    assert f"{cpu}: constant time" in (tmp_path / "out/sample.h").read_text()
    report = kernloom.verify(tmp_path / "out", constant_time=True, quick=True)
    assert report.ok, report.failure.message


def test_a_scan_goes_no_further_than_its_offset_can(write_spec, tmp_path):
    path = write_spec("""
        FLIP = Table("flip", u32, [1, 0])

        @routine(may_inline=False)
        def pick(box, x):
            return box.load(u32, 4 * usize(x & 3))

        @export(out=Output(8), box=Input(4096), x=Input(4))
        def f(out, box, x):
            word = x.load(u32)
            out.write([pick(box + 100, word), pick(box + 0, FLIP[word & 1] | FLIP[word >> 1 & 1] << 1)])
        """)
    kernloom.generate(path, tmp_path / "out", settings={"tables": "none"})
    assert cycles_of_one_call(tmp_path / "out", "f") < 200
