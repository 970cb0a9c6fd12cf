"""One path of the spec and the code together: its decisions, and the names that both give to offsets."""

from __future__ import annotations

from math import inf
from typing import Any, NamedTuple

from kernloom.base.errors import KernloomError
from kernloom.proof.induction.arithmetic import Facts, Formula, negation
from kernloom.proof.induction.forms import ZERO, Form
from kernloom.proof.induction.reading import Reader, Symbols
from kernloom.proof.lemmas import Effort, Lemmas
from kernloom.symbolic.paths import Path
from kernloom.symbolic.terms import Term, Value

_FOR_A_CONDITION = Effort(terms=600, refutations=4, seconds=2)
_FARTHEST = 1 << 16  # bytes; an offset that can be larger counts as unbounded


class Fork(KernloomError):
    """The path condition allows both outcomes. The run starts again with each of them as a further fact."""

    def __init__(self, formula: Formula, is_on_data: bool = False) -> None:
        self.outcomes, self.is_on_data = (formula, negation(formula)), is_on_data


class Offset(NamedTuple):
    """A position in a region. Two with the same anchor are a known distance apart."""

    anchor: Form
    at: int


def _is_a_status(value: Value, depth: int = 3) -> bool:
    """Whether a value comes from comparisons and constants alone, within a few operations."""
    if isinstance(value, int) or value.op in ("eq", "ltu", "lts"):
        return True
    return bool(depth and value.args) and all(_is_a_status(arg, depth - 1) for arg in value.args)


class DecidingPath(Reader, Path):
    def __init__(self, symbols: Symbols, facts: Facts) -> None:
        Reader.__init__(self, symbols, facts)
        Path.__init__(self, symbols.terms)
        self.given: Value = 1  # the conjunction of the conditions on data that have been decided
        self.lemmas: Lemmas | None = None  # once the code has joined the path
        self.data_conditions: list[Any] = []  # each time that one is decided, without any negation
        self.in_bounds: dict[tuple[Form, Form], range] = {}  # by a size and an anchor: the offsets known to fit
        self._anchors: dict[Form, Offset] = {ZERO: Offset(ZERO, 0)}
        self._spans: dict[Form, tuple[float, float]] = {}

    def assume(self, condition: Value) -> None:
        if (formula := self.truth(condition)) not in self.facts:
            self.facts += (formula,)

    def _follows_from_data(self, condition: Term, formula: Formula) -> bool:
        """Decides a condition that the code may have built in another way than the spec did. Raises Fork."""
        for outcome in (1, 0) if self.lemmas and condition.is_secret and self.given != 1 else ():
            if self.lemmas and not self.lemmas.doubt(condition, outcome, _FOR_A_CONDITION, self.given):
                self.facts += (formula if outcome else negation(formula),)
                return bool(outcome)
        raise Fork(formula, condition.is_secret)

    def decide(self, condition: Term) -> bool:
        formula = self.truth(condition)
        holds = negation(formula) not in self.facts and self.implies(formula)
        if not (holds or self.implies(negation(formula))):
            holds = self._follows_from_data(condition, formula)
        if condition.is_secret:
            self.data_conditions.append(self.terms.unnegated(condition)[0])
            self.given = self.terms.op("and", 1, self.given, self.terms.op("xor", 1, condition, int(not holds)))
        return holds

    def resolved(self, value: Any) -> Any:
        """Replaces a status by a constant if this path has decided it, since each side builds it in its own way."""
        if not (self.data_conditions and isinstance(value, Term) and value.is_secret and _is_a_status(value)):
            return value
        return value if (number := self.pinned(self.number_of(value))) is None else number

    def _some_value(self, form: Form) -> int:
        return (self.arithmetic.example(self.facts, forms=[form]) or [0])[0] if form.parts else form.constant

    def pinned(self, form: Form) -> int | None:
        """Returns the only value that a form can have on this path, if there is just one."""
        value = self._some_value(form)
        return value if self.plainly_implies(self.arithmetic.is_zero(form - value)) else None

    def number(self, value: Value) -> int:
        """Returns the number that a value is, forking on one value after another if there are several."""
        if isinstance(value, int):
            return value
        number = self._some_value(form := self.number_of(value))
        if not self.implies(formula := self.arithmetic.is_zero(form - number)):
            raise Fork(formula, value.is_secret)
        return number

    def offset(self, form: Form) -> Offset:
        """Expresses an offset by an anchor that this path already has, if it is a fixed distance from one."""
        if (symbolic := form.symbolic) not in self._anchors:
            anchors = dict.fromkeys([ZERO, *(known.anchor for known in reversed(self._anchors.values()))])
            distances = ((anchor, self.pinned(symbolic - anchor)) for anchor in anchors)
            near = (Offset(anchor, distance) for anchor, distance in distances if distance is not None)
            self._anchors[symbolic] = next(near, Offset(symbolic, 0))
        anchor, at = self._anchors[symbolic]
        return Offset(anchor, at + form.constant)

    def _highest(self, form: Form) -> float:
        def one_above(bound: int) -> list[int] | None:
            return self.arithmetic.example(self.facts, self.arithmetic.is_natural(form - bound - 1), [form])

        reached, step = self._some_value(form), 1
        if one_above(limit := reached + _FARTHEST):
            return inf
        while reached < limit:
            if found := one_above(middle := min(reached + step - 1, (reached + limit) // 2)):
                reached, step = found[0], 4 * step
            else:
                limit = middle
        return reached

    def span(self, form: Form) -> tuple[float, float]:
        """Returns the lowest and the highest value of a form. The code gets the answer that the spec got."""
        if form not in self._spans:
            self._spans[form] = (-self._highest(form * -1), self._highest(form)) if form.parts else (form.constant,) * 2
        return self._spans[form]
