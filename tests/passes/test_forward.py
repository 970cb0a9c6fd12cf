import pytest

import kernloom
from kernloom.generation.variant import Request, resolve
from kernloom.ir.nodes import Node, walk_program
from kernloom.machine.compiler import lowered
from kernloom.spec.tracer import trace

HEAD = """
@export(out=Output(16, element=u32), data=Input(16, element=u32))
def f(out, data):
    own = scratch(64).view(u32)
"""


def spec_of(write_spec, *lines):
    return write_spec(HEAD + "".join(f"    {line}\n" for line in (*lines, "out[4:16] = [u32(0)] * 12")))


def loads_in(spec):
    request = Request((str(spec),), spec.parent)
    (variant,) = resolve(request)
    program = lowered(trace(variant.spec), request.backend.core, variant.options)
    return sum(isinstance(s, Node) and s.op == "load" for s in walk_program(program))


@pytest.mark.parametrize(
    ("lines", "loads"),
    [
        (["out[0:4] = [data[0] + data[0]] * 4"], 1),
        (["own[0] = data[0]", "out[0] = 1", "out[1:4] = [own[0]] * 3"], 1),
        (["own[0] = data[0]", "own.view(u8)[3] = u8(7)", "out[0:4] = [own[0]] * 4"], 2),
        (["own[0:4] = [data[0]] * 4", "own[data[1] & 3] = 5", "out[0:4] = [own[2]] * 4"], 3),
        (["own.view(u8)[0:4] = [u8(data[0])] * 4", "out[0:4] = [own[0]] * 4"], 2),
    ],
)
def test_a_load_goes_only_if_no_store_can_have_changed_its_word(lines, loads, write_spec, tmp_path):
    spec = spec_of(write_spec, *lines)
    assert loads_in(spec) == loads
    assert kernloom.generate(spec, tmp_path / "out", settings={"tables": "1k"} if "& 3" in str(lines) else {}).verified


def test_a_store_through_another_pointer_may_change_a_word(write_spec):
    assert loads_in(spec_of(write_spec, "out[0] = data[0] + 1", "out[1:4] = [data[0]] * 3")) == 2


def test_no_more_words_are_kept_than_the_registers_hold(write_spec):
    lines = ["for i in range(16): own[i] = data[i] + 1", "out[0:4] = [sum(own[0:16])] * 4"]
    assert 16 < loads_in(spec_of(write_spec, *lines)) < 32
