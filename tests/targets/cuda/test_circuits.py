"""From a spec to gates, with no compiler but ours."""

from random import Random

import pytest

import kernloom
from kernloom.base.errors import KernloomError
from kernloom.spec.loader import load_spec
from kernloom.targets.cuda import search
from kernloom.targets.cuda.backend import cipher_in
from kernloom.targets.cuda.mapping import circuits_of, gates_for, table_of
from kernloom.targets.cuda.netlist import Rom, evaluate
from support.tools import ROOT

CIPHER = """
@export(out=Output(8), in_=Input(8), key=Key(8))
def encrypt(out, in_, key):
    (x, y), (k, l) = in_.read(u32, count=2), key.read(u32, "big", count=2)
    {}
"""


@pytest.fixture(autouse=True)
def short_search(monkeypatch):
    monkeypatch.setattr(search, "_WORK", 2000)
    yield
    gates_for.cache_clear()


def run(net, inputs):
    values = {0: 0} | dict(zip(net.inputs, inputs, strict=True))
    for signal, gate in net.gates().items():
        assert len(gate.operands) <= 3
        values[signal] = evaluate(gate.table, [values[operand] for operand in gate.operands], 1)
    return [values[output & ~1] ^ output & 1 for output in net.outputs]


def bits(data):
    return [byte >> i & 1 for byte in data for i in range(8)]


def assert_equals_the_reference(path, trials):
    cipher, random = cipher_in(load_spec(path)), Random(0)
    circuits = circuits_of(cipher)
    for trial in range(trials):
        key, block = random.randbytes(cipher.key_size), random.randbytes(cipher.block_size)
        block = key[3::-1] + block[4:] if trial == 0 else block  # so that comparisons meet equal words
        sealed = cipher.encrypt(key, block)
        assert run(circuits.encrypt, bits(key + block)) == bits(sealed)
        if cipher.decrypt:
            assert run(circuits.decrypt, run(circuits.expand, bits(key)) + bits(sealed)) == bits(block)


@pytest.mark.parametrize(
    "body",
    [
        "out.write([x + k - y, ~x & l | y >> 3 ^ k << 9])",
        "out.write([x.ror(k) ^ y << l, u32(i32(x) >> i32(l)) ^ u32(i32(y) >> 7)])",
        "out.write([u32(u8(x) * u8(k)), (y * 0x101).swap_bytes()], 'big')",
        "out.write([select(x < k, x, 5) ^ select(i32(x) <= i32(k), y, l), select(x == k, y, 0)])",
        "out.write(zip_bits(*unzip_bits(u64(x) << 32 | u64(k))[::-1]) + u64(y))",
        "out.write([u32(Table('t', u8, [3, 9, 200, 7, 1, 0, 44, 5])[x & 6 | 1]), u32(0xFF00)])",
        "out.write(SBox('s', [2, 0, 3, 1]).sliced([x ^ k, y]))",
        "out.write(SBox('s', [5, 0, 3, 1, 7, 2, 6, 4])(Bits(48).join([x, k])).rol(7), 'big'); out.write(u16(l))",
        "v, n = Var(x, 'v'), Var(u32(0), 'n')\n    for _ in loop_while(lambda: n < 3):\n        n += 1\n"
        "        for _ in when(n != 2):\n            v.set(v.rol(1) ^ n + k)\n    out.write([v, y])",
    ],
)
def test_each_operation_has_gates(write_spec, body):
    assert_equals_the_reference(write_spec(CIPHER.format(body)), 6)


def test_a_users_cipher_with_additions_has_gates_both_ways():
    assert_equals_the_reference(ROOT / "examples/speck64_128.py", 1)


@pytest.mark.parametrize(("inputs", "outputs"), [(1, 1), (3, 5), (4, 4), (5, 2), (6, 1), (8, 2)])
def test_any_table_has_gates(inputs, outputs):
    random = Random(inputs)
    values = [random.getrandbits(outputs) for _ in range(1 << inputs)]
    assert table_of(gates_for(Rom(tuple(values), outputs + 1), frozenset({0}))) == values


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("out.write([u32(key[usize(x & 3)]), y])", r"sample.py:5: this address depends on the key or the block"),
        ("for _ in when(reveal(x < k)):\n        out[0] = 1\n    out.write([x, y])", ":5: this condition depends"),
        (
            "out.write([u32(Table('big', u8, [i % 251 for i in range(512)])[x & 511]), y])",
            "8 bits of index, and big has 9",
        ),
        ("out.write([x * y * k * l * x * y * k, y])", "sample is too large for --cpu cuda: it takes over 5,000 gates"),
    ],
)
def test_what_has_no_gates_gets_one_message(write_spec, tmp_path, monkeypatch, body, cause):
    monkeypatch.setattr("kernloom.targets.cuda.netlist.MOST_GATES", 5000)
    with pytest.raises(KernloomError, match=cause) as caught:
        kernloom.generate(
            write_spec(CIPHER.format(body).replace("key.read", "key.copy().read")), tmp_path / "out", cpu="cuda"
        )
    assert "\n" not in str(caught.value) and not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("@export(out=Output(4), x=Input(4))\ndef f(out, x):\n    out.write(x.read(u32))", "sample has none"),
        (
            "@export(out=Output(2), x=Input(2), key=Key(4))\ndef f(out, x, key):\n    out.write(x.read(u16))",
            "f has a block of 2 and a key of 4",
        ),
        (
            "@export(out=Output('n', unit=4), x=Input('n', unit=4), n=Length(), key=Key(4))\ndef f(out, x, n, key):\n"
            "    for i in count(n):\n        out.write(x.read(u32) + u32(i))",
            "turns each block on its own",
        ),
    ],
)
def test_what_is_no_block_cipher_gets_one_message(write_spec, tmp_path, text, cause):
    with pytest.raises(KernloomError, match=cause):
        kernloom.generate(write_spec(text), tmp_path / "out", cpu="cuda")


def test_a_ctr_that_counts_otherwise_is_not_taken_for_the_kernels():
    assert cipher_in(load_spec(ROOT / "specs/gift/gift64.py")).ctr
    assert not cipher_in(load_spec(ROOT / "specs/gost/gost28147.py", {"sbox": "tc26-z"})).ctr
