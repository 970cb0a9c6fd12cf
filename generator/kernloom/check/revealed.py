"""Recognises, among the values that assembled code computes, those that its spec reveals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from kernloom.proof.cones import terms_below, whole_cone
from kernloom.proof.lemmas import Effort, Lemmas
from kernloom.proof.matching import Matcher
from kernloom.proof.solver import TimedOut, counterexample
from kernloom.symbolic.terms import Term, Terms, Value, first_sample

_MOST_CANDIDATES, _EFFORT = 4, Effort(terms=300, refutations=8, seconds=2)


def varies(term: Term) -> bool:
    """Whether a term's samples differ."""
    samples = term.lanes.tobytes()
    return bool(samples[term.lanes.itemsize :] != samples[: -term.lanes.itemsize])


def _is_small(*roots: Term) -> bool:
    """Whether the whole graph below some terms is small enough for the solver."""
    return not any(islice(terms_below(*roots), _EFFORT.terms + 1, None))


def _can_differ(first: Term, second: Term) -> bool:
    """Whether the solver finds an input on which two terms differ."""
    try:
        return counterexample(whole_cone((first, second), 1), _EFFORT.seconds) is not None
    except TimedOut:
        return False


class Revealed:
    """The values that a spec reveals in one case, indexed by their samples."""

    def __init__(self, terms: Terms, is_a_tag_check: bool = False) -> None:
        self._terms, self._is_a_tag_check, self._lemmas = terms, is_a_tag_check, Lemmas()
        self.matcher = Matcher(terms, self._lemmas)
        self._by_samples: dict[bytes, list[Term]] = defaultdict(list)
        self.rare: list[Term] = []  # constant in all samples, so that only a proof can recognise them

    def __bool__(self) -> bool:
        return bool(self._by_samples or self.rare)

    def add(self, revealed: Iterable[Term]) -> None:
        """Records terms as revealed, each condition together with its negation."""
        for term in revealed:
            for each in dict.fromkeys((term, self._terms.op("xor", 1, term, 1) if term.possible == 1 else term)):
                if isinstance(each, Term):
                    (self._by_samples[each.lanes.tobytes()] if varies(each) else self.rare).append(each)

    def _by_its_samples(self, value: Term) -> Value | None:
        for term in self._by_samples.get(samples := value.lanes.tobytes(), ()):
            if term is value:
                return first_sample(value)
            if _is_small(value, term):
                if not _can_differ(value, term):
                    return first_sample(value)
            elif self._is_a_tag_check:
                return first_sample(value)
            else:  # It may be just a step towards the revealed value, which is then known by the same samples.
                name = "revealed", samples, value.possible
                return self._terms.unknown(name, value.possible.bit_length(), value.lanes)
        return None

    def public_form(self, value: Term, may_prove: bool) -> Value | None:
        """Returns a public stand-in for a value, or None if the spec does not reveal this one."""
        if varies(value):
            return self._by_its_samples(value)
        alike = [term for term in self.rare if term.lanes[0] == value.lanes[0]] if may_prove else []
        nearest = sorted(alike, key=lambda term: abs(term.index - value.index))[:_MOST_CANDIDATES]
        is_revealed = value in self.rare or any(not self._lemmas.doubt(value, term, _EFFORT) for term in nearest)
        return first_sample(value) if is_revealed else None

    def is_constant(self, value: Term) -> bool:
        return not self._lemmas.doubt(value, first_sample(value), _EFFORT)
