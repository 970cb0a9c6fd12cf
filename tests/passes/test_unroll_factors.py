"""The compiler unrolls the loops of a spec that has no `unroll` knob."""

from random import Random

import pytest

import kernloom
from kernloom.ir.nodes import Count, walk_program
from kernloom.passes.options import Options
from kernloom.passes.unroll_factors import choose_unrolling
from kernloom.spec.loader import load_spec
from kernloom.spec.tracer import trace
from support.kernels import Built, cycles_of_one_call

SPEC = """
    @export(out=Output(4), data=Input("length"), length=Length())
    def mix(out, data, length):
        x = Var(u32(1), "x")
        for i in count(length):
            x.set(x.ror(5) + u32(data[i]))
        for _ in count(length % 4):
            x.set(x.ror(1) + 1)
        for _ in count(30):
            for _ in count(3):
                x.set(x.ror(7) ^ x + 9)
        out.write(x)
"""


def model(data):
    def ror(x, distance):
        return (x >> distance | x << 32 - distance) % 2**32

    x = 1
    for byte in data:
        x = (ror(x, 5) + byte) % 2**32
    for _ in range(len(data) % 4):
        x = (ror(x, 1) + 1) % 2**32
    for _ in range(90):
        x = ror(x, 7) ^ (x + 9) % 2**32
    return x.to_bytes(4, "little")


@pytest.mark.parametrize(("most", "factors"), [("0", [1, 1, 1, 1]), ("100", [8, 1, 6, 3]), ("1600", [8, 1, 30, 3])])
def test_factors_divide_known_counts_and_spare_short_loops(most, factors, write_spec):
    program = choose_unrolling(trace(load_spec(write_spec(SPEC))), Options(unroll_to=most))
    assert [loop.unroll for loop in walk_program(program) if isinstance(loop, Count)] == factors


def test_it_stays_right_and_saves_cycles(write_spec, tmp_path):
    path, cycles = write_spec(SPEC), []
    for most in ("0", "400"):
        built = Built(path, tmp_path / most, unroll_to=most)
        for data in map(Random(0).randbytes, (0, 7, 8, 21)):
            built.expect("mix", {"out": model(data)}, data=data)
        cycles.append(cycles_of_one_call(tmp_path / most, "mix", length=64))
    assert cycles[1] < 0.6 * cycles[0]


def test_a_spec_with_its_own_knob_decides_for_itself(summing_spec, write_spec):
    for path, has_it in (summing_spec, False), (write_spec(SPEC), True):
        assert ("unroll_to" in [setting.name for setting in kernloom.describe(path).settings]) == has_it
