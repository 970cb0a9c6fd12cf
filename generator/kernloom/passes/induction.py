"""Strength reduction: turns each counted loop into a plain one that increments its addresses."""

from __future__ import annotations

from typing import NamedTuple

from kernloom.ir.builder import Head, Values
from kernloom.ir.nodes import Access, Count, Function, Node, operands_of, values_of, walk
from kernloom.ir.ops import signed
from kernloom.ir.rewrite import Rewriter
from kernloom.ir.secrecy import secret_values
from kernloom.ir.simplify import constant_of
from kernloom.passes.options import WordMachine


class Linear(NamedTuple):
    """An induction variable: `scale * index`, plus multiples of loop-invariant values, plus a constant."""

    scale: int = 0
    terms: tuple[tuple[Node, int], ...] = ()
    offset: int = 0

    @property
    def progression(self) -> Linear:
        """The part that is the same in all values that differ by a constant."""
        return self._replace(offset=0)

    @property
    def is_address(self) -> bool:
        return any(node.type.is_pointer for node, _ in self.terms)

    def times(self, factor: int) -> Linear:
        return Linear(self.scale * factor, tuple((n, k * factor) for n, k in self.terms), self.offset * factor)

    def plus(self, other: Linear) -> Linear:
        terms = dict(self.terms)
        for node, factor in other.terms:
            terms[node] = terms.get(node, 0) + factor
        return Linear(self.scale + other.scale, tuple(terms.items()), self.offset + other.offset)


def _linear_values(loop: Count) -> dict[Node, Linear]:
    """Finds the values that are linear in the index, and that have a user which is not."""
    statements = list(walk(loop.body))
    inside = {value for statement in statements for value in values_of(statement)} | set(loop.carried)
    known = {loop.index: Linear(scale=1)}

    first_near: dict[Node, tuple[Node, int]] = {}

    def invariant(node: Node) -> Linear:
        """Writes invariants that differ by a constant in terms of the first, so that they share a variable."""
        offset = signed(constant_of(node, "add") or 0, node.type.bits)
        first, its_offset = first_near.setdefault(node.args[0] if offset else node, (node, offset))
        return Linear(terms=((first, 1),), offset=offset - its_offset)

    def linear(node: Node) -> Linear | None:
        if node.constant is not None:
            return Linear(offset=signed(node.constant, node.type.bits))
        return known.get(node) or (None if node in inside else invariant(node))

    for node in statements:
        if isinstance(node, Node) and node.op in ("add", "sub", "shl", "mul"):
            x, y = map(linear, node.args)
            if x and y and node.op in ("add", "sub"):
                known[node] = x.plus(y.times(1 if node.op == "add" else -1))
            elif x and y and not (y.scale or y.terms):
                known[node] = x.times(y.offset if node.op == "mul" else 1 << y.offset)
    used = [operand for statement in statements if statement not in known for operand in operands_of(statement)]
    # An inner loop starts its own variables from their terms, and not from the values that its body makes of those.
    inner = (value for s in statements if isinstance(s, Count) for value in _linear_values(s).values())
    used += [node for value in inner for node, _ in value.terms]
    return {n: known[n] for n in (*used, *loop.body.yields) if n in known and known[n].scale}


class _Induction(Rewriter):
    def __init__(self, machine: WordMachine, program: list[Function]) -> None:
        super().__init__(machine.size_type)
        self._secrets = {value for value in secret_values(program) if not value.type.is_pointer}
        self._stepped: dict[Node, tuple[Node, int]] = {}

    def node(self, old: Node) -> Values:
        return [self.b.op("add", *self._stepped[old])] if old in self._stepped else super().node(old)

    def _at(self, value: Linear, index: Node) -> Node:
        b, total = self.b, self.b.const(self.size_type, 0)
        for node, factor in [*((self.one(node), factor) for node, factor in value.terms), (index, value.scale)]:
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
        variables: dict[Linear, Linear] = {}  # one for all the values that differ by a constant
        for value in values.values():
            variables.setdefault(value.progression, value)
        # The exit test can use any variable that does not repeat a value early. Without one, count down to zero.
        fitting = [v for v in variables.values() if v.is_address or v.scale % 2]
        # The exit test must not read a secret, even one that cancels out, as in `key + i != key + n`.
        fitting = [v for v in fitting if self._secrets.isdisjoint(node for node, _ in v.terms)]
        accesses = (s.attr for s in walk(old.body) if isinstance(s, Node) and isinstance(s.attr, Access))
        if any(access.has_secret_address for access in accesses):
            fitting = [v for v in fitting if not v.is_address]
        decider = min(fitting, key=lambda value: len(value.terms), default=Linear(-1, ((old.stop, 1),)))
        variables.setdefault(decider.progression, decider)

        def iteration(carried: Values, end: Node) -> Head:
            current = dict(zip(variables, carried[len(initial) :], strict=True))
            for node, value in values.items():
                self._stepped[node] = current[value.progression], value.offset - variables[value.progression].offset
            # If nothing uses the index itself, whatever is computed from this placeholder is pruned.
            index = b.op("add", *self._stepped[old.index]) if old.index in values else start
            results = self.iteration(old, index, carried[: len(initial)])
            b.origin = old.origin
            stepped = {p: b.again(b.op("add", value, p.scale * old.step)) for p, value in current.items()}
            return b.op("ne", stepped[decider.progression], end), results, lambda: [*results, *stepped.values()]

        def loop() -> Values:
            firsts, end = [self._at(value, start) for value in variables.values()], self._at(decider, stop)
            names = self.names(old.carried) + ["" for _ in firsts]
            return b.loop([*initial, *firsts], lambda carried: iteration(carried, end), names)

        return b.branch(b.op("ltu", start, stop), loop, lambda: initial) if old.may_be_empty else loop()


def reduce_counted_loops(program: list[Function], machine: WordMachine) -> list[Function]:
    return _Induction(machine, program).run(program)
