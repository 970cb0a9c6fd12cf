"""A cone is a subgraph of terms whose leaves are treated as free variables."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from kernloom.symbolic.lanes import MEANINGS, Lanes
from kernloom.symbolic.terms import Term, Value, wiring_of
from kernloom.symbolic.wires import WIDTH

T = TypeVar("T")
BITWISE = frozenset({"wires", "and", "or", "xor", "lookup"})


@dataclass
class Cone:
    """The claim that two sides are equal wherever `given` holds, for all values of the leaves."""

    sides: tuple[Value, Value]
    given: Value
    inner: Sequence[Term]  # in topological order
    leaves: Sequence[Term]

    def evaluate(
        self, leaves: Mapping[Term, T], constant: Callable[[int], T], apply: Callable[[Term, list[T]], T]
    ) -> tuple[T, T, T]:
        """Evaluates both sides and the condition, in the domain that `leaves`, `constant` and `apply` define."""
        values = dict(leaves)
        for term in self.inner:
            values[term] = apply(term, [constant(arg) if isinstance(arg, int) else values[arg] for arg in term.args])
        first, second, given = (constant(x) if isinstance(x, int) else values[x] for x in (*self.sides, self.given))
        return first, second, given

    def on_samples(self, leaves: Mapping[Term, Lanes]) -> tuple[Lanes, Lanes, Lanes]:
        return self.evaluate(leaves, int, lambda term, args: MEANINGS[term.op](term.attr, *args))

    def variables(self) -> dict[Term, list[int]]:
        """Gives each bit of each leaf a one-bit mask of its own, or 0 if the bit is always zero."""
        return {
            leaf: [(leaf.possible >> bit & 1) << WIDTH * i + bit for bit in range(leaf.possible.bit_length())]
            for i, leaf in enumerate(self.leaves)
        }

    def above_indices(self) -> Cone:
        """Returns a stronger claim, cut at the indices of its tables, in whose bits a table is a simple function."""
        cuts = {source for term in self.inner if term.op == "lookup" for source in wiring_of(term.args[0])[1]}
        needed, inner = {*self.sides, self.given}, []
        for term in reversed(self.inner):
            if term in needed and term not in cuts:
                inner.append(term)
                needed.update(term.args)
        needed.difference_update(inner)
        return Cone(self.sides, self.given, inner[::-1], [t for t in (*self.leaves, *self.inner) if t in needed])


def terms_below(*values: Value) -> Iterator[Term]:
    """Yields, once each, the terms among `values` and all those that they are computed from."""
    found, pending = set[Term](), list(values)
    while pending:
        if isinstance(term := pending.pop(), Term) and term not in found:
            found.add(term)
            pending += term.args
            yield term


def whole_cone(sides: tuple[Value, Value], given: Value) -> Cone:
    """Returns the cone that reaches all the way down to the inputs."""
    ordered = sorted(terms_below(*sides, given), key=lambda term: term.index)
    return Cone(sides, given, [term for term in ordered if term.args], [term for term in ordered if not term.args])
