"""Runs the spec and the code side by side, from the call to every return, with an invariant for each loop.

The spec leads. It runs to its next cut point, which is the head of a loop or the end of a branch that depends on an
unknown. The code then follows until it has done the same. If it has no such place, as in a loop that it has unrolled,
the spec goes on to a further cut point.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from kernloom.machine.cpu import Fault
from kernloom.proof.induction.arithmetic import Facts, negation
from kernloom.proof.induction.code_side import Ahead, CodeFunction, CodeRun, FlagsAreLive, Misaligned
from kernloom.proof.induction.contract import Call
from kernloom.proof.induction.invariants import LoopInvariant
from kernloom.proof.induction.meeting import Comparison, values_in
from kernloom.proof.induction.merging import merged
from kernloom.proof.induction.reading import Symbols
from kernloom.proof.induction.regions import Stray
from kernloom.proof.induction.returns import objection_on_return
from kernloom.proof.induction.spec_side import SpecFunction, SpecRun
from kernloom.proof.induction.states import State, words_of
from kernloom.proof.induction.symbolic_path import Fork, SymbolicPath
from kernloom.proof.lemmas import Lemmas
from kernloom.proof.matching import Matcher
from kernloom.symbolic.memory import OutOfBounds, Unsupported
from kernloom.symbolic.processor import MOST_INSTRUCTIONS
from kernloom.symbolic.terms import Term, wiring_of

_MOST_CUTS = 80  # that the spec may pass before the code meets it
_MOST_FORKS, _MOST_FORKS_AT_THE_END = 64, 1024  # of the code, while it follows one run of the spec
_MOST_ROUNDS, _DEEPEST = 16, 24  # of guesses for one invariant, and of loops within loops
_PATIENCE = 10  # seconds, for the lemmas that fail in one run
_SPARE_INSTRUCTIONS, _INSTRUCTIONS_PER_OPERATION = 5000, 100


@dataclass(eq=False)
class Stuck(Exception):
    """The proof cannot go on under these facts. The code may be wrong there, or only hard to follow."""

    reason: str
    facts: Facts
    address: int | None = None
    where: tuple[str, int] = ("", 0)  # the latest test of the spec


def _stuck(error: Exception, facts: Facts, address: int | None, who: str = "it") -> Stuck:
    if isinstance(error, Stray | Misaligned):
        facts = (*facts, negation(error.within if isinstance(error, Stray) else error.aligned))
    return Stuck(str(error) if isinstance(error, Unsupported) else f"{who} {error}", facts, address)


class _Restart(Exception):
    pass


class Product:
    def __init__(self, symbols: Symbols, lemmas: Lemmas, call: Call, spec: SpecFunction, code: CodeFunction) -> None:
        self._symbols, self._terms, self._lemmas, self._call = symbols, symbols.terms, lemmas, call
        self._spec, self._code, self._bits = spec, code, code.code.family.bits
        self._active: list[Hashable] = []  # the keys of the loops whose invariants are being tried
        self._matcher_of = lru_cache(maxsize=16)(self._new_matcher)
        self.invariants: set[Hashable] = set()

    def _new_matcher(self, made: tuple[Term, ...]) -> Matcher:
        matcher = Matcher(self._terms, self._lemmas)
        for term in made:
            matcher.note_in_spec(term)
        return matcher

    def _lead(self, start: State, facts: Facts, cuts: int) -> tuple[SpecRun, Matcher]:
        """Runs the spec. Returns the run, and a matcher for the data that it has computed. Raises Fork."""
        held = values_in(start.slots.values(), start.spec_memory.values())
        made = dict.fromkeys(
            term for value in held if isinstance(value, Term) for term in (*wiring_of(value)[1], value)
        )
        run = SpecRun(self._spec, start, SymbolicPath(self._symbols, facts), self._call.arrays(start.depth))
        self._terms.on_made = made.setdefault
        try:
            run.run_on(cuts, self._lemmas.deadline)
        except (OutOfBounds, Unsupported) as error:
            raise replace(_stuck(error, run.path.facts, None, "the spec"), where=run.where) from None
        finally:
            self._terms.on_made = None
        return run, self._matcher_of(tuple(term for term in made if term.is_secret))

    def _run_to_the_end(self, start: State, spec: SpecRun, code: CodeRun) -> None:
        for _ in range(MOST_INSTRUCTIONS):
            if code.has_returned:
                comparison = Comparison(self._call, start, spec, code, self._lemmas)
                if reason := objection_on_return(self._call, spec, code, comparison):
                    raise Stuck(reason, code.path.facts)
                self._code.settled |= code.newly_settled
                return
            self._lemmas.deadline.check()
            code.advance()
        raise Unsupported("it does not return when the spec does")

    def _run_to_a_meeting(self, start: State, spec: SpecRun, code: CodeRun, matcher: Matcher) -> State | None:
        """Returns the last place at which the code agrees with the spec, before it starts on a loop or on new data."""
        comparison, found, is_label = Comparison(self._call, start, spec, code, self._lemmas), None, start.depth > 0
        news, stores, code.limits = list[Term](), 0, spec.memory
        try:
            for _ in range(_SPARE_INSTRUCTIONS + _INSTRUCTIONS_PER_OPERATION * spec.instructions):
                if code.has_returned:
                    self._terms.on_made = None
                    return found or comparison.meeting_after_a_refusal()
                if is_label:
                    self._lemmas.deadline.check()
                    self._terms.on_made = None
                    is_head = code.site.address in self._code.loop_heads
                    state = None if found and is_head and not spec.loop else comparison.meeting()
                    if found and not (state and state.homes.items() >= found.homes.items()):
                        break
                    self._code.settled |= code.newly_settled if state else {}
                    if (found := state) and (is_head or state.key in self._active):
                        break
                    self._terms.on_made, stores = news.append if found else None, code.symbolic_stores
                is_label = code.advance()
                if found and (code.symbolic_stores > stores or any(_is_new(term, matcher) for term in news)):
                    break
                news.clear()
        except Ahead:
            pass
        except (Fork, Fault, OutOfBounds, Unsupported):
            if not found:
                raise
        finally:
            self._terms.on_made = None
        return found

    def _follow(self, start: State, spec: SpecRun, matcher: Matcher) -> Iterator[State | Stuck]:
        """Runs the code along each of its paths. Yields where it meets the spec, or why it does not."""
        pending: list[Facts] = [()]
        for _ in range(_MOST_FORKS_AT_THE_END if spec.has_returned else _MOST_FORKS):
            if not pending:
                return
            path, self._lemmas.patience = spec.path.extended(more := pending.pop()), _PATIENCE
            code = CodeRun(self._code, start, path, self._call.arrays(start.depth), matcher)
            code.stack.blank = self._call.unwritten_stack(start.depth)
            try:
                if spec.has_returned:
                    self._run_to_the_end(start, spec, code)
                else:
                    state = self._run_to_a_meeting(start, spec, code, matcher)
                    yield state or Stuck("", path.facts, code.site.address)
            except Fork as fork:
                self._code.may_leak |= fork.is_on_data
                pending += [(*more, outcome) for outcome in fork.outcomes]
            except FlagsAreLive:
                if start.site.address in self._code.needing_flags:
                    yield Stuck("it reads flags that it has not set", path.facts, code.address)
                self._code.needing_flags.add(start.site.address)
                raise _Restart from None
            except (Fault, OutOfBounds, Unsupported) as error:
                yield _stuck(error, path.facts, code.address)
        for more in pending:
            yield Stuck("it takes too many paths where the spec takes one", spec.path.facts + more, code.address)

    def _successors(self, start: State) -> list[State]:
        """Returns the states at the next cut points. Every concrete run reaches one of them, or returns correctly."""
        found, pending = [], [(start.facts, 1, Stuck("", ()))]
        while pending:
            facts, cuts, first_miss = pending.pop()
            try:
                spec, matcher = self._lead(start, facts, cuts)
            except Fork as fork:
                pending += [((*facts, outcome), cuts, first_miss) for outcome in fork.outcomes]
                continue
            met, missed = list[State](), list[Stuck]()
            for outcome in self._follow(start, spec, matcher):
                if isinstance(outcome, Stuck) and spec.has_returned:
                    raise outcome
                met.append(outcome) if isinstance(outcome, State) else missed.append(outcome)
            if missed and not first_miss.reason:
                first_miss = next((replace(miss, where=spec.where) for miss in missed if miss.reason), first_miss)
            if missed and cuts == _MOST_CUTS:
                reason = "it has no loop that keeps step with the spec's"
                raise first_miss if first_miss.reason else replace(missed[0], reason=reason, where=spec.where)
            found += met
            further = [miss.facts for miss in missed] if met or not missed else [spec.path.facts]
            pending += [(each, cuts + 1, first_miss) for each in further]
        return found

    def _through_the_loop(self, entry: State) -> list[State]:
        """Finds an invariant for the loop at whose head the state stands. Returns the states that leave it."""
        assert entry.loop
        if len(self._active) == _DEEPEST:
            raise Stuck("its loops do not repeat in step with the spec's", entry.facts, entry.site.address)
        sizes = [region.size for region in self._call.regions.values()]
        limits = self._spec.program.thresholds_in(entry.loop)
        invariant, state = LoopInvariant(self._symbols, entry, self._bits, sizes, limits), entry
        self._active.append(entry.key)
        for _ in range(_MOST_ROUNDS):
            reached = self._explore(self._successors(state), entry.loop)
            arrivals = [each for each in reached if each.key == entry.key]
            if not arrivals or self._is_same(state, state := invariant.covering(arrivals)):
                self._active.pop()
                self.invariants.update([entry.key] if arrivals else [])
                return [each for each in reached if each.key != entry.key]
        raise Stuck("no invariant was found for a loop", entry.facts, entry.site.address)

    def _is_same(self, old: State, new: State) -> bool:
        words = words_of(self._symbols, [old, new], self._bits).values()
        return old.facts == new.facts and all(before == after for before, after in words)

    def _explore(self, states: Sequence[State], within: range) -> list[State]:
        """Runs states on, earliest first so that they can merge. Returns those that leave a range or close a loop."""
        waiting, left = defaultdict[Hashable, list[State]](list), list[State]()
        while True:
            for state in states:
                (waiting[state.key] if state.pc in within and state.key not in self._active else left).append(state)
            if not waiting:
                return left
            group = waiting.pop(min(waiting, key=lambda key: waiting[key][0].pc))
            run_on = self._through_the_loop if group[0].loop else self._successors
            states = [after for state in merged(self._symbols, group, self._bits) for after in run_on(state)]

    def prove(self, entry: State) -> None:
        """Raises Stuck unless every call from this state returns as the spec does."""
        while True:
            try:
                self._active.clear()
                self._explore([entry], range(len(self._spec.program.code)))
                return
            except _Restart:
                continue
            except Unsupported as error:
                raise Stuck(str(error), entry.facts) from None


def _is_new(term: Term, matcher: Matcher) -> bool:
    """Whether the code has computed data that the spec has not."""
    return term.is_secret and term.op not in ("wires", "unknown") and term not in matcher.of_spec
