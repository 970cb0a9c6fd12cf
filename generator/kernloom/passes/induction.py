"""Turns each counted loop into a plain one that steps its addresses, instead of computing them anew."""

from __future__ import annotations

from typing import NamedTuple

from kernloom.ir.builder import Values
from kernloom.ir.nodes import Count, Function, Node, operands_of, values_of, walk
from kernloom.ir.ops import signed
from kernloom.ir.rewrite import Rewriter
from kernloom.passes.options import WordMachine


class Progression(NamedTuple):
    """`scale * index`, plus multiples of values that the loop does not change."""

    scale: int
    terms: tuple[tuple[Node, int], ...] = ()

    @property
    def is_address(self) -> bool:
        return any(node.type.is_pointer for node, _ in self.terms)


class Linear(NamedTuple):
    progression: Progression
    offset: int = 0

    def times(self, factor: int) -> Linear:
        scale, terms = self.progression
        return Linear(Progression(scale * factor, tuple((n, k * factor) for n, k in terms)), self.offset * factor)

    def plus(self, other: Linear) -> Linear:
        terms = dict(self.progression.terms)
        for node, factor in other.progression.terms:
            terms[node] = terms.get(node, 0) + factor
        progression = Progression(self.progression.scale + other.progression.scale, tuple(terms.items()))
        return Linear(progression, self.offset + other.offset)


def _linear_values(loop: Count) -> dict[Node, Linear]:
    """The values that grow evenly with the index, and that something other than such a value uses."""
    statements = list(walk(loop.body))
    inside = {value for statement in statements for value in values_of(statement)} | set(loop.carried)
    known = {loop.index: Linear(Progression(1))}

    def linear(node: Node) -> Linear | None:
        if node.constant is not None:
            return Linear(Progression(0), signed(node.constant, node.type.bits))
        return known.get(node) or (None if node in inside else Linear(Progression(0, ((node, 1),))))

    for node in statements:
        if isinstance(node, Node) and node.op in ("add", "sub", "shl", "mul"):
            x, y = map(linear, node.args)
            if x and y and node.op in ("add", "sub"):
                known[node] = x.plus(y.times(1 if node.op == "add" else -1))
            elif x and y and y.progression == Progression(0):
                known[node] = x.times(y.offset if node.op == "mul" else 1 << y.offset)
    used = [operand for statement in statements if statement not in known for operand in operands_of(statement)]
    return {n: known[n] for n in (*used, *loop.body.yields) if n in known and known[n].progression.scale}


class _Induction(Rewriter):
    def __init__(self, machine: WordMachine) -> None:
        super().__init__(machine.size_type)
        self._stepped: dict[Node, tuple[Node, int]] = {}

    def node(self, old: Node) -> Values:
        return [self.b.op("add", *self._stepped[old])] if old in self._stepped else super().node(old)

    def _at(self, value: Linear, index: Node) -> Node:
        b, (scale, terms) = self.b, value.progression
        total = b.const(self.size_type, 0)
        for node, factor in [*((self.one(node), factor) for node, factor in terms), (index, scale)]:
            if node.type.is_pointer:
                total = b.op("add", node, total)
            elif factor < 0 and factor.bit_count() == 1:
                total = b.op("sub", total, b.op("mul", node, -factor))
            else:
                total = b.op("add", total, b.op("mul", node, factor))
        return b.op("add", total, value.offset)

    def count(self, old: Count) -> Values:
        b, start, stop, initial = self.b, self.one(old.start), self.one(old.stop), self.get_all(old.initial)
        values = _linear_values(old)
        variables: dict[Progression, Linear] = {}  # one for all the values that differ by a constant
        for value in values.values():
            variables.setdefault(value.progression, value)
        # Any variable that cannot wrap around can end the loop. Without one, count down to zero.
        fitting = [v for p, v in variables.items() if p.is_address or p.scale % 2]
        countdown = Linear(Progression(-1, ((old.stop, 1),)))
        decider = min(fitting, key=lambda value: len(value.progression.terms), default=countdown)
        variables.setdefault(decider.progression, decider)
        following: Values = []

        def turn(carried: Values, end: Node) -> tuple[Node, Values]:
            current = dict(zip(variables, carried[len(initial) :], strict=True))
            for node, (progression, offset) in values.items():
                self._stepped[node] = current[progression], offset - variables[progression].offset
            # Where nothing uses the index itself, what is computed from this stand-in gets pruned.
            index = b.op("add", *self._stepped[old.index]) if old.index in values else start
            results = self.iteration(old, index, carried[: len(initial)])
            b.origin = old.origin
            stepped = {p: b.again(b.op("add", value, p.scale * old.step)) for p, value in current.items()}
            following[:] = [*results, *stepped.values()]
            return b.op("ne", stepped[decider.progression], end), results

        def loop() -> Values:
            firsts, end = [self._at(value, start) for value in variables.values()], self._at(decider, stop)
            names = self.names(old.carried) + ["" for _ in firsts]
            return b.loop([*initial, *firsts], lambda carried: turn(carried, end), lambda: following, names)

        return b.branch(b.op("ltu", start, stop), loop, lambda: initial) if old.may_be_empty else loop()


def reduce_counted_loops(program: list[Function], machine: WordMachine) -> list[Function]:
    return _Induction(machine).run(program)
