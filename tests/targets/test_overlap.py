"""The schedule for the cores that overlap instructions."""

import re
from random import Random

import pytest

import kernloom
from kernloom.machine.code import Register
from kernloom.machine.liveness import live_after_each
from kernloom.machine.scheduling.dependence import must_keep_order
from kernloom.machine.scheduling.orders import Orders
from kernloom.machine.scheduling.overlap import overlapped
from kernloom.targets import CORES
from kernloom.targets.arm.isa import THUMB
from kernloom.targets.arm.operands import Shift
from kernloom.targets.arm.table import make
from support.kernels import cycles_of_one_call
from support.tools import ROOT

CPUS = ["cortex-m7", "cortex-m33"]
FAST_ASCON = {"unroll": 12, "layout": "interleaved", "conversions": "inline", "inline": "outer"}


def chains(random):
    """Short chains of dependent instructions, one after the other, so that overlapping them takes registers."""
    base, code = Register(), []
    for _ in range(12):
        code.append(make("ldr", value := Register(), base, 4 * random.randrange(64)))
        for _ in range(random.randrange(4)):
            shift = [Shift("ror", 3)] * random.randrange(2)
            code.append(make("eor", result := Register(), base, value, *shift))
            value = result
        code.append(make("str", value, base, 4 * random.randrange(64)))
    return code, base


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("seed", range(5))
def test_registers_buy_cycles_and_no_more_are_taken(cpu, seed):
    (code, base), pipeline, cycles = chains(Random(seed)), CORES[cpu].pipeline, []
    for registers in (2, 3, 6):
        order = overlapped(Orders(code, {base: 0}, registers), THUMB, pipeline)
        assert sorted(order, key=code.index) == code
        passed = [(a, b) for i, a in enumerate(order) for b in order[i:] if code.index(a) > code.index(b)]
        assert not any(must_keep_order(*pair) for pair in passed)
        assert max(map(len, live_after_each(order, frozenset({base})))) <= registers
        cycles.append(pipeline.cycles_in_line(THUMB.timed(instruction, 4) for instruction in order))
    assert cycles[0] > cycles[1] >= cycles[2]


@pytest.mark.thorough
@pytest.mark.parametrize(("cpu", "most"), [("cortex-m7", 1702), ("cortex-m33", 2973)])
def test_ascon_keeps_its_speed_and_its_head_agrees_with_the_binary(cpu, most, tmp_path):
    kernloom.generate("ascon-aead128", tmp_path, cpu=cpu, preset="fast", settings=FAST_ASCON, verify=False)
    (stated,) = re.findall(r"takes (\d+) cycles", next(tmp_path.glob("*.S")).read_text())
    assert int(stated) == cycles_of_one_call(tmp_path, "encrypt", length=16, ad_length=16) <= most


@pytest.mark.slow
@pytest.mark.parametrize(("cpu", "seed"), [("cortex-m7", 102), ("cortex-m33", 103)])
def test_a_random_program_equals_its_reference(cpu, seed, tmp_path):
    assert kernloom.generate(ROOT / "tests/support/random_spec.py", tmp_path, cpu=cpu, settings={"seed": seed}).verified


@pytest.mark.parametrize("cpu", CPUS)
def test_a_secret_choice_takes_constant_time(cpu, write_spec, tmp_path):
    """The M33 is quicker to skip an instruction that uses the shifter."""
    spec = write_spec("""
        @export(out=Output(4), data=Input(8))
        def f(out, data):
            a, b = data.load(u32), data.load(u32, 4)
            out.store(select(a < b, a + (b << 3), a))
        """)
    kernloom.generate(spec, tmp_path / "out", cpu=cpu)
    assert kernloom.verify(tmp_path / "out", constant_time=True, quick=True).timing[0].verdict == "constant time"
