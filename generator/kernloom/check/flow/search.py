"""Follows concrete calls until they confirm or refute each leak that the static analysis suspects."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from kernloom.check.flow.analysis import Analysis
from kernloom.check.flow.interpreter import Suspicions
from kernloom.check.flow.watcher import Leak, Observed
from kernloom.check.leaks import follow, measure_stores
from kernloom.run.coverage import Coverage, CoveredCase
from kernloom.run.decode import Site
from kernloom.run.harness import Harness
from kernloom.spec.model import Case

_ROUNDS, _TRIES = 8, 2
_LONGEST_FOLLOWED = 400_000  # instructions


class Search:
    def __init__(self, harness: Harness, observed: Observed) -> None:
        self._harness, self._observed, self._coverage = harness, observed, Coverage(harness)
        self._followed: set[CoveredCase] = set()
        self._measured: set[CoveredCase] = set()  # the followed trials, and those run only for their footprints

    def _follow(self, trials: Iterable[CoveredCase]) -> None:
        for trial in trials:
            if trial not in self._followed:
                self._followed.add(trial)
                self._measured.add(trial)
                follow(self._harness, trial.case, trial.placement, self._observed)

    def _analyse(self) -> Suspicions:
        targets = defaultdict(list)
        for jump, target in sorted(edge for edge in self._coverage.covered if isinstance(edge, tuple)):
            targets[jump].append(target)
        return Analysis(self._harness, self._observed, targets).run()

    def _premises(self, suspicions: Suspicions) -> object:
        """Returns the observations that the analysis relied on. It need not run again until they change."""
        observed = self._observed
        footprints = [observed.footprint(site, areas) for site, areas in suspicions.indexed_stores.items()]
        return observed.public_results(), footprints

    def _unconfirmed(self, suspicions: Suspicions) -> dict[Site, Leak]:
        found = self._observed.leaks
        return {
            site: leak
            for site, leak in sorted(suspicions.leaks.items())
            if site.address not in found or found[site.address].timing < leak.timing
        }

    def _reaching(self, site: Site) -> list[CoveredCase]:
        """Returns the trials that reach a site, sorted by how often they do (most first) and then by length."""
        trials = (t for t in self._coverage.trials if site.address in t.covers and t.instructions <= _LONGEST_FOLLOWED)
        counts = {trial: trial.visits(site) for trial in trials}
        return sorted(filter(counts.get, counts), key=lambda t: (-counts[t], t not in self._measured, t.instructions))

    def _measure(self, stores: Iterable[Site]) -> None:
        """Takes the footprint of each store from the short call that runs it most often, or else from a long one."""
        for site in sorted(stores):
            reaching = self._reaching(site)
            for trial in [trial for trial in reaching if trial.is_short][:1] or reaching[-1:]:
                if trial not in self._measured:
                    self._measured.add(trial)
                    measure_stores(self._harness, trial.case, trial.placement, self._observed)

    def _try_to_confirm(self, sites: Sequence[Site]) -> None:
        """Follows two new calls for each site, one that reaches it seldom and one often, unless a new one did."""
        before = set(self._followed)
        for site in sites:
            untried = [trial for trial in self._reaching(site) if trial not in before]
            if self._followed.isdisjoint(untried):
                self._follow([*untried[-1:], *[trial for trial in untried if trial.is_short][:1]])

    def _evidence(self, suspicions: Suspicions) -> Iterator[None]:
        """Runs more calls, cheapest first, and yields after each batch so that the caller can stop early."""
        self._measure(stores := suspicions.indexed_stores)
        yield
        if self._unconfirmed(suspicions):
            self._coverage.explore_rare_cases()
            self._measure(stores)
            yield
            for _ in range(_TRIES):
                self._try_to_confirm(list(self._unconfirmed(suspicions)))
                yield

    def run(self, typical: Sequence[Case]) -> dict[Site, Leak]:
        """Returns the leaks that it could neither confirm nor rule out. Raises Unsupported as `follow` does."""
        coverage = self._coverage
        coverage.explore()
        coverage.skip_updates()
        self._follow([coverage.add(case) for case in typical])
        self._follow(coverage.chosen(coverage.wanted().difference(*(trial.covers for trial in self._followed))))
        suspicions = self._analyse()
        for _ in range(_ROUNDS):
            premises = self._premises(suspicions)
            if all(self._premises(suspicions) == premises for _ in self._evidence(suspicions)):
                break
            suspicions = self._analyse()
        return self._unconfirmed(suspicions)
