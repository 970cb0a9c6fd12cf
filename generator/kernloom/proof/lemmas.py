"""Proves two terms equal from as small a part of the graph below them as possible.

A cone grows down from the two terms until the equality holds with its leaves unconstrained. Rounds repeat, so the same
shape of cone recurs often. Shapes are kept in a trie that follows their growth, and each is decided once.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import product
from math import inf
from time import process_time
from typing import Any, NamedTuple

import numpy as np

from kernloom.proof.cones import Cone
from kernloom.proof.deadline import Deadline
from kernloom.proof.exhaustion import is_proved_by_exhaustion
from kernloom.proof.integers import is_proved_as_integers
from kernloom.proof.orderings import holds_in_every_order, is_proved_by_zeros_and_ones
from kernloom.proof.polynomials import is_proved_by_polynomials
from kernloom.proof.solver import TimedOut, counterexample
from kernloom.symbolic import lanes
from kernloom.symbolic.memory import Unsupported
from kernloom.symbolic.terms import COMPARATORS, Term, Value

_FIRST, _SECOND, _BOTH = 1, 2, 3
_ALWAYS_SAMPLED = 48  # terms; a larger cone is tried only where both sides meet, or after growing by _GROWTH
_USUAL = 14  # terms, in the cone of one instruction
_GROWTH = 1.6
_LONGEST_SUM, _TRIES_OF_A_SUM = 3000, 24  # terms, and cones


class Effort(NamedTuple):
    terms: int
    refutations: int  # how often the solver may refute a cone that was too small
    seconds: float  # for each call of the solver


@dataclass(slots=True)
class _Shape:
    grown: dict[tuple[Any, ...], _Shape] = field(default_factory=dict)
    verdict: str = ""  # "proved", "too small", "refuted" or "timed out"; empty until it is tried
    seconds: float = 0


class Doubt(NamedTuple):
    """The reason why a lemma could not be proved."""

    is_refuted: bool  # the last cone that was tried fails for some values of its leaves
    has_met: bool  # both sides of that cone start from the same leaves


class _Growth:
    """Grows a cone by expanding one leaf at a time.

    By default it expands the newest leaf that only one side has reached, so that the sides meet. Where terms cancel
    they never do, so `is_even` expands breadth-first instead. `opens_tables` expands look-ups first: if the other side
    computes the table by gates, the two only meet at its index. It also expands a product that both sides have reached,
    since code that multiplies by shifts and sums computes the upper half from the lower one and the operands.
    """

    def __init__(self, sides: tuple[Value, Value], given: Value, is_even: bool, opens_tables: bool) -> None:
        self._sides, self._given, self._is_even = sides, given, is_even
        self._opens_tables = opens_tables and not is_even
        self._slots: dict[Term, int] = {}
        self._reach: dict[Term, int] = {}  # for each leaf, the sides that have reached it
        self._queue: list[tuple[int, int, int, Term]] = []
        self._unshared = 0  # the expandable leaves that only one side has reached
        self.inner: list[Term] = []
        self.root = (
            self._mention(sides[0], _FIRST, 0),
            self._mention(sides[1], _SECOND, 0),
            self._mention(given, _SECOND, 0),
        )

    def _rank(self, leaf: Term, reach: int, depth: int, user: str) -> int:
        """The leaf with the lowest rank is expanded first, and among those the newest."""
        if self._opens_tables and (leaf.op == "lookup" or (user, leaf.op) == ("lookup", "wires")):
            return -1
        is_of_a_product = leaf.op == "mul" or (user, leaf.op) == ("mul", "wires")
        return depth if self._is_even else reach == _BOTH and not (self._opens_tables and is_of_a_product)

    def _mention(self, value: Value, side: int, depth: int, user: str = "") -> Any:
        if isinstance(value, int):
            return value
        if (slot := self._slots.get(value)) is None:
            slot = self._slots[value] = len(self._slots)
            self._reach[value] = 0
        if (before := self._reach.get(value, _BOTH)) | side != before:
            reach = self._reach[value] = before | side
            if value.args:
                self._unshared += (reach != _BOTH) - (before != 0)
                heappush(self._queue, (self._rank(value, reach, depth, user), -value.index, reach, value))
        return slot, value.possible

    @property
    def has_met(self) -> bool:
        return not self._unshared

    def _is_worth_opening(self, term: Term) -> bool:
        """Expands a carry-less product only against code that computes it: no method decides products of products."""
        return term.op != "clmul" or (
            self._reach[term] != _BOTH and any(opened.op in ("mul", "and") for opened in self.inner)
        )

    def grow(self) -> tuple[Any, ...] | None:
        """Expands one leaf and returns a key for how the shape changed, or None if there is none left."""
        while self._queue:
            depth, _, reach, term = heappop(self._queue)
            if self._reach.get(term) == reach and self._is_worth_opening(term):
                del self._reach[term]
                self._unshared -= reach != _BOTH
                self.inner.append(term)
                depth += term.op != "wires"
                args = [self._mention(arg, reach, depth, term.op) for arg in term.args]
                return self._slots[term], term.op, term.attr, *args
        return None

    def cone(self) -> Cone:
        return Cone(self._sides, self._given, sorted(self.inner, key=lambda term: term.index), list(self._reach))


class _GrowthOfSums(_Growth):
    """Grows through arithmetic only, and never opens a product that both sides have.

    A carry changes a long sum so rarely that samples cannot tell whether a cone is large enough. A solver is no help
    either, so these cones are only tried as integers.
    """

    def _rank(self, leaf: Term, reach: int, depth: int, user: str) -> int:
        return 0  # The code may take a carry from the operands of a sum that both sides have.

    def _is_worth_opening(self, term: Term) -> bool:
        return term.op in ("add", "sub", "wires") or (term.op in ("mul", "ltu", "and") and self._reach[term] != _BOTH)


class Lemmas:
    def __init__(self, deadline: Deadline | None = None) -> None:
        self._shapes, self._shapes_of_sums, self._random = _Shape(), _Shape(), np.random.default_rng(1)
        self.deadline = deadline or Deadline()
        self.allowance = inf  # the solver's remaining seconds, while proving optional calls
        self.uses = 0
        self.patience = inf  # the seconds that may still be spent on lemmas that fail
        self.methods = Counter[str]()  # how many shapes each method has proved

    def _holds_on_samples(self, cone: Cone) -> bool:
        samples = self._random.integers(0, 2**64 - 1, (len(cone.leaves), lanes.LANES), np.uint64, True)
        # Comparisons and carries need equal, extreme and nearly equal values.
        samples[:, :2], samples[:, 2:4] = (0, 2**64 - 1), samples[:1, 2:4]
        samples[:, 4:20] *= self._random.random((len(cone.leaves), 16)) * max(len(cone.leaves), 2) < 1
        leaves = {leaf: row & leaf.possible for leaf, row in zip(cone.leaves, samples, strict=True)}
        first, second, given = cone.on_samples(leaves)
        return not np.any((first != second) & (given != 0))

    def is_refuted_by_the_solver(self, cone: Cone, seconds: float) -> bool:
        """Asks the solver for a counterexample. Raises TimedOut, or Unsupported if the allowance runs out."""
        start = process_time()
        try:
            return counterexample(cone, self.deadline.allows(min(seconds, max(self.allowance, 0)))) is not None
        except TimedOut:
            self.deadline.check()
            if self.allowance < inf:
                raise Unsupported("the solver needs too long") from None
            raise
        finally:
            self.allowance -= process_time() - start

    def _decide(self, cone: Cone, seconds: float) -> str:
        self.deadline.check()
        if not self._holds_on_samples(cone):
            return "too small"
        for method, is_proved in (
            ("exhaustion", is_proved_by_exhaustion),
            ("integers", is_proved_as_integers),
            ("polynomials", is_proved_by_polynomials),
            ("comparators", is_proved_by_zeros_and_ones),
        ):
            if is_proved(cone):
                self.methods[method] += 1
                return "proved"
        try:
            if self.is_refuted_by_the_solver(cone, seconds):
                return "refuted"
        except TimedOut:
            return "timed out"
        self.methods["Bitwuzla"] += 1
        return "proved"

    def doubt(self, first: Value, second: Value, effort: Effort, given: Value = 1) -> Doubt | None:
        """Tries to prove two values equal wherever `given` holds. Returns None on success, and otherwise the reason."""
        if first == second or given == 0:
            return None
        if (holds := holds_in_every_order((first, second), given)) is not None:
            if not holds:
                return Doubt(is_refuted=True, has_met=True)
            self.uses += 1
            self.methods["orderings"] += 1
            return None
        doubts, start = [], process_time()
        sizes = sorted({_USUAL, min(_ALWAYS_SAMPLED, effort.terms), effort.terms})
        for terms, is_even in product(sizes, (False, True)):
            if (terms, is_even) == (_ALWAYS_SAMPLED, False) and self._are_equal_sums((first, second)):
                return None
            growth = _Growth((first, second), given, is_even, opens_tables=terms > _ALWAYS_SAMPLED)
            if not (doubt := self._grown(growth, effort._replace(terms=terms), start + self.patience)):
                return None
            doubts.append(doubt)
        self.patience -= process_time() - start
        return max(doubts)

    def _are_equal_sums(self, sides: tuple[Value, Value]) -> bool:
        """Whether the sides are equal as integers, in one of the first few cones in which they meet."""
        growth, shape, tries = _GrowthOfSums(sides, 1, is_even=False, opens_tables=False), self._shapes_of_sums, 0
        change: tuple[Any, ...] | None = growth.root
        while change and len(growth.inner) <= _LONGEST_SUM and tries < _TRIES_OF_A_SUM:
            shape = shape.grown.get(change) or shape.grown.setdefault(change, _Shape())
            if growth.has_met and (not tries or growth.inner[-1].op != "wires"):
                if not any(term.op in ("mul", "ltu") for term in growth.inner):
                    return False
                if not shape.verdict:
                    self.deadline.check()
                    is_proved = self._holds_on_samples(cone := growth.cone()) and is_proved_as_integers(cone)
                    shape.verdict = "proved" if is_proved else "too small"
                    self.methods.update(["integers"] * is_proved)
                if shape.verdict == "proved":
                    self.uses += 1
                    return True
                tries += 1
            change = growth.grow()
        return False

    def _grown(self, growth: _Growth, effort: Effort, deadline: float) -> Doubt | None:
        failures, due, found = 0, 0.0, Doubt(False, False)
        shape = self._shapes
        change: tuple[Any, ...] | None = growth.root
        while change and len(growth.inner) <= effort.terms:
            shape = shape.grown.get(change) or shape.grown.setdefault(change, _Shape())
            if not shape.verdict or (shape.verdict == "timed out" and shape.seconds < effort.seconds):
                size, seconds = len(growth.inner), min(effort.seconds, deadline - process_time())
                if seconds <= 0:
                    break
                # A sorting network is only worth trying whole: the solver is slow on part of one.
                is_network = size > 8 and growth.inner[-1].op in COMPARATORS
                if growth.has_met or (size >= due and not is_network):
                    shape.verdict, shape.seconds = self._decide(growth.cone(), seconds), seconds
                    due = size * _GROWTH if size > _ALWAYS_SAMPLED or shape.verdict != "too small" else due
            if shape.verdict == "proved":
                self.uses += 1
                return None
            if shape.verdict in ("refuted", "timed out"):
                is_refuted = shape.verdict == "refuted"
                found = Doubt(True, growth.has_met or found.has_met) if is_refuted else found
                if (failures := failures + 1) >= effort.refutations or not is_refuted:
                    break
            change = growth.grow()
        return found
