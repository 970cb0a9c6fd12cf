"""GHASH alone, against the standard's definition on big integers."""

from random import Random

import pytest

import kernloom
from support.kernels import Built, cycles_of_one_call
from support.tools import thorough

pytestmark = pytest.mark.usefixtures("general_rules")

SPEC = """
    from specs.aes import ghash

    KEY = Context("key", ghash.KEY_BYTES)

    @export(ctx=Creates(KEY), h=Key(16))
    def init(ctx, h):
        ghash.prepare(ctx, h.read(u32, "big", count=4))

    @export(ctx=Reads(KEY), out=Output(16), start=Input(16), data=Input("blocks", unit=16), blocks=Length(longest=3))
    def digest(ctx, out, start, data, blocks):
        y = scratch(16).view(u32)
        y[0:4] = start.read(u32, "big", count=4)
        ghash.absorb(ctx, y, data, blocks)
        out.write(y[0:4], "big")
    """
FORMS = ["table4", "table8", "multiply", "shift"]
CPUS = ["cortex-m4", "cortex-m0plus", "rv32i"]
MOST_CYCLES_A_BYTE = {"table4": 36, "table8": 17, "multiply": 40, "shift": 200}  # on the M4
ONES = b"\xff" * 16


def model(h, start, data):
    """SP 800-38D, algorithms 1 and 2."""
    y = int.from_bytes(start)
    for at in range(0, len(data), 16):
        x, v, y = y ^ int.from_bytes(data[at : at + 16]), int.from_bytes(h), 0
        for i in range(128):
            y ^= v * (x >> 127 - i & 1)
            v = v >> 1 ^ (0xE1 << 120) * (v & 1)
    return y.to_bytes(16)


def test_the_model_gives_the_hash_of_the_second_case_of_the_gcm_paper():
    h, data = "66e94bd4ef8a2c3b884cfa59ca342b2e", "0388dace60b6a392f328c2b971b2fe78" + f"{128:032x}"
    assert model(bytes.fromhex(h), bytes(16), bytes.fromhex(data)).hex() == "f38cbb1ad69223dcc3457ae5b6b0f885"


@pytest.mark.slow
@pytest.mark.parametrize("cpu", [*CPUS, *map(thorough, ["cortex-m3", "cortex-m7", "cortex-m33", "rv32i-zbkb"])])
@pytest.mark.parametrize("form", FORMS)
def test_each_form_equals_the_definition(form, cpu, write_spec, tmp_path):
    built, random = Built(write_spec(SPEC), tmp_path / "out", cpu=cpu, ghash=form), Random(0)
    trials = [(random.randbytes(16), random.randbytes(16), random.randbytes(16 * blocks)) for blocks in (0, 1, 3)]
    for h, start, data in [*trials, (ONES, bytes(16), ONES * 2)]:
        built.expect("digest", {"out": model(h, start, data)}, h=h, start=start, data=data)
    if cpu == "cortex-m4":
        one, two = (cycles_of_one_call(tmp_path / "out", "digest", blocks=blocks) for blocks in (1, 2))
        assert two - one <= 16 * MOST_CYCLES_A_BYTE[form]


@pytest.mark.thorough
@pytest.mark.parametrize(("form", "cpu"), [("multiply", "cortex-m3"), ("table4", "cortex-m4")])
def test_it_is_proved(form, cpu, write_spec, tmp_path):
    kernloom.generate(write_spec(SPEC), tmp_path / "out", cpu=cpu, settings={"ghash": form}, verify=False)
    assert kernloom.prove(tmp_path / "out").verdict == "proved"
