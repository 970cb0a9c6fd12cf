"""Saves the work that a loop repeats on factors which do not change in it, such as a key or a filter's taps."""

from __future__ import annotations

from dataclasses import replace
from itertools import combinations, product

from kernloom.base.graphs import closure
from kernloom.ir.aliases import Aliases, accesses_in
from kernloom.ir.builder import Values
from kernloom.ir.nodes import Block, Count, Function, Node, Statement, values_of, walk, walk_program
from kernloom.ir.rewrite import Rewriter
from kernloom.passes.options import Options, WordMachine
from kernloom.passes.products import factors_of, has_products

_ACCUMULATOR_BITS = 128  # that the jammed iterations may take together
_LARGEST_JAM = 400  # statements of one iteration, once its loops are unrolled
_MOST_HOISTED = 32  # values, each of which may take a word of the stack


def _varying(loop: Count, inner: Count) -> set[Node]:
    """Returns the values that may differ between iterations of the outer loop, at one index of the inner one."""
    varying = {loop.index, *loop.carried, *inner.carried}
    for statement in walk(loop.body):
        if isinstance(statement, Node) and not varying.isdisjoint(statement.args):
            varying.add(statement)
    return varying


def _size(statement: Statement) -> int:
    return statement.unroll * sum(map(_size, statement.body.statements)) if isinstance(statement, Count) else 1


def _lanes(loop: Count, aliases: Aliases) -> int:
    """Returns how many iterations to jam into the one loop inside this one, so that they share its loads."""
    match [statement for statement in loop.body.statements if not isinstance(statement, Node)]:
        case [Count(carried=[_, *_]) as inner] if all(isinstance(s, Node) for s in inner.body.statements):
            varying = _varying(loop, inner)
        case _:
            return 1
    loads, stores = accesses_in(loop, "load"), accesses_in(loop, "store")
    if accesses_in(inner, "store") or not varying.isdisjoint((inner.start, inner.stop)) or _size(loop) > _LARGEST_JAM:
        return 1
    if any(aliases.may_overlap(*pair) for pair in (*product(loads, stores), *combinations(stores, 2))):
        return 1
    factors = [x.args[0] if x.op == "convert" else x for s in inner.body.statements for x in factors_of(s)]
    if not any(factor.op == "load" and factor not in varying for factor in factors):
        return 1
    sums = sum(max(value.type.bits, 32) for value in inner.carried if value.type.kind == "word")
    return next((lanes for lanes in (4, 2) if lanes * sums <= _ACCUMULATOR_BITS), 1)


def _loops(program: list[Function]) -> list[Count]:
    return [statement for statement in walk_program(program) if isinstance(statement, Count)]


class _Jamming(Rewriter):
    def run(self, exports: list[Function]) -> list[Function]:
        aliases, loops = Aliases(exports), (loop for loop in _loops(exports) if loop.unroll == loop.interleave == 1)
        self._lanes = {loop: lanes for loop in loops if (lanes := _lanes(loop, aliases)) > 1}
        return super().run(exports) if self._lanes else exports

    def count(self, old: Count) -> Values:
        return super().count(replace(old, interleave=self._lanes.get(old, old.interleave)))


def mark_loops_to_jam(program: list[Function], options: Options, machine: WordMachine) -> list[Function]:
    """Unroll-and-jam: finds the loops that gain from `interleave=`, and whose iterations are independent."""
    is_wanted = options.goal == "speed" and machine.is_processor and "mul" not in machine.lacks
    return _Jamming().run(program) if is_wanted and has_products(program) else program


class _Hoisting(Rewriter):
    def __init__(self, program: list[Function], machine: WordMachine) -> None:
        super().__init__(machine.size_type)
        self._aliases = Aliases(program)
        self._done: set[Statement] = set()

    def _is_tied_to(self, stores: list[Node], node: Node) -> bool:
        return node.op == "store" or (node.op == "load" and any(self._aliases.may_overlap(node, s) for s in stores))

    def _worth_hoisting(self, loop: Count) -> list[Node]:
        """Returns the invariant factors that take more than a load, after all that they are computed from."""
        stores, inside = accesses_in(loop, "store"), set(values_of(loop))
        invariant: dict[Node, tuple[Node, ...]] = {}
        for s in loop.body.statements:
            if isinstance(s, Node) and inside.isdisjoint(s.args) and not self._is_tied_to(stores, s):
                invariant[s] = s.args
            else:
                inside.update(values_of(s))
        factors = (x for statement in loop.body.statements if statement not in invariant for x in factors_of(statement))
        wanted = [factor for factor in dict.fromkeys(factors) if factor in invariant and factor.op != "load"]
        needed = closure(wanted, invariant) if len(wanted) <= _MOST_HOISTED else ()
        return [node for node in invariant if node in needed]

    def run(self, exports: list[Function]) -> list[Function]:
        return super().run(exports) if any(map(self._worth_hoisting, _loops(exports))) else exports

    def statement(self, old: Statement) -> None:
        if old not in self._done:
            super().statement(old)

    def count(self, old: Count) -> Values:
        if not (hoisted := self._worth_hoisting(old)):
            return super().count(old)

        def loop() -> Values:
            self.replay(Block(list(hoisted)))
            self._done.update(hoisted)
            self.b.origin = old.origin
            return Rewriter.count(self, replace(old, may_be_empty=False))

        if not old.may_be_empty:
            return loop()
        runs = self.b.op("ltu", self.one(old.start), self.one(old.stop))  # if not, a load could be out of bounds
        return self.b.branch(runs, loop, lambda: self.get_all(old.initial))


def hoist_factors(program: list[Function], options: Options, machine: WordMachine) -> list[Function]:
    """Loop-invariant code motion, for factors only: any other value is as cheap to compute again as to reload."""
    return _Hoisting(program, machine).run(program) if options.goal == "speed" and has_products(program) else program
