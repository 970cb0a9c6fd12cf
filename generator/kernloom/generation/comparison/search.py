"""Chooses which candidates to compare: from a few seeds, it changes one knob at a time of each preset's best so far."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from itertools import product

from kernloom.base.errors import KernloomError
from kernloom.base.settings import Choice, Setting
from kernloom.generation.comparison.model import Model, Trial, work_to_compile
from kernloom.generation.comparison.ranking import Candidate
from kernloom.machine.backend.variant import Variant

WORK = 30_000  # in the model's units, for all candidates together
_MOST_CANDIDATES = 24
_WORK_OF_A_REFUSAL = 2_000  # a guess, since it may come at any stage
_MOST_VALUES = 6  # of one knob
_ROUNDS = 2
# The work may run out, so the knobs that usually matter most go first. The spec's own, and any others, go at "".
_ORDER = ("layout", "tables", "", "inline", "unroll_to", "constants", "conversions", "conditionals", "goal", "schedule")
_FEWEST_TO_REORDER = 100  # operations

Values = dict[str, Choice]


def _spread(choices: Sequence[Choice]) -> Sequence[Choice]:
    """Returns all of a few choices, or some of many, with both ends."""
    last = len(choices) - 1
    return choices if last < _MOST_VALUES else [choices[i * last // (_MOST_VALUES - 1)] for i in range(_MOST_VALUES)]


class Comparison:
    """Compares values of `knobs`. `variants_for` gives the specs of one program under such values."""

    def __init__(
        self,
        knobs: Mapping[str, Setting],
        variants_for: Callable[[Values], Sequence[Variant]],
        model: Model,
        effort: int,
    ) -> None:
        self.knobs, self.candidates = knobs, list[Candidate]()
        self._variants_for, self._model = variants_for, model
        self._work, self._most_for_one, self._most = effort * WORK, effort * WORK // 3, effort * _MOST_CANDIDATES
        self._tried: dict[tuple[Choice, ...], Candidate | None] = {}
        self._by_code: dict[str, Candidate] = {}
        self._largest = 0

    def _measured(self, values: Values) -> Candidate | None:
        trial = Trial(self._variants_for(values), self._model)
        outline = trial.outline()
        self._work -= outline.work
        if outline.fingerprint not in self._by_code:
            is_weaker = self.candidates and outline.timing > self.candidates[0].timing
            if is_weaker or work_to_compile(outline.operations) > min(self._work, self._most_for_one):
                return None
            cost = trial.cost()
            self._work, self._largest = self._work - cost.work, max(self._largest, outline.operations)
            self.candidates.append(Candidate(values, tuple(cost.cycles), cost.flash_bytes, outline.timing))
            self._by_code[outline.fingerprint] = self.candidates[-1]
        return self._by_code[outline.fingerprint]

    def add(self, values: Mapping[str, Choice]) -> Candidate | None:
        """Measures a candidate, or finds one with the same code. It gives None if that is refused or too much work."""
        complete = {name: values[name] for name in self.knobs}
        key = tuple(complete.values())
        if key not in self._tried and self._work > 0 and len(self.candidates) < self._most:
            try:
                self._tried[key] = self._measured(complete)
            except KernloomError:
                self._tried[key], self._work = None, self._work - _WORK_OF_A_REFUSAL
        return self._tried.get(key)

    def _may_help(self, preset: str, start: Candidate, knob: str, value: Choice) -> bool:
        """Tells whether a change is new, or else whether it helped the most similar candidate that has had it."""
        at, pairs = list(self.knobs).index(knob), []
        for key, before in self._tried.items():
            after = self._tried.get((*key[:at], value, *key[at + 1 :]))
            if before and after and before is not after and key[at] == start.values[knob]:
                distance = sum(own != its for own, its in zip(key, start.values.values(), strict=True))
                pairs.append((distance, after.score(preset) - before.score(preset)))
        return not pairs or min(pairs)[1] < 0

    def _vary(self, preset: str, start: Candidate, knob: str) -> None:
        for value in _spread(self.knobs[knob].choices):
            if value != start.values[knob] and self._may_help(preset, start, knob, value):
                self.add(start.values | {knob: value})

    def run(self, pick: Callable[[Sequence[Candidate]], dict[str, Candidate]]) -> dict[str, Candidate]:
        """Improves on the candidates so far, of which `pick` finds the best for each preset."""
        order = sorted(self.knobs, key=lambda name: _ORDER.index(name if name in _ORDER else ""))
        for _, knob, preset in product(range(_ROUNDS), order, ("balanced", "fast", "small")):
            # Another order seldom saves bytes, or beats the list scheduler on a small program.
            is_promising = knob != "schedule" or (preset == "fast" and self._largest >= _FEWEST_TO_REORDER)
            if is_promising and (start := pick(self.candidates).get(preset)):
                self._vary(preset, start, knob)
        return pick(self.candidates)
