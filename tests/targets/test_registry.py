"""The registry, and what every back end offers through it."""

import sys
from importlib import import_module
from pathlib import Path

import pytest

import kernloom
from kernloom import targets
from kernloom.targets import CPUS, backend_of, with_relatives
from support.tools import ROOT, run

SPEC = ROOT / "tests/support/toy_cipher.py"
LOADED_TARGETS = """
import sys
from kernloom.cli import kernloom_command
kernloom_command(sys.argv[1:], standalone_mode=False)
print("targets:", *sorted({name.split(".")[2] for name in sys.modules if name.startswith("kernloom.targets.")}))
"""


def test_it_lists_exactly_the_back_ends_of_the_folders():
    folders = [path.parent.name for path in Path(targets.__file__).parent.glob("*/backend.py")]
    backends = [each for folder in folders for each in import_module(f"kernloom.targets.{folder}.backend").BACKENDS]
    assert {backend.cpu: backend for backend in backends} == {cpu: backend_of(cpu) for cpu in CPUS}
    assert all(set(with_relatives(cpu)) <= set(CPUS) for cpu in CPUS)


@pytest.mark.parametrize(
    ("arguments", "loaded"), [(["generate", "--help"], []), (["list", SPEC, "--cpu", "rv32i"], ["riscv"])]
)
def test_a_command_loads_only_the_target_that_it_uses(arguments, loaded):
    assert run(sys.executable, "-c", LOADED_TARGETS, *arguments).rpartition("targets:")[2].split() == loaded


def test_a_targets_own_knob_counts_only_there(tmp_path):
    (spec := tmp_path / "toy.py").write_text(SPEC.read_text())
    spec.with_suffix(".presets.toml").write_text('format = 1\n[fast]\nr9 = "reserved"\n')

    def values_of_r9(cpu):
        return [
            setting.presets["fast"] for setting in kernloom.describe(spec, cpu=cpu).settings if setting.name == "r9"
        ]

    assert values_of_r9("cortex-m0plus") == ["reserved"] and values_of_r9("rv32i") == []
    with pytest.raises(kernloom.KernloomError, match="--cpu rv32i has no r9=reserved; these have it: cortex-m0plus"):
        kernloom.generate(spec, tmp_path / "out", cpu="rv32i", settings={"r9": "reserved"})
