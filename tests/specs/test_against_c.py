"""Where the C twin at its best flags is faster than the assembly of `fast`, the compiler has a bug.

KERNLOOM_GRID="all" runs every spec on every core in place of the usual few. Names of specs or cores narrow that.
"""

import os
from dataclasses import replace

import pytest

import kernloom
from kernloom.run.benchmark import Meter
from kernloom.run.harness import Harness
from kernloom.run.kernel import open_kernels
from kernloom.run.toolchain import find_toolchain
from kernloom.spec.cases import benchmark_case, benchmarks_of
from kernloom.targets import CORES
from support.tools import ROOT, sample

SPECS = {name: name for name in kernloom.catalogue().specs} | {p.stem: p for p in sorted(ROOT.glob("examples/*.py"))}
FLAGS = ["-O1", "-O2", "-Os", "-O2 -fno-schedule-insns", "-O3", "-O3 -funroll-loops"]
USUAL = [
    ("speck64_128", "cortex-m0plus"),
    ("siphash", "rv32i"),
    ("ascon-permutation", "cortex-m4"),
    ("bubble-sort", "rv32i"),
]


def grid():
    if not (names := set(os.environ.get("KERNLOOM_GRID", "").split())):
        return sample(USUAL, 0)
    assert names <= {"all", *SPECS, *CORES}
    specs, cores = ([name for name in every if name in names] or every for every in (SPECS, CORES))
    return [(spec, cpu) for spec in specs for cpu in cores]


def cycles_of(implementation, toolchain, flags, cases):
    level, *others = flags.split()
    own = replace(implementation, flags=[*implementation.flags, *others]).with_only(lambda e: not e.is_secondary)
    meter = Meter(Harness(own, own.build(toolchain, level)))
    return [meter.cycles(case) for case in cases]


@pytest.mark.slow
@pytest.mark.parametrize(("spec", "cpu"), grid())
def test_the_assembly_is_no_slower_than_its_c(spec, cpu, generated):
    # By default the C computes its S-boxes, which would make it too easy to beat.
    has_tables = any(s.name == "secret_indices" for s in kernloom.describe(SPECS[spec], cpu=cpu).settings)
    (kernel,) = open_kernels(
        generated(SPECS[spec], cpu, "fast", **{"secret_indices": "anywhere"} if has_tables else {})
    )
    (assembly, c), toolchain = kernel.implementations, find_toolchain(cpu=cpu)
    cases = [benchmark_case(benchmark) for benchmark in benchmarks_of(kernel.spec.primary())]
    ours = cycles_of(assembly, toolchain, "-O2", cases)
    levels = [flags for flags in FLAGS if toolchain.name == "gcc" or "schedule" not in flags]
    theirs = [[(cycles, flags) for cycles in cycles_of(c, toolchain, flags, cases)] for flags in levels]
    rows = [(case.title, own, *min(its)) for case, own, *its in zip(cases, ours, *theirs, strict=True)]
    print(spec, cpu, rows)
    assert [row for row in rows if row[1] > row[2]] == []
