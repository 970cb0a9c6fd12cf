"""Sums of products in loops: jamming, hoisting, merged loads and dual multiplies, and where each must not apply."""

import re
import struct
from random import Random

import pytest

import kernloom
from support.kernels import Built, modelled_cycles

FILTERS = """
    @export(y=Output(18, element=i16), x=Input(25, element=i16), h=Input(8, element=i16))
    def fir(y, x, h):
        for n in count(18):
            acc = Var(i32(0))
            for k in count(8, unroll=8):
                acc += x[n + k] * h[k]
            y[n] = saturate(acc >> 15, i16)

    @export(y=Output(18, element=i64), x=Input(25, element=i16), h=Input(8, element=i16))
    def convolution(y, x, h):
        for n in count(18):
            acc = Var(i64(0))
            for k in count(8, unroll=4):
                acc += i64(x[n + 7 - k] * h[k])
            y[n] = acc + i64(x[n] * -3 + x[n + 1] * 777 + x[n + 2] * x[n + 5])
    """
# In each of these, a store changes a factor that a later iteration loads.
FEEDBACK = """
    @export(y=Output(12, element=i16, may_equal="x"), x=Input(12, element=i16))
    def in_place(y, x):
        y[0:12] = x[0:12]
        for n in count(8):
            acc = Var(i32(0))
            for k in count(4, unroll=4):
                acc += y[n + k] * y[k]
            y[n + 4] = acc >> 9

    @export(y=InOut(4, element=i8))
    def squared(y):
        for i in range(3):
            y[i + 1] = saturate(y[i] * y[i + 1] >> 4, i8)

    @export(y=InOut("n", element=u32), key=InOut(2, element=u32), n=Length())
    def rekeyed(y, key, n):
        for i in count(n):
            y[i] = y[i] * (key[0] * 5)
            key[0] = key[0] * y[i] + key[1]
            key[1] = key[0] * key[1]
    """


def mnemonics(folder):
    return set(re.findall(r"^    ([a-z]+) ", next(folder.glob("*.S")).read_text(), re.MULTILINE))


@pytest.mark.slow
@pytest.mark.parametrize("alignment", ["any", "strict"])
def test_filters_use_dual_multiplies_only_where_unaligned_loads_are_allowed(alignment, write_spec, tmp_path):
    built, random = Built(write_spec(FILTERS), out := tmp_path / "out", cpu="cortex-m4", alignment=alignment), Random(0)
    for values in ([-32768], [-32768, 32767, -1], range(-3000, 3000)):
        x, h = random.choices(values, k=25), random.choices(values, k=8)
        inputs = {"x": struct.pack("<25h", *x), "h": struct.pack("<8h", *h)}
        sums = [(sum(x[n + k] * h[k] for k in range(8)) + 2**31) % 2**32 - 2**31 for n in range(18)]
        built.expect("fir", {"y": struct.pack("<18h", *(min(max(s >> 15, -32768), 32767) for s in sums))}, **inputs)
        sums = [sum(x[n + 7 - k] * h[k] for k in range(8)) for n in range(18)]
        sums = [s + x[n] * -3 + x[n + 1] * 777 + x[n + 2] * x[n + 5] for n, s in enumerate(sums)]
        built.expect("convolution", {"y": struct.pack("<18q", *sums)}, **inputs)
    assert kernloom.verify(out, quick=True).ok
    is_dual = {"smlad", "smladx", "smlaldx"} <= mnemonics(out)
    is_guarded = "__ARM_FEATURE_UNALIGNED" in (out / "sample.h").read_text()
    assert is_dual == is_guarded == (alignment == "any") and "ssat" in mnemonics(out)
    assert "__ARM_FEATURE_DSP" in (out / "sample.h").read_text() or alignment == "strict"


def test_a_factor_is_loaded_again_after_a_store_to_its_buffer(write_spec, tmp_path):
    assert kernloom.generate(write_spec(FEEDBACK), tmp_path / "out", cpu="cortex-m4").verified


def test_iterations_share_their_loads(write_spec):
    (cycles,) = modelled_cycles(str(write_spec(FILTERS)), "fir", {}, board="stm32f407")
    assert cycles <= 2 * 18 * 8  # two loads and a multiplication for each tap would take twice as long


def test_an_invariant_factor_is_computed_before_its_loop(write_spec, tmp_path):
    path = write_spec("""
        @export(y=InOut("n", element=u32), key=Input(1, element=u32), n=Length())
        def f(y, key, n):
            for i in count(n):
                y[i] = y[i] * key[0].swap_bytes()
        """)
    assert kernloom.generate(path, tmp_path / "out").verified
    text = (tmp_path / "out/sample_thumb2.S").read_text()
    assert text.index("    rev ") < text.index(re.search(r"bne +(\S+)", text)[1] + ":") < text.index("    mul")
