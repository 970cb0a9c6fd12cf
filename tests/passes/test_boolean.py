import itertools
import random

import pytest

from kernloom.generation.variant import Request, resolve
from kernloom.ir.nodes import Node, walk_program
from kernloom.ir.ops import BITWISE
from kernloom.machine.compiler import lowered
from kernloom.spec.tracer import trace
from support.kernels import Built
from support.tools import sample


def gates_in(spec, cpu):
    request = Request((str(spec),), spec.parent, cpu)
    (variant,) = resolve(request)
    program = lowered(trace(variant.spec), request.backend.core, variant.options)
    return sum(isinstance(s, Node) and s.op in BITWISE | {"not"} for s in walk_program(program))


def spec_of(write_spec, body):
    head = (
        "@export(out=Output(1, element=u32), data=Input(3, element=u32))\ndef f(out, data):\n    a, b, c = data[0:3]\n"
    )
    return write_spec(head + "".join(f"    {line}\n" for line in body))


@pytest.mark.parametrize(
    ("function", "gates"),
    [("a & b ^ ~a & c", 3), ("a & b ^ a & c ^ b & c", 4), ("a & b | a & ~b", 0), ("~(~a & ~b) ^ c", 2)],
)
def test_a_function_of_three_words_takes_the_fewest_gates(function, gates, write_spec):
    assert gates_in(spec_of(write_spec, [f"out[0] = {function}"]), "rv32i") == gates


def test_a_majority_reuses_a_gate_of_the_round_before(write_spec):
    rounds = ["a, b, c = (a & b ^ a & c ^ b & c) + 1, a, b"] * 10
    assert gates_in(spec_of(write_spec, [*rounds, "out[0] = a"]), "rv32i") <= 3 * 10 + 1


@pytest.mark.parametrize("cpu", sample(["cortex-m3", "rv32i"], 0))
def test_every_function_of_three_words_keeps_its_truth_table(cpu, write_spec, tmp_path):
    spec = write_spec(
        """
        @export(out=Output(256), data=Input(3 * 256))
        def f(out, data):
            for table in range(256):
                words, total = data.read(u8, count=3), u8(0)
                for row in (row for row in range(8) if table >> row & 1):
                    a, b, c = (word if row >> i & 1 else ~word for i, word in enumerate(words))
                    total = total | a & b & c
                out.write(total)
        """
    )
    data = random.Random(0).sample(list(itertools.permutations(range(3))) * 43, 256)
    columns = bytes(column for order in data for column in ([0xAA, 0xCC, 0xF0][i] for i in order))
    expected = bytes(
        sum((table >> sum((row >> i & 1) << place for place, i in enumerate(order)) & 1) << row for row in range(8))
        for table, order in enumerate(data)
    )
    Built(spec, tmp_path / "out", cpu=cpu, schedule="source").expect("f", {"out": expected}, data=columns)
