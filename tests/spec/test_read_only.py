"""One copy of a routine serves writable and read-only pointers."""

import pytest

import kernloom
from kernloom.ir.nodes import reachable
from kernloom.spec.loader import load_spec
from kernloom.spec.tracer import trace
from support.tools import require, run

# No call of `mix` has both pointers read-only, and `spare` is written after the routines have advanced it.
MIXING = """
    @routine(may_inline=False)
    def take(place):
        return place.read(u32), place + 4

    @routine(may_inline=False)
    def mix(first, second):
        (a, _), (b, further) = take(first), take(second)
        return a.ror(5) + b, further

    @export(out=Output(16), data=Input(8))
    def f(out, data):
        spare = scratch(16)
        spare.store([u32(1), u32(2), u32(3), u32(4)])
        start = spare.copy()
        x, further = mix(data, spare)
        further.write(x)
        y, _ = mix(spare, data)
        spare.skip(4)
        spare.write(y)
        out.write(start.read(u32, count=4))

    known_answer(f, data="20000000 07000000", gives={"out": "01000000 02000000 02000000 07000010"})
"""
CHOOSING = """
    TABLE = Table("table", u32, range(256))

    @routine
    def pick(place):
        return {}

    @export(out=Output(8), data=Input(1, secret=False), key=InOut(1))
    def f(out, data, key):
        out.write([pick(data), pick(key)])
"""


def functions_of(path):
    return sorted(function.name for function in reachable(trace(load_spec(path))))


def test_one_copy_serves_all_callers_and_the_c_keeps_its_qualifiers(write_spec, tmp_path):
    path = write_spec(MIXING)
    assert functions_of(path) == ["f", "mix", "take"]
    kernloom.generate(path, tmp_path / "out", cpu="cortex-m0plus")
    source = tmp_path / "out/sample_portable.c"
    assert "sample_mix(const uint8_t *first, const uint8_t *second" in source.read_text().replace("__", "_")
    strict = ["-Wall", "-Wextra", "-Wcast-qual", "-Werror", "-fsyntax-only"]
    run(require("gcc"), *strict, source)


@pytest.mark.parametrize(("body", "copies"), [("u32(place[0]) + 1", 1), ("TABLE[place[0]]", 2)])
def test_a_copy_stays_only_if_it_keeps_an_index_public(body, copies, write_spec):
    assert functions_of(write_spec(CHOOSING.format(body))).count("pick") == copies


def test_a_routine_that_has_served_a_writable_pointer_cannot_write_through_an_input(write_spec):
    path = write_spec(
        """
        @routine
        def clear(place):
            place[0] = 0
        @export(out=Output(1), data=Input(1))
        def f(out, data):
            clear(out)
            clear(data)
        """
    )
    with pytest.raises(kernloom.KernloomError, match=r"sample\.py:4: this buffer is declared as an input"):
        kernloom.describe(path)
