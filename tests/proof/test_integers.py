from random import Random

import numpy as np
import pytest

import kernloom
from kernloom.proof.cones import whole_cone
from kernloom.proof.integers import is_proved_as_integers
from kernloom.symbolic.terms import Terms
from support.tools import thorough

EDGES = [0, 1, 2, 0x7FFF, 0x8000, 0xFFFF, 0x10000, 0x7FFFFFFF, 0x80000000, 0xFFFF0000, 0xFFFF8000, 0xFFFFFFFF]


def upper_half_in_pieces(terms, x, y, shift, slip):
    """Returns the upper half of a product, made of 16-bit pieces. `slip` may change each operation or constant."""

    def w(op, a, b):
        return terms.op(slip(op), 32, a, slip(b))

    (x0, x1), (y0, y1) = ((w("and", word, 0xFFFF), w(shift, word, 16)) for word in (x, y))
    low, high = w("mul", x0, y0), w("mul", x1, y1)
    for middle in (w("mul", x0, y1), w("mul", x1, y0)):
        total = w("add", low, w("shl", middle, 16))
        low, high = total, w("add", w("add", high, w(shift, middle, 16)), w("ltu", total, low))
    return high


def test_only_what_is_true_is_proved():
    random, proved, wrong = Random(0), 0, 0
    others = {"add": "sub", "shr": "sar", "sar": "shr", "ltu": "lts", "and": "or", 16: 15, 0xFFFF: 0x7FFF}
    for trial in range(300):
        terms, shift, chance = Terms(), ["shr", "sar"][trial % 2], 0.05 * (trial > 20)
        leaves = terms.unknown("x", 32), terms.unknown("y", 32)
        x, y = (terms.op(shift, 32, leaf, random.choice([0, 0, 1, 6, 16, 20])) for leaf in leaves)
        wide = (terms.op(shift, 64, terms.op("shl", 64, word, 32), 32) for word in (x, y))
        wanted = terms.field(terms.op("mul", 64, *wide), 32, 32)
        slip = lambda thing, chance=chance: others.get(thing, thing) if random.random() < chance else thing  # noqa: E731
        cone = whole_cone((upper_half_in_pieces(terms, x, y, shift, slip), wanted), 1)
        samples = [
            [random.choice([*EDGES, random.getrandbits(32)] * 2 + [random.getrandbits(32)] * 9) for _ in range(64)]
            for _ in leaves
        ]
        first, second, _ = cone.on_samples(dict(zip(leaves, np.array(samples, np.uint64), strict=True)))
        is_proved, is_wrong = is_proved_as_integers(cone), bool(np.any(first != second))
        assert not (is_proved and is_wrong)
        proved, wrong = proved + is_proved, wrong + is_wrong
    assert proved > 80 and wrong > 80


@pytest.mark.parametrize("cpu", ["cortex-m4", "cortex-m3", thorough("cortex-m0plus"), thorough("rv32i")])
def test_sums_of_products_are_proved_however_a_core_multiplies(cpu, write_spec, tmp_path):
    path = write_spec("""
        @export(out=Output(3, element=u64), x=Input(4, element=u32), h=Input(4, element=i16))
        def f(out, x, h):
            a, b, c, d = x[0:4]
            out[0] = u64(a) * u64(b) + u64(c) * u64(d >> 6) + u64(a) + u64(c)
            out[1] = u64(i64(i32(a)) * i64(i32(d)))
            out[2] = u64(saturate(h[0] * h[3] + h[1] * h[2] >> 15, i16))
        """)
    kernloom.generate(path, tmp_path / "out", cpu=cpu, verify=False)
    assert kernloom.prove(tmp_path / "out").verdict == "proved"
