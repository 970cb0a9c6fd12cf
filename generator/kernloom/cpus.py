"""The values of --cpu."""

from __future__ import annotations

from kernloom.errors import unknown
from kernloom.settings import DEFAULT_CPU
from kernloom.targets.thumb2.cores import CORES, Core

CPUS = (*CORES, "c")


def core_of(cpu: str) -> Core | None:
    """None stands for portable C alone."""
    if cpu not in CPUS:
        raise unknown("CPU", cpu, CPUS)
    return CORES.get(cpu)


def core_to_run(cpu: str) -> Core:
    """Portable C is checked and timed on the default core, which needs no host compiler."""
    return core_of(cpu) or CORES[DEFAULT_CPU]
