"""Fusion and interleaving on shapes that no built-in spec has. `generate` compares each with its reference."""

import re

import pytest

import kernloom

LAYERS = {
    "three-bit boxes added up": "sum((T[x >> 3 * i & 7] << 3 * i for i in range(1, 10)), T[x & 7])",
    "boxes that spread their bits": "T[x >> 4 & 7].ror(5) ^ y ^ WIDE[x >> 7 & 3] ^ u32(BYTES[x >> 28]) << 9",
    "one field twice, and a second word": "(T[x & 7] ^ WIDE[x & 3]).rol(1) ^ T[y & 7] << 8 ^ T[y >> 3 & 7]",
}


@pytest.mark.parametrize("tables", ["128", "1k", "4k", "none"])
@pytest.mark.parametrize("layer", LAYERS)
def test_any_layer_takes_any_form(layer, tables, write_spec, tmp_path):
    path = write_spec(f"""
        T, WIDE = Table("T", u32, [7, 4, 0, 1, 6, 3, 5, 2]), Table("WIDE", u32, [0xDEADBEEF, 5, 0x80000001, 77])
        BYTES = Table("BYTES", u8, [i * i for i in range(16)])
        @export(out=Output(4), given=Input(8))
        def f(out, given):
            x, y = given.read(u32), given.read(u32)
            out.write({LAYERS[layer]})
        """)
    kernloom.generate(path, tmp_path / "out", settings={"tables": tables})
    assert kernloom.verify(tmp_path / "out").ok
    assert (".section .data" in (tmp_path / "out/sample_thumb2.S").read_text()) == (tables != "none")


@pytest.mark.parametrize(("feedback", "runs_together"), [("data", True), ("result", False)])
@pytest.mark.parametrize("lanes", [2, 4])
def test_turns_run_together_unless_one_needs_the_other(lanes, feedback, runs_together, write_spec, tmp_path):
    path = write_spec(f"""
        @routine
        def stir(word, key):
            word = Var(word)
            for i in count(3):
                word.set(word.ror(7) * 3 + u32(key[i]))
            return u32(word)

        @export(out=Output("n", unit=4, may_equal="given"), given=Input("n", unit=4), n=Length(), key=Input(3))
        def f(out, given, n, key):
            chain = Var(u32(1))
            for i in count(n, interleave={lanes}):
                data = given.read(u32)
                result = stir(data ^ chain, key + 0) + u32(i)
                out.write(result)
                chain.set({feedback})
        """)
    kernloom.generate(path, tmp_path / "out")
    key_loads = len(re.findall(r"\bldrb\b", text := (tmp_path / "out/sample_thumb2.S").read_text()))
    rotations = len(re.findall(r"\bror\b", text))
    assert (rotations, key_loads) == ((lanes + 1, 2) if runs_together else (1, 1))


def test_a_turn_sees_what_the_one_before_left_in_a_fixed_place(write_spec, tmp_path):
    path = write_spec("""
        @export(out=Output("n"), given=Input("n"), n=Length())
        def f(out, given, n):
            last = scratch(1)
            last[0] = 0
            for i in count(n, interleave=2):
                before = last[0]
                for _ in when(i % 4 == 0):
                    last[0] = given[i]
                out[i] = before
        """)
    kernloom.generate(path, tmp_path / "out")
    assert kernloom.verify(tmp_path / "out", quick=True).ok
