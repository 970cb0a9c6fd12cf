"""Loop rotation: moves a loop's test to its end, which saves a jump in each iteration but duplicates the test."""

from __future__ import annotations

from kernloom.ir.builder import Head, Values
from kernloom.ir.nodes import Function, Loop
from kernloom.ir.rewrite import Rewriter
from kernloom.passes.options import Options, WordMachine


class _Rotation(Rewriter):
    def loop(self, old: Loop) -> Values:
        initial = self.get_all(old.initial)

        def iteration(carried: Values) -> Head:
            self.loop_head(old, carried)  # the tail may use its values; what it does not use is pruned
            following = self.replay(old.tail)
            return *self.loop_head(old, following), lambda: following

        enters, exits = self.loop_head(old, initial)
        return self.b.branch(enters, lambda: self.b.loop(initial, iteration, self.names(old.carried)), lambda: exits)


def rotate_loops(program: list[Function], options: Options, machine: WordMachine) -> list[Function]:
    return _Rotation(machine.size_type).run(program) if options.goal == "speed" else program
