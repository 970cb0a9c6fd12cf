"""KERNLOOM_MUTANTS=500 runs that many in place of the sample."""

import os
from contextlib import suppress

import pytest

import kernloom
from kernloom.proof.claims import Claim, Objection
from kernloom.proof.lemmas import Lemmas
from kernloom.run.coverage import Coverage
from kernloom.symbolic.memory import Unsupported
from support.mutants import BEYOND_FIXED_CALLS, changes_a_result, harness_of, mutant, rare_fault
from support.tools import ROOT, thorough

pytestmark = pytest.mark.slow

MUTANTS = int(os.environ.get("KERNLOOM_MUTANTS", 8))
# The quicker a kernel is proved, the more often it comes.
KERNELS = ["ascon-aead128-m3-small", "ascon-aead128-m3-balanced", "network-sort-16-m4"] * 3
KERNELS += ["magma-m3-balanced", "bubble-sort-m3-fast", "ascon-aead128-m3-small", "network-sort-16-m4"]


@pytest.mark.parametrize("seed", [thorough(n) if n == 6 else n for n in range(1, MUTANTS + 1)])  # 6 takes longest
def test_no_mutation_that_changes_a_result_is_proved(seed, tmp_path, record_property):
    mutant(KERNELS[seed % len(KERNELS)], folder := tmp_path / "kernel", seed)
    is_wrong, report = changes_a_result(folder), kernloom.prove(folder, bounded=True)
    record_property("outcome", f"{'wrong' if is_wrong else 'seems right'}: {report.verdict}")
    assert not (is_wrong and report.ok)


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(MUTANTS // 40 + 2))
def test_a_fault_on_one_value_in_2_to_the_32_is_refuted(seed, tmp_path, record_property):
    kernel = ["ascon-aead128-m3-balanced", "magma-m3-balanced", "ascon-aead128-m3-small"][seed % 3]
    line = mutant(kernel, folder := tmp_path / "kernel", seed, rare_fault)
    (proof,) = kernloom.prove(folder).proofs
    record_property("outcome", f"rare: {proof.verdict}, {'with' if proof.inputs else 'without'} an input")
    assert proof.verdict == "refuted" and abs(proof.instruction.line - line) <= 12


@pytest.mark.thorough
@pytest.mark.parametrize("seed", range(MUTANTS // 125 + 1))
@pytest.mark.parametrize("kind", BEYOND_FIXED_CALLS)
def test_a_fault_that_fixed_calls_miss_is_not_proved(kind, seed, tmp_path, record_property):
    mutant("magma-m3-balanced", folder := tmp_path / "kernel", seed, BEYOND_FIXED_CALLS[kind])
    (proof,) = kernloom.prove(folder, functions=["ctr"]).proofs
    record_property("outcome", f"{kind}: {proof.verdict}")
    assert proof.verdict != "proved" and "magma_ctr" in proof.reason


@pytest.mark.parametrize("seed", range(MUTANTS // 50 + 2))
def test_the_symbolic_run_objects_without_the_plain_runs_before_it(seed, tmp_path):
    kernel = KERNELS[seed % 3]
    mutant(kernel, folder := tmp_path / "kernel", 1000 + seed)
    (coverage := Coverage(harness_of(ROOT / "generated" / kernel))).explore()
    harness, lemmas = harness_of(folder), Lemmas()
    with suppress(Objection, Unsupported):
        for trial in coverage.chosen():
            Claim(harness, trial.case, trial.placement, lemmas).prove()
        for trial in coverage.chosen():
            assert harness.is_clean_on(trial.case, trial.placement)
