import json
from functools import reduce
from operator import xor

import pytest

import kernloom
from support.tools import ROOT, cli

SPEC = """
    UNROLL = knob("unroll", [1, 4], default=1, help="")
    T = Table("T", u32, [5, 7, 11, 13])
    @routine(may_inline=False)
    def twist(x):
        return x.ror(7) ^ 0x12345678
    @export(out=Output(4), x=Input(4))
    def f(out, x):
        v = Var(x.read(u32), "v")
        for i in count(4, unroll=UNROLL):
            with step("mix"):
                v.set(twist(v) + T[i])
        out.write(twist(v))
    """


def texts(spec, **options):
    return {stage.name: stage.text for stage in kernloom.show(spec, stages="all", **options).stages}


def test_each_stage_shows_its_own_work(write_spec):
    stages = texts(write_spec(SPEC), settings={"unroll": 4})
    assert next(iter(stages)) == "traced"
    assert list(stages)[-5:] == ["selected", "scheduled", "allocated", "assembly", "c"]
    assert "count(0, 4, unroll=4)" in stages["inlined"]
    assert "count(" not in stages["unrolled"]
    assert "ror #7" in stages["selected"] and "movt" in stages["selected"]
    assert "%" in stages["scheduled"] and "%" not in stages["allocated"]


@pytest.mark.parametrize("options", [{}, {"board": "stm32f407", "preset": "fast"}, {"cpu": "c"}])
def test_the_last_stages_are_what_generate_writes(options, write_spec, tmp_path):
    path = write_spec(SPEC)
    kernloom.generate(path, tmp_path / "out", verify=False, **options)
    stages = texts(path, function="f", **options)
    assert stages["c"] in (tmp_path / "out/sample_portable.c").read_text()
    if "cpu" in options:
        assert "lowered" in stages and "selected" not in stages
    else:
        assert stages["assembly"].partition("\n")[2] in (tmp_path / "out/sample_thumb2.S").read_text()


def test_one_function(write_spec):
    path = write_spec(SPEC)
    assert all("twist" in text and "mix" not in text for text in texts(path, function="sample_twist").values())
    with pytest.raises(kernloom.KernloomError, match="choose from twist, f"):
        kernloom.show(path, function="g")
    with pytest.raises(kernloom.KernloomError, match="unknown stage 'parsed'; choose from traced, "):
        kernloom.show(path, stages=["parsed"])


def test_the_command_is_short_by_default_and_has_json(write_spec):
    lines = cli("show", ROOT / "examples/chacha20.py", "--cpu", "c").stdout.splitlines()
    assert len(lines) < 70 and any("more lines" in line for line in lines)
    document = json.loads(cli("show", write_spec(SPEC + "print('noise')"), "--stage", "c", "--json").stdout)
    assert [stage["name"] for stage in document["stages"] if stage["text"]] == ["c"]


def table_of(sbox):
    def bit(output, x):
        return reduce(xor, (all(x >> sbox.inputs.index(name) & 1 for name in term) for term in output.terms), 0)

    return [sum(bit(output, x) << i for i, output in enumerate(sbox.outputs)) for x in range(1 << len(sbox.inputs))]


def test_the_normal_form_of_a_table_gives_the_table():
    sboxes = kernloom.anf("gost28147", settings={"sbox": "tc26-z"})
    assert [sbox.degree for sbox in sboxes] == [3] * 8
    assert table_of(sboxes[0]) == [12, 4, 6, 2, 10, 5, 11, 9, 14, 8, 13, 7, 0, 3, 15, 1]  # RFC 8891, Pi_0


def test_the_normal_form_of_a_bitsliced_step_gives_the_standards_table():
    (sbox,) = kernloom.anf("ascon-permutation")
    sbox.inputs.reverse()  # the standard's first word is the highest bit
    sbox.outputs.reverse()
    assert bytes(table_of(sbox)).hex() == "040b1f141a1509021b0508121d03061c1e13070e000d1118100c0119160a0f17"


def test_which_steps_count_and_what_their_outputs_are(write_spec):
    path = write_spec("""
        Table("odd", u8, [1, 2, 3])
        @export(out=Output(3), x=Input(2))
        def f(out, x):
            a, b = x[0:2]
            S = State("S", [u8(0), b])
            for _ in count(2):
                with step("starts from a constant"):
                    S[0] = ~S[0] & S[1]
            with step("reused"):
                p = a | b
                q = (p ^ 0xFF) & 0x0F
            with step("linear"):
                out[0] = p ^ q
            with step("adds"):
                out[1:3] = [a + b & a, S[0]]
        """)
    forms = {sbox.name: {output.name: output.terms for output in sbox.outputs} for sbox in kernloom.anf(path)}
    assert list(forms) == ["starts from a constant", "reused"]
    assert [len(term) for term in forms["starts from a constant"]["S0'"]] == [2, 1]
    assert list(forms["reused"]) == ["p", "q"]
    assert [len(term) for term in forms["reused"]["q"]] == [3, 2, 2, 1]
    assert kernloom.anf(path, sbox="linear")[0].outputs[0].terms == [["p"], ["q"]]
    with pytest.raises(kernloom.KernloomError, match="unknown S-box 'adds'"):
        kernloom.anf(path, sbox="adds")


def test_a_spec_with_no_sbox_says_what_one_is(tiny_spec):
    with pytest.raises(kernloom.KernloomError, match=r"tiny has no S-box: .*a Table"):
        kernloom.anf(tiny_spec)
