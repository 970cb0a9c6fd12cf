"""The Cortex-M3 and M4, with their timing at zero wait states (docs/performance.md has the rules)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from kernloom.machine.target import Pipeline, Timed


@dataclass(frozen=True)
class Core:
    name: str
    pipeline: Pipeline
    features: frozenset[str]
    architectures: tuple[str, ...]  # a compiler defines one of these macros where the code can run


def _three_stages(slow: Mapping[str, int]) -> Pipeline:
    def cycles(before: Timed | None, this: Timed) -> int:
        if this.kind == "it":
            return 0 if before and before.kind == "alu" and before.size == 2 else 1
        if this.kind in ("alu", "branch", "call", "return"):
            return slow.get(this.mnemonic, 1)
        waits = before is not None and not before.results.isdisjoint(this.address)
        stall = int(waits and before is not None and before.kind == "alu")
        if this.kind == "multiple":
            return 1 + this.words + stall
        if before and before.kind == "load" and not waits:
            return 1
        return stall + (2 if this.kind == "load" or len(this.address) > 1 else 1)

    return Pipeline(cycles, taken_branch=2)


_DIVISION = {"udiv": 12, "sdiv": 12}
_M3_MULTIPLIES = {"mla": 2, "mls": 2, "umull": 5, "smull": 5, "umlal": 7, "smlal": 7}
_MAIN_PROFILES = ("__ARM_ARCH_7M__", "__ARM_ARCH_7EM__", "__ARM_ARCH_8M_MAIN__")

CORES = {
    core.name: core
    for core in (
        Core("cortex-m3", _three_stages(_DIVISION | _M3_MULTIPLIES), frozenset(), _MAIN_PROFILES),
        Core("cortex-m4", _three_stages(_DIVISION), frozenset({"dsp"}), _MAIN_PROFILES[1:]),
    )
}
