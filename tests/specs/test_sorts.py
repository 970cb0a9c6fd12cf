import runpy
import struct
from random import Random

import pytest

import kernloom
from support.kernels import Built, covering_settings, cycles_of
from support.tools import ROOT, sample

CPUS, PRESETS = ["cortex-m3", "cortex-m0plus", "rv32i"], ["fast", "balanced", "small"]
FORMATS = {"i32": "i", "u32": "I", "i16": "h", "u16": "H"}
network = runpy.run_path(ROOT / "specs/sorts/networks.py")["network"]


def expect_sorted(built, data, type="i32"):
    layout = f"<{len(data) // struct.calcsize(FORMATS[type])}{FORMATS[type]}"
    built.expect("sort", {"data": struct.pack(layout, *sorted(struct.unpack(layout, data)))}, data=data)


def sorts_random_inputs(built, lengths, type="i32"):
    random, size = Random(0), struct.calcsize(FORMATS[type])
    for n in lengths:
        expect_sorted(built, random.randbytes(n * size), type)
        expect_sorted(built, bytes(random.choices(b"\x00\x7f\x80\xff", k=n * size)), type)


# In the sample, each sort meets each type, preset and core.
KINDS = [("i32", "fast", 0), ("u32", "small", 1), ("i16", "balanced", 2), ("u16", "small", 0), ("i16", "fast", 1)]


@pytest.mark.slow
@pytest.mark.parametrize(("type", "preset", "core"), sample(KINDS, 0, 1, 2))
@pytest.mark.parametrize("spec", ["bubble-sort", "network-sort"])
def test_it_equals_pythons_sort(spec, preset, type, core, tmp_path):
    longer = [100] if spec == "bubble-sort" else [63, 64, 65, 100, 511, 513, 761, *[4100] * (type == "i32")]
    sorts_random_inputs(Built(spec, tmp_path, preset, CPUS[core], type=type), [*range(26), *longer], type)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("spec", "knobs"), [(s, knobs) for s in ("bubble-sort", "network-sort") for knobs in covering_settings(s)], ids=str
)
def test_each_knob_value_passes_the_checks(spec, knobs, tmp_path):
    assert kernloom.generate(spec, tmp_path, settings=knobs).verified


def test_an_early_exit_does_not_miss_one_element_out_of_place():
    built = Built(ROOT / "generated/bubble-sort-m3-fast")
    for source in range(20):
        for target in range(20):
            values = list(range(20))
            values.insert(target, values.pop(source))
            expect_sorted(built, struct.pack("<20i", *values))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["bubble-sort-m3-fast", "network-sort-m4-fast"])
def test_more_than_65536_elements(name):
    values = list(range(65_537))
    values[-1], values[-9] = values[-9], values[-1]  # bubble sort would take hours on random ones
    if "network" in name:
        Random(0).shuffle(values)
    expect_sorted(Built(ROOT / "generated" / name), struct.pack("<65537i", *values))


@pytest.mark.parametrize("n", range(2, 21))
def test_a_fixed_network_sorts_every_input_of_zeros_and_ones(n):
    """Which shows that it sorts everything. Bit j of wire i is element i of input j."""
    wires = []
    for i in range(n):
        wires = [wire | wire << (1 << i) for wire in wires] + [(1 << (1 << i)) - 1]
    for i, j in network(n):
        wires[i], wires[j] = wires[i] & wires[j], wires[i] | wires[j]
    assert all(wires[i] & ~wires[i + 1] == 0 for i in range(n - 1))


@pytest.mark.thorough
def test_every_larger_fixed_network_sorts_random_inputs():
    random = Random(0)
    for n in range(21, 129):
        wires = [random.getrandbits(4096) for _ in range(n)]
        for i, j in network(n):
            wires[i], wires[j] = wires[i] & wires[j], wires[i] | wires[j]
        assert all(wires[i] & ~wires[i + 1] == 0 for i in range(n - 1))


@pytest.mark.parametrize(("n", "type"), [(2, "u32"), (9, "u16"), (16, "i32"), (25, "i16")])
def test_a_fixed_n_is_straight_line_code(n, type, tmp_path):
    sorts_random_inputs(Built("network-sort", tmp_path, "fast", n=n, type=type), [n] * 20, type)
    assert "\n.L" not in (tmp_path / "network_sort_thumb2.S").read_text()
    assert kernloom.verify(tmp_path).ok


def test_the_fast_presets_keep_their_figures():
    names = ("bubble-sort-m3-fast", "network-sort-m4-fast", "network-sort-16-m4")
    bubble, any_n, fixed = (kernloom.bench(ROOT / "generated" / name) for name in names)
    assert cycles_of(bubble, "sort", 100, label="random") <= 20_528
    assert cycles_of(bubble, "sort", 100, label="sorted") <= 440
    assert cycles_of(any_n, "sort", 761) <= 117_564
    assert cycles_of(fixed, "sort") <= 309
