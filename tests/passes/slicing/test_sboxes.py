from random import Random

import pytest

import kernloom
from kernloom.ir.nodes import Table
from kernloom.ir.slicing.synthesis import derived_circuit
from support.kernels import Built

CHI = [0, 3, 6, 1, 5, 4, 2, 7]
PRESENT = [12, 5, 6, 11, 9, 0, 10, 13, 3, 14, 15, 8, 4, 7, 1, 2]
BOTH, NEITHER = frozenset({"and", "or"}), frozenset()


def by_columns(values, words):
    cells = [values[sum((word >> column & 1) << bit for bit, word in enumerate(words))] for column in range(32)]
    return [sum((cell >> bit & 1) << i for i, cell in enumerate(cells)) for bit in range(max(values).bit_length())]


def spec_of(write_spec, values, circuit=None):
    inputs = len(values).bit_length() - 1
    return write_spec(f"""
        BOX = SBox("box", {values}, {circuit})
        @export(out=Output({4 * max(values).bit_length()}), given=Input({4 * inputs}))
        def f(out, given):
            out.write(BOX.sliced(given.read(u32, count={inputs})))
        """)


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (1, 3), (2, 4), (3, 3), (4, 2), (5, 3)])
def test_a_derived_circuit_equals_its_table(inputs, outputs):
    random = Random(inputs * outputs)
    values, words = (
        tuple(random.getrandbits(outputs) for _ in range(1 << inputs)),
        [random.getrandbits(32) for _ in range(inputs)],
    )
    circuit = derived_circuit(Table("box", max(values).bit_length(), values), random.choice([BOTH, NEITHER]))
    meanings = {"and": int.__and__, "or": int.__or__, "xor": int.__xor__, "not": lambda a: a ^ 0xFFFFFFFF}
    assert circuit.run(words, lambda op, *operands: meanings[op](*operands)) == by_columns(values, words)


@pytest.mark.parametrize(
    ("values", "circuit", "cpu"),
    [
        (PRESENT, None, "cortex-m3"),
        (PRESENT, None, "rv32i"),
        ([2, 6, 2, 6], None, "cortex-m3"),
        (CHI, "lambda x: [x[i] ^ ~x[(i + 1) % 3] & x[(i + 2) % 3] for i in range(3)]", "cortex-m0plus"),
    ],
)
def test_a_spec_substitutes_columns_and_is_proved(values, circuit, cpu, write_spec, tmp_path):
    path, random = spec_of(write_spec, values, circuit), Random(2)
    words = [random.getrandbits(32) for _ in range(len(values).bit_length() - 1)]
    given, out = (b"".join(word.to_bytes(4, "little") for word in row) for row in (words, by_columns(values, words)))
    Built(path, tmp_path / "out", cpu=cpu).expect("f", {"out": out}, given=given)
    assert kernloom.prove(tmp_path / "out").ok


def test_its_normal_form_is_listed(write_spec):
    (box,) = kernloom.anf(spec_of(write_spec, CHI))
    assert (box.name, box.outputs[0].terms) == ("box", [["x1", "x2"], ["x0"], ["x2"]])


@pytest.mark.parametrize(
    ("values", "circuit", "message"),
    [
        (
            CHI,
            "lambda x: [x[i] ^ x[(i + 2) % 3] for i in range(3)]",
            "gives 0x05 for the input 0x03, but the table has 0x01",
        ),
        (CHI, "lambda x: x[:2]", "3 output bits, but its circuit gives 2 words"),
        (CHI, "lambda x: [x[0] + x[1]]", "a circuit has only"),
        (CHI, "lambda x: [x[0] ^ 1]", "invert with `~`"),
        (CHI, "lambda x: x[0]", "returns a list of words"),
        (CHI, "5", "a circuit is a function"),
        (CHI[:7], None, "256 entries, not 7"),
        ([0, 256], None, "0 to 255, not 256"),
    ],
)
def test_a_mistake_names_its_line(values, circuit, message, write_spec):
    with pytest.raises(kernloom.KernloomError, match=rf"sample\.py:2: .*{message}"):
        kernloom.anf(spec_of(write_spec, values, circuit))
