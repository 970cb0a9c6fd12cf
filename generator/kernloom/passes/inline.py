"""Inlines routines: first those that the `inline` knob asks for, then those with a single call site."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable

from kernloom.ir.builder import Builder, Values
from kernloom.ir.nodes import Call, Function, Statement, calls_in, reachable
from kernloom.ir.rewrite import Rewriter
from kernloom.passes.options import Options

Wanted = Callable[[Function], bool]


class _Inliner(Rewriter):
    def __init__(self, wanted: Wanted) -> None:
        super().__init__()
        self.wanted = wanted
        self._steps = defaultdict[Builder, str](str)  # for each function, the step of the call that is being inlined

    def statement(self, old: Statement) -> None:
        self.b.origin = old.origin._replace(step=old.origin.step or self._steps[self.b])
        super().statement(old)

    def call(self, old: Call) -> Values:
        if old.callee.stand_in or not self.wanted(old.callee):
            return super().call(old)
        outer, self._steps[self.b] = self._steps[self.b], self.b.origin.step
        self.bind(old.callee.params, self.get_all(old.args))
        results = self.replay(old.callee.body)
        self._steps[self.b] = outer
        return results


def _sites(exports: list[Function]) -> Counter[Function]:
    return Counter(call.callee for function in reachable(exports) for call in calls_in(function))


def _inlined(program: list[Function], in_primary: Wanted, in_secondary: Wanted) -> list[Function]:
    """Inlines into the primary exports first. Secondary exports then call any routine that those have kept."""
    inliner = _Inliner(in_primary)
    kept = set(reachable(inliner.run([export for export in program if not export.is_secondary])))
    inliner.wanted = lambda callee: in_secondary(callee) and inliner.rewritten.get(callee) not in kept
    return inliner.run(program)


def inline(program: list[Function], options: Options) -> list[Function]:
    def is_asked_for(callee: Function) -> bool:
        is_outer = options.inline == "outer" and bool(calls_in(callee))
        return callee.may_inline and (is_outer or options.inline == "all")

    program = _inlined(program, is_asked_for, lambda callee: False)
    sites, primary = _sites(program), _sites([export for export in program if not export.is_secondary])
    return _inlined(
        program,
        lambda callee: (primary if callee.may_inline else sites)[callee] == 1,
        lambda callee: sites[callee] - primary[callee] == 1,
    )
