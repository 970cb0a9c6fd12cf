"""Moves a loop's test to its end, which saves a jump in every turn for a second copy of the test."""

from __future__ import annotations

from kernloom.ir.builder import Values
from kernloom.ir.nodes import Function, Loop, Node
from kernloom.ir.rewrite import Rewriter
from kernloom.passes.options import Options, WordMachine


class _Rotation(Rewriter):
    def loop(self, old: Loop) -> Values:
        initial = self.get_all(old.initial)
        following: Values = []

        def turn(carried: Values) -> tuple[Node, Values]:
            self.loop_head(old, carried)  # the tail may use its values; what it does not use is pruned
            following[:] = self.replay(old.tail)
            return self.loop_head(old, following)

        def rotated() -> Values:
            return self.b.loop(initial, turn, lambda: following, self.names(old.carried))

        enters, exits = self.loop_head(old, initial)
        return self.b.branch(enters, rotated, lambda: exits)


def rotate_loops(program: list[Function], options: Options, machine: WordMachine) -> list[Function]:
    return _Rotation(machine.size_type).run(program) if options.goal == "speed" else program
