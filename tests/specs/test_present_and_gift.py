from random import Random

import pytest

import kernloom
from kernloom.check.vectors.reading import read_files
from kernloom.check.vectors.selection import select, spec_agrees
from kernloom.spec.loader import find_spec, load_spec
from kernloom.spec.reference import run_reference
from support.kernels import Built
from support.lightweight_models import MODELS, ctr, ecb
from support.tools import sample, vector_file

BUILDS = [
    ("present128", "cortex-m3", "small"),
    ("gift128", "rv32i", "small"),
    ("present80", "cortex-m0plus", "balanced"),
    ("gift64", "cortex-m3", "fast"),
]


@pytest.mark.parametrize("name", MODELS)
def test_the_model_has_the_known_answers_and_the_spec_agrees_with_it(name):
    spec, random = load_spec(find_spec(name), purpose="reference"), Random(name)
    assert len(spec.known_answers) >= 3
    for known in spec.known_answers:
        assert ecb(name, known.inputs["key"], known.inputs["in_"]) == known.outputs["out"]
    key, block = (random.randbytes(size) for size in MODELS[name][1:])
    case = run_reference(spec.exports["ecb_encrypt"], {"key": key, "in_": block, "blocks": 1})
    assert case.outputs["out"] == ecb(name, key, block)


@pytest.mark.slow
@pytest.mark.parametrize(("spec", "cpu", "preset"), sample(BUILDS, 0))
def test_a_microcontroller_agrees_with_the_model(spec, cpu, preset, generated):
    kernel, random, (_, key_size, size) = Built(generated(spec, cpu, preset)), Random(spec), MODELS[spec]
    key, text = random.randbytes(key_size), random.randbytes(3 * size)
    kernel.expect("ecb_encrypt", {"out": ecb(spec, key, text)}, key=key, in_=text)
    for iv in (random.randbytes(size), b"\xff" * size):
        kernel.expect("ctr", {"out": ctr(spec, key, iv, text[:-3])}, key=key, iv=iv, in_=text[:-3])


@pytest.mark.slow
@pytest.mark.thorough
@pytest.mark.parametrize(("spec", "cpu", "preset"), [BUILDS[0], *BUILDS[2:]])  # the second takes twice as long
def test_it_is_proved(spec, cpu, preset, generated):
    assert kernloom.prove(generated(spec, cpu, preset)).ok


@pytest.mark.parametrize("name", ["gift64", "gift128"])
def test_the_designers_traces_are_read_and_right(name):
    files = read_files(vector_file(f"{name}/{name.upper()}_test_vector_{n}.txt") for n in (1, 2, 3))
    selection = select(load_spec(find_spec(name), purpose="reference"), [r for file in files for r in file.records])
    assert len(selection.cases) == 3 and all(map(spec_agrees, selection.cases.values()))
