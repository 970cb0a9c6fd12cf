"""Keeps a deferred rotation pending around an enclosing loop.

A loop whose rotations are deferred rotates its words on entry, and back on exit. If an outer loop only XORs data into
them in between, it can carry the rotated words and rotate the data instead, which the shifter does for free.
"""

from __future__ import annotations

from collections import defaultdict

from kernloom.ir.builder import Head, Values
from kernloom.ir.nodes import Block, Branch, Count, Function, Loop, Node, blocks_of, operands_of, walk, walk_program
from kernloom.ir.rewrite import Rewriter
from kernloom.ir.simplify import amount_of
from kernloom.passes.options import WordMachine
from kernloom.passes.prune import prune

Arms = dict[Node, tuple[Node, Node]]  # what each arm of a branch yields for a result


def _free_to_rotate(value: Node, amount: int, arms: Arms) -> list[Node]:
    """Returns `value` and the sources that must be rotated with it, or nothing if that would take an instruction."""
    opposite = -amount % value.type.bits
    if value in arms:
        then, otherwise = (_free_to_rotate(source, amount, arms) for source in arms[value])
        return [value, *then, *otherwise] if then and otherwise else []
    if value.op == "xor":
        shifted = [arg for arg in value.args if amount_of(arg) is not None]
        return [value] if [amount_of(arg, "ror") for arg in shifted] == [opposite] else []
    return [value] if amount_of(value, "ror") == opposite else []


class _Outward(Rewriter):
    def __init__(self, program: list[Function], machine: WordMachine) -> None:
        super().__init__(machine.size_type)
        self.amounts: dict[Node, int] = {}  # by how much each of these carried words is to be kept rotated
        self._wanted: dict[Node, int] = {}  # the values that are computed in rotated form as well
        self._rotated: dict[Node, Node] = {}
        for statement in walk_program(program):
            if isinstance(statement, Loop | Count) and any(isinstance(s, Count) for s in _body(statement).statements):
                self._plan(statement)

    def _plan(self, loop: Loop | Count) -> None:
        """Finds the words that every reader rotates alike, and whose next value has that rotation for free."""
        readings, arms = defaultdict[Node, set[int | None]](set), Arms()
        for statement in (statement for block in blocks_of(loop) for statement in walk(block)):
            for operand in operands_of(statement):
                readings[operand].add(amount_of(statement, "ror") if isinstance(statement, Node) else None)
            if isinstance(statement, Branch):
                pairs = zip(statement.then.yields, statement.otherwise.yields, strict=True)
                arms.update(zip(statement.results, pairs, strict=True))
        for value, following in zip(loop.carried, _body(loop).yields, strict=True):
            amount = readings[value].pop() if len(readings[value]) == 1 else None
            if amount and (free := _free_to_rotate(following, amount, arms)):
                self.amounts[value] = amount
                self._wanted.update(dict.fromkeys(free, amount))

    def _turned(self, values: Values, olds: Values, sign: int = 1) -> Values:
        """Rotates each value as the carried word in `olds` is kept, or back if `sign` is -1."""
        pairs = zip(values, (self.amounts.get(old, 0) for old in olds), strict=True)
        return [self.b.op("ror", value, sign * by % value.type.bits) if by else value for value, by in pairs]

    def _twin(self, old: Node, amount: int) -> Node:
        """Returns a value rotated. Unless it was computed in that form too, the simplifier cancels a rotation."""
        if old in self._rotated and self._wanted[old] == amount:
            return self._rotated[old]
        return self.b.op("ror", self.one(old), amount) if amount else self.one(old)

    def node(self, old: Node) -> Values:
        if old in self._wanted and old.op == "xor":
            self._rotated[old] = self.b.op("xor", *(self._twin(arg, self._wanted[old]) for arg in old.args))
        return super().node(old)

    def branch(self, old: Branch) -> Values:
        places = {result: at for at, result in enumerate(old.results) if result in self._wanted}

        def arm(block: Block) -> Values:
            return self.replay(block) + [self._twin(block.yields[at], self._wanted[r]) for r, at in places.items()]

        condition, count = self.one(old.condition), len(old.results)
        results = self.b.branch(condition, lambda: arm(old.then), lambda: arm(old.otherwise), old.is_likely)
        self._rotated.update(zip(places, results[count:], strict=True))
        return results[:count]

    def _next(self, old: Loop | Count) -> Values:
        self.replay(body := _body(old))
        return [self._twin(y, self.amounts.get(value, 0)) for y, value in zip(body.yields, old.carried, strict=True)]

    def count(self, old: Count) -> Values:
        def iteration(index: Node, carried: Values) -> Values:
            self.bind([old.index, *old.carried], [index, *self._turned(carried, old.carried, -1)])
            return self._next(old)

        initial = self._turned(self.get_all(old.initial), old.carried)
        results = self.new_count(old, self.one(old.start), self.one(old.stop), initial, iteration)
        return self._turned(results, old.carried, -1)

    def loop(self, old: Loop) -> Values:
        def head(carried: Values) -> Head:
            condition, exits = self.loop_head(old, self._turned(carried, old.carried, -1))
            return condition, self._turned(exits, old.head.yields), lambda: self._next(old)

        initial = self._turned(self.get_all(old.initial), old.carried)
        return self._turned(self.b.loop(initial, head, self.names(old.carried)), old.head.yields, -1)


def _body(loop: Loop | Count) -> Block:
    return loop.tail if isinstance(loop, Loop) else loop.body


def defer_outward(program: list[Function], machine: WordMachine) -> list[Function]:
    """Run this on a pruned program, after `defer_rotations`."""
    if not machine.has_shifter:
        return program
    outward = _Outward(program, machine)
    return prune(outward.run(program)) if outward.amounts else program
