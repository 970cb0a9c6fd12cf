"""`permute_bits` against a model that moves one bit at a time."""

from random import Random

import pytest

import kernloom
from kernloom.ir.builder import Builder
from kernloom.ir.nodes import U32
from kernloom.passes.slicing.moves import move_bits
from kernloom.passes.slicing.networks import Exchange, networks_for
from kernloom.targets import core_of
from support.kernels import Built

MACHINES = [core.target.machine(core) for core in map(core_of, ["cortex-m3", "cortex-m0plus", "rv32i"])]


def moved(whole, sources):
    return sum((whole >> source & 1) << i for i, source in enumerate(sources))


def by_index_bits(order, inverted=0):
    return [moved(i, order) ^ inverted for i in range(1 << len(order))]


def shuffled(random, number):
    return random.sample(range(number), number)


FAMILIES = {
    "index bits": lambda r: by_index_bits(shuffled(r, n := r.randint(5, 8)), r.getrandbits(n)),
    "any permutation": lambda r: shuffled(r, 32 * r.randint(1, 4)),
    "with repeats": lambda r: r.choices(range(n := 32 * r.randint(1, 3)), k=n),
    "a stride": lambda r: (lambda n, k: [(i % 32 * n + i // 32 + k) % (32 * n) for i in range(32 * n)])(
        r.randint(1, 7), r.randint(0, 3)
    ),
    "a rotation": lambda r: (lambda n, k: [(i + k) % n for i in range(n)])(32 * r.randint(1, 3), r.randint(0, 95)),
}


@pytest.mark.parametrize("family", FAMILIES)
def test_every_bit_arrives(family):
    random = Random(family)
    for turn in range(12):
        sources = FAMILIES[family](random)
        # Among these, each bit has a pattern of its own.
        for whole in [-1, *(sum((i >> bit & 1) << i for i in range(len(sources))) for bit in range(8))]:
            b = Builder()
            words = [b.const(U32, whole >> start) for start in range(0, len(sources), 32)]
            results = move_bits(b, words, tuple(sources), MACHINES[turn % 3])
            assert sum(word.constant << 32 * i for i, word in enumerate(results)) == moved(whole, sources)


@pytest.mark.parametrize(
    ("order", "inverted", "layers"),
    [
        ([5, 6, 7, 3, 4, 0, 1, 2], 0, 3),
        ([5, 6, 7, 3, 4, 0, 1, 2], 0b10100110, 3),
        ([1, 2, 5, 3, 4, 0, 7, 6], 0, 3),
        ([3, 4, 5, 6, 7, 0, 1, 2], 0b00011000, 5),
        ([0, 1, 2, 3, 4, 7, 5, 6], 0b01000000, 0),
    ],
)
def test_each_position_bit_that_moves_costs_one_layer(order, inverted, layers):
    networks = networks_for(tuple(by_index_bits(order, inverted)))
    assert min(sum(isinstance(step, Exchange) for step in network.steps) for network in networks) == 4 * layers


@pytest.mark.parametrize("cpu", ["cortex-m3", "rv32i"])
def test_a_spec_moves_bits_and_is_proved(cpu, write_spec, tmp_path):
    transposed, turned = by_index_bits([5, 6, 2, 3, 4, 0, 1], 9), [i & 24 | (i + 2) & 7 for i in range(32)]
    path = write_spec(f"""
        @export(out=Output(16), given=Input(16))
        def f(out, given):
            first, *rest = permute_bits(given.read(u32, count=4), {transposed})
            out.write(permute_bits([first], {turned}) + rest)
        """)
    given = Random(1).randbytes(16)
    whole = moved(moved(int.from_bytes(given, "little"), transposed), turned + list(range(32, 128)))
    Built(path, tmp_path / "out", cpu=cpu).expect("f", {"out": whole.to_bytes(16, "little")}, given=given)
    assert kernloom.prove(tmp_path / "out").ok
