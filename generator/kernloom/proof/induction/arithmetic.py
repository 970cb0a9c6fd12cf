"""Decides formulas about linear forms with Z3. A formula is its own text in SMT-LIB, which makes it cheap to cache."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from itertools import count, product
from math import gcd, inf

import z3

from kernloom.proof.deadline import Deadline
from kernloom.proof.induction.forms import Form, nearest_residue
from kernloom.symbolic.memory import Unsupported

Formula = str
Facts = tuple[Formula, ...]  # a path condition, oldest first
TRUE, FALSE = "true", "false"
_ANSWERS = "sat", "unsat"
# A question that is hard for one of Z3's methods is usually easy for another, so each gets a short turn.
_USUAL_METHOD = "(set-option :smt.arith.solver 2)"  # the older simplex, which is twice as quick on these
_METHODS = ":arith.solver 6", ":arith.solver 2", ":arith.solver 6 :relevancy 0", ":arith.solver 2 :relevancy 0"
# The turns are in Z3's own units of work, so that a busy machine gives the same answers. A million take under a second.
_FIRST_TURN, _TURNS = 400_000, (400_000, 3_000_000, 20_000_000)
_LONGEST = 20_000  # milliseconds, in case Z3 fails to count some work
_NAME = re.compile(r"x\d+")
_VALUE = re.compile(r"(?:\(- (\d+)\)|(\d+))\)\)$", re.MULTILINE)


def negation(formula: Formula) -> Formula:
    if formula in (TRUE, FALSE):
        return FALSE if formula == TRUE else TRUE
    return formula[5:-1] if formula.startswith("(not ") else f"(not {formula})"


def _joined(word: str, formulas: Iterable[Formula], neutral: Formula) -> Formula:
    parts = [formula for formula in dict.fromkeys(formulas) if formula != neutral]
    if negation(neutral) in parts:
        return negation(neutral)
    return f"({word} {' '.join(parts)})" if len(parts) > 1 else parts[0] if parts else neutral


def conjunction(formulas: Iterable[Formula]) -> Formula:
    return _joined("and", formulas, TRUE)


def disjunction(formulas: Iterable[Formula]) -> Formula:
    return _joined("or", formulas, FALSE)


class Arithmetic:
    """Names the atoms of forms, and answers what a path condition implies."""

    def __init__(self, deadline: Deadline) -> None:
        self._context, self._deadline, self._numbers = z3.Context(), deadline, count()
        self._atoms: dict[Hashable, Form] = {}
        self._unbounded: dict[str, frozenset[str]] = {}  # the variables without bounds behind each name or formula
        self._names: dict[Formula, str] = {}
        self._limits: dict[str, tuple[float, float]] = {}  # of each atom, on any path
        self._quotients: dict[str, tuple[Form, int]] = {}
        self._asserted: Facts = ()  # one on each level of the solver's stack
        self._implied: dict[Formula, list[Facts]] = defaultdict(list)
        self._examples: dict[tuple[Facts, Formula, tuple[Form, ...]], list[int] | None] = {}
        self._declared: list[list[str]] = [[]]  # on each level, since a pop forgets them
        self._undeclared: list[str] = []
        self._send(f"{_USUAL_METHOD}(set-option :rlimit {_FIRST_TURN})(set-option :timeout {_LONGEST})")

    def _atom(self, key: Hashable, limits: tuple[float, float], definition: str = "") -> Form:
        name = f"x{next(self._numbers)}"
        self._undeclared.append(
            f"(define-fun {name} () Int {definition})" if definition else f"(declare-const {name} Int)"
        )
        self._limits[name] = limits
        self._unbounded[name] = self.unbounded_in(definition) if definition else frozenset([name] * (limits[1] == inf))
        return self._atoms.setdefault(key, Form(0, ((name, 1),)))

    def variable(self, key: Hashable, most: int | None = None) -> Form:
        """Returns the variable with this key. It lies from 0 to `most`, or else is any integer."""
        if not (known := self._atoms.get((key, most))):
            known = self._atom((key, most), (-inf, inf) if most is None else (0, most))
            if most is not None:
                self._undeclared.append(f"(assert (<= 0 {known} {most}))")
        return known

    def named(self, formula: Formula) -> Formula:
        """Returns a name for a formula. Written out, a path's history would double in length at each merge."""
        if formula not in self._names:
            name = self._names[formula] = f"x{next(self._numbers)}"
            self._undeclared.append(f"(define-fun {name} () Bool {formula})")
            self._unbounded[name] = self.unbounded_in(formula)
        return self._names[formula]

    def unbounded_in(self, formula: Formula | Form) -> frozenset[str]:
        """Returns the variables that only facts can bound: those that count iterations or tell arms apart."""
        if (text := str(formula)) not in self._unbounded:
            self._unbounded[text] = frozenset().union(*(self._unbounded[name] for name in _NAME.findall(text)))
        return self._unbounded[text]

    def limits(self, form: Form) -> tuple[float, float]:
        """Returns bounds that hold on any path."""
        ends = [sorted(c * end for end in self._limits[atom]) for atom, c in form.parts]
        return form.constant + sum(low for low, _ in ends), form.constant + sum(high for _, high in ends)

    def quotient(self, form: Form, divisor: int) -> Form:
        """Divides, rounding down. Whatever divides exactly is taken out first, so that equal forms look alike."""
        constant = nearest_residue(form.constant, divisor)
        rest = Form(constant, tuple(part for part in form.parts if part[1] % divisor))
        exact = form - rest
        whole = Form(exact.constant // divisor, tuple((atom, c // divisor) for atom, c in exact.parts))
        low, high = (end // divisor if abs(end) != inf else end for end in self.limits(rest))
        if low == high:
            return whole + int(low)
        if (common := gcd(divisor, *(c for _, c in rest.parts))) > 1:
            smaller = Form(constant // common, tuple((atom, c // common) for atom, c in rest.parts))
            return whole + self.quotient(smaller, divisor // common)
        if len(rest.parts) == 1 and rest.parts[0][1] == 1 and (inner := self._quotients.get(rest.parts[0][0])):
            return whole + self.quotient(inner[0] + constant * inner[1], inner[1] * divisor)
        atom = self._atoms.get((rest, divisor)) or self._atom((rest, divisor), (low, high), f"(div {rest} {divisor})")
        self._quotients[atom.parts[0][0]] = rest, divisor
        return whole + atom

    def remainder(self, form: Form, divisor: int) -> Form:
        return form - self.quotient(form, divisor) * divisor

    def choice(self, condition: Formula, yes: Form, no: Form) -> Form:
        if condition in (TRUE, FALSE) or yes == no:
            return no if condition == FALSE else yes
        common = Form(no.constant, tuple(part for part in yes.parts if part in no.parts))
        key = condition, yes - common, no - common
        ends = [*self.limits(key[1]), *self.limits(key[2])]
        return common + (self._atoms.get(key) or self._atom(key, (min(ends), max(ends)), "(ite {} {} {})".format(*key)))

    def is_natural(self, form: Form) -> Formula:
        """Returns the formula `form >= 0`."""
        low, high = self.limits(form)
        if low >= 0 or high < 0:
            return TRUE if low >= 0 else FALSE
        return f"(>= {form} 0)" if form.parts[0][1] > 0 else f"(not (>= {form * -1 - 1} 0))"

    def is_zero(self, form: Form) -> Formula:
        low, high = self.limits(form)
        if not form.parts or not low <= 0 <= high:
            return TRUE if low == 0 == high else FALSE
        unit = gcd(form.constant, *(c for _, c in form.parts)) * (1 if form.parts[0][1] > 0 else -1)
        return f"(= {Form(form.constant // unit, tuple((atom, c // unit) for atom, c in form.parts))} 0)"

    def is_between(self, form: Form, least: Form | int, most: Form | int) -> Formula:
        return conjunction([self.is_natural(form - least), self.is_natural((form - most) * -1)])

    def _assuming(self, facts: Facts) -> str:
        """Returns the commands that bring the solver's stack to these facts."""
        pairs = enumerate(zip(facts, self._asserted, strict=False))
        kept = next((level for level, (new, old) in pairs if new != old), min(len(facts), len(self._asserted)))
        declarations = [line for level in self._declared[kept + 1 :] for line in level] + self._undeclared
        commands = [f"(pop {len(self._asserted) - kept})", *declarations]
        self._declared[kept:] = [self._declared[kept] + declarations, *([] for _ in facts[kept:])]
        self._asserted, self._undeclared = facts, []
        return "".join(commands + [f"(push)(assert {fact})" for fact in facts[kept:]])

    def _send(self, commands: str) -> str:
        return str(z3.Z3_eval_smtlib2_string(self._context.ref(), commands))

    def _answer(self, facts: Facts, turns: Sequence[int]) -> str:
        self._deadline.check()
        answer = self._send(self._assuming(facts) + "(check-sat)").strip()
        for turn, method in product(turns, _METHODS):
            if answer in _ANSWERS:
                break
            self._deadline.check()
            check = f"(check-sat-using (then simplify solve-eqs (using-params smt {method})))"
            answer = self._send(f"(set-option :rlimit {turn}){check}(set-option :rlimit {_FIRST_TURN})").strip()
        if answer not in _ANSWERS:
            raise Unsupported("the solver gave up on a question about lengths or addresses")
        return answer

    def example(
        self, facts: Facts, formula: Formula = TRUE, forms: Sequence[Form] = (), turns: Sequence[int] = _TURNS
    ) -> list[int] | None:
        """Returns the values of `forms` in some case where the facts and the formula hold, or None if there is none."""
        if formula == FALSE:
            return None
        if (key := (facts, formula, tuple(forms))) not in self._examples:
            answer = self._answer((*facts, formula), turns)
            values = self._send("".join(f"(get-value ({form}))" for form in forms)) if answer == "sat" and forms else ""
            numbers = [-int(negative) if negative else int(positive) for negative, positive in _VALUE.findall(values)]
            assert answer == "unsat" or len(numbers) == len(forms)
            self._examples[key] = numbers if answer == "sat" else None
        return self._examples[key]

    def implies(self, facts: Facts, formula: Formula, turns: Sequence[int] = _TURNS) -> bool:
        if formula == TRUE or formula in facts or any(facts[: len(some)] == some for some in self._implied[formula]):
            return True
        if holds := self.example(facts, negation(formula), (), turns) is None:
            self._implied[formula].append(facts)
        return holds

    def plainly_implies(self, facts: Facts, formula: Formula) -> bool:
        """Answers no if the question is hard. It is for those that only save work, where a hard one is usually no."""
        try:
            return self.implies(facts, formula, _TURNS[:1])
        except Unsupported:
            return False
