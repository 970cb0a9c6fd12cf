"""Replaces calls by the routines' bodies."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from kernloom.ir.builder import Values
from kernloom.ir.nodes import Call, Function, Statement, calls_in, reachable
from kernloom.ir.rewrite import Rewriter
from kernloom.passes.options import Options


class _Inliner(Rewriter):
    def __init__(self, wanted: Callable[[Function], bool]) -> None:
        super().__init__()
        self._wanted = wanted
        self._step_of_call = ""

    def rewrite_function(self, old: Function) -> Function:
        outer, self._step_of_call = self._step_of_call, ""
        new = super().rewrite_function(old)
        self._step_of_call = outer
        return new

    def statement(self, old: Statement) -> None:
        self.b.origin = old.origin._replace(step=old.origin.step or self._step_of_call)
        super().statement(old)

    def call(self, old: Call) -> Values:
        if old.callee.stand_in or not self._wanted(old.callee):
            return super().call(old)
        outer, self._step_of_call = self._step_of_call, self.b.origin.step
        self.bind(old.callee.params, self.get_all(old.args))
        results = self.replay(old.callee.body)
        self._step_of_call = outer
        return results


def inline(program: list[Function], options: Options) -> list[Function]:
    def is_asked_for(callee: Function) -> bool:
        is_outer = options.inline == "outer" and bool(calls_in(callee))
        return callee.may_inline and (is_outer or options.inline == "all")

    program = _Inliner(is_asked_for).run(program)
    sites = Counter(call.callee for function in reachable(program) for call in calls_in(function))
    return _Inliner(lambda callee: sites[callee] == 1).run(program)
