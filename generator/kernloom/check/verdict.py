"""The constant-time verdict of a built implementation."""

from __future__ import annotations

from dataclasses import dataclass

from kernloom.check.calls import ALIGNED
from kernloom.check.coverage import Coverage, conditional_in, gaps_in
from kernloom.check.decode import Place
from kernloom.check.harness import Failure, Harness
from kernloom.check.leaks import find_leaks
from kernloom.check.plan import Plan
from kernloom.passes.timing import VERDICTS, Timing
from kernloom.proof.dead_edges import is_dead
from kernloom.spec.cases import forged
from kernloom.symbolic.memory import Unsupported

_MOST_SHOWN = 3


@dataclass
class Finding(Place):
    kind: str  # the verdict that it leads to
    reason: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: `{self.text}`: {self.reason}"


@dataclass
class Verdict:
    spec: str
    implementation: str
    verdict: str | None  # None if the code could not be followed
    note: str
    findings: list[Finding]

    @property
    def timing(self) -> Timing:
        return Timing.BRANCHES if self.verdict is None else Timing(VERDICTS.index(self.verdict))

    def failure(self, objection: str) -> Failure:
        worst = [finding for finding in self.findings if finding.kind == self.verdict]
        lines = [f"{self.spec} ({self.implementation}): its timing verdict is {self.verdict or 'unknown'}, {objection}"]
        lines += [f"  {text}" for text in list(map(str, worst[:_MOST_SHOWN])) or [self.note]]
        return Failure("\n".join(lines + [f"  and {len(worst) - _MOST_SHOWN} more"] * (len(worst) > _MOST_SHOWN)))


def verdict_of(harness: Harness, plan: Plan, is_thorough: bool) -> Verdict:
    """A thorough one takes every branch. The other takes one typical call of each function."""
    own, code = harness.implementation, harness.plain.disassembly
    public = own.spec.public_inputs
    notes = [f"the spec declares {' and '.join(public)} public"] * bool(public)
    cases = harness.offered(plan.typical)
    calls = [(case, ALIGNED) for case in (*cases, *(forged(case, 0) for case in cases if case.export.tag))]
    if is_thorough:
        (coverage := Coverage(harness)).explore()
        calls = [(trial.case, trial.placement) for trial in coverage.chosen()]
        covered = coverage.covered
        # What an IT block skipped has had its condition followed, and plain arithmetic leaks nothing by itself.
        plain = {
            x
            for x in conditional_in(covered, code)
            if code[x].timed.kind == "alu" and code[x].timed.mnemonic not in own.core.variable_time
        }
        unreached = [x for x in gaps_in(covered, code, lambda edge: is_dead(edge, covered, code))[0] if x not in plain]
        notes += [f"no call reached {code.describe(unreached[0])}"] if unreached else []
    try:
        leaks = find_leaks(harness, calls)
    except Unsupported as error:
        return Verdict(own.spec.name, own.name, None, str(error), [])
    findings = [
        Finding(**vars(code.place(at)), kind=leak.timing.verdict, reason=leak.what) for at, leak in leaks.items()
    ]
    worst = max((leak.timing for leak in leaks.values()), default=Timing.FIXED)
    return Verdict(own.spec.name, own.name, worst.verdict, "; ".join(notes), findings)
