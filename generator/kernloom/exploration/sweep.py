"""Turns picks into measured points."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from kernloom.exploration import jobs
from kernloom.exploration.guide import next_picks
from kernloom.exploration.results import Failed, Limits, Point, WorkloadCall
from kernloom.exploration.space import ASSEMBLY, Pick, Space
from kernloom.exploration.subject import Subject
from kernloom.exploration.workers import Job, Workers
from kernloom.exploration.workload import Curve
from kernloom.generation.board import FlashInterface
from kernloom.generation.output.manifest import digest
from kernloom.passes.timing import Timing
from kernloom.run.toolchain import Toolchain, find_toolchain

T = TypeVar("T")

_ROUND = 12  # the fewest variants in a round; later rounds are larger, so that choosing them stays cheap
_BATCH = 256  # the most variants whose machine code is in memory at once
_MOST_DUPLICATES = 4  # the most picks that are tried for each kernel that was asked for


@dataclass
class Sweep:
    subject: Subject
    workers: Workers
    toolchain: Toolchain  # for the assembly
    flash: FlashInterface | None
    workload: list[WorkloadCall]
    contexts: set[str]  # the names of those that the workload takes
    limits: Limits
    points: dict[Pick, Point] = field(default_factory=dict)  # of the grid
    variants: list[Point] = field(default_factory=list)  # those, and the one that a search adds
    failures: list[Failed] = field(default_factory=list)
    toolchains: dict[str, Toolchain] = field(default_factory=dict)
    _tried: set[Pick] = field(default_factory=set)
    _builds: dict[Point, Job] = field(default_factory=dict)
    _first_with: dict[str, Point] = field(default_factory=dict)  # by the digest of the machine code

    def _excess(self, point: Point) -> float:
        """Adds up the shares by which a point exceeds the limits. A wrong timing verdict outweighs any size."""
        sizes = ((point.flash_bytes, self.limits.max_flash), (point.all_ram_bytes, self.limits.max_ram))
        over = sum(max(size - limit, 0) / max(limit, 1) for size, limit in sizes if limit is not None)
        return over + 1e9 * (self.limits.constant_time and point.timing != Timing.FIXED.verdict)

    def rank(self, point: Point) -> tuple[float, ...]:
        """Orders points, the winner first."""
        costs = point.cycles, point.flash_bytes, point.all_ram_bytes
        return self._excess(point), *costs, not point.schedule, not point.presets

    def _build_job(self, pick: Pick, identity: str, schedule: str | None = None) -> Job:
        name = str(dict(pick.values).get("compiler", self.toolchain.name))
        tools = self.toolchains.setdefault(name, find_toolchain(name, self.subject.core))
        return Job([self.subject.digest, identity, tools.version], (self.subject, pick, name, schedule))

    def _measured(
        self, title: str, builds: Mapping[T, Job], calls: list[WorkloadCall], errors: dict[T, str]
    ) -> dict[T, tuple[Any, Any]]:
        """Builds and times variants, and returns both results for each that does not fail."""
        built = self.workers.run(f"{title}: building", jobs.build, builds, errors)
        timings = {
            name: Job([builds[name].key, self.flash, list(map(str, calls))], (self.subject, image, self.flash, calls))
            for name, image in built.items()
        }
        profiles = self.workers.run(f"{title}: timing", jobs.measure, timings, errors)
        return {name: (built[name], profiles[name]) for name in profiles}

    def _point(self, pick: Pick, job: Job, built: dict[str, Any], profiles: list[dict[str, int]]) -> Point:
        steps = sum(map(Counter, profiles), Counter[str]())
        figures = {name: built[name] for name in ("flash_bytes", "ram_bytes", "stack_bytes", "timing")}
        context_bytes = sum(built["context_sizes"][name] for name in self.contexts)
        name, settings = f"v{len(self._builds) + 1}", dict(pick.values)
        figures |= {"cycles": steps.total(), "context_bytes": context_bytes}
        point = Point(name, pick.code, settings, steps=dict(steps.most_common()), **figures)
        point.fits, self._builds[point] = not self._excess(point), job
        first = self._first_with.setdefault(digest(json.dumps([built["contents"], context_bytes])), point)
        point.same_as = None if first is point else first.name
        return point

    def _try(self, title: str, picks: Sequence[Pick]) -> None:
        errors: dict[Pick, str] = {}
        naming = {pick: Job([self.subject.digest, pick], (self.subject, pick)) for pick in picks}
        identities = self.workers.run(f"{title}: compiling", jobs.identify, naming, errors)
        builds = {pick: self._build_job(pick, identity) for pick, identity in identities.items()}
        for pick, results in self._measured(title, builds, self.workload, errors).items():
            self.points[pick] = self._point(pick, builds[pick], *results)
            self.variants.append(self.points[pick])
        self.failures += [Failed(pick.code, dict(pick.values), errors[pick]) for pick in picks if pick in errors]
        self._tried.update(picks)

    def exhaust(self, space: Space) -> None:
        picks = list(space)
        for start in range(0, len(picks), _BATCH):
            batch = picks[start : start + _BATCH]
            self._try(f"variants {start + 1} to {start + len(batch)} of {len(picks)}", batch)

    def follow_the_front(self, space: Space, kernels: int) -> None:
        """Tries the most promising picks, round by round, until it has built this many different kernels."""
        while len(self._tried) < _MOST_DUPLICATES * kernels:
            done = len(self._first_with) + len(self.failures)
            number = min(kernels - done, max(_ROUND, done // 5), _BATCH)
            if number <= 0 or not (picks := next_picks(space, self.points, self._tried, number)):
                return
            self._try(f"{done} of {kernels} kernels", picks)

    def search(self, seconds: float, folder: Path) -> dict[str, str]:
        """Searches from the best assembly on every worker, adds the best point, and returns its schedule's file."""
        if not (candidates := [pick for pick in self.points if pick.code == ASSEMBLY]):
            return {}
        pick, errors = min(candidates, key=lambda pick: self.rank(self.points[pick])), dict[Any, str]()
        task = (self.flash, self.workload, self.limits.max_flash, seconds)
        key = [self.subject.digest, pick, self.flash, list(map(str, self.workload)), self.limits.max_flash, seconds]
        searches = {seed: Job([key, seed], (self.subject, pick, *task, seed)) for seed in range(self.workers.count)}
        texts = self.workers.run(f"searching for {seconds:g} s", jobs.improve, searches, errors, seconds).values()
        builds = {text: self._build_job(pick, digest(text), text) for text in texts}
        measured = self._measured("schedules", builds, self.workload, errors)
        if not (found := {self._point(pick, builds[text], *results): text for text, results in measured.items()}):
            cause = errors[next(iter(builds), 0)]
            self.failures.append(Failed(pick.code, dict(pick.values), f"the search failed: {cause}"))
            return {}
        self.variants.append(best := min(found, key=lambda p: (self._excess(p), p.cycles, p.flash_bytes)))
        name = f"schedule-{digest(found[best])[:8]}.json"  # It is named by its content, so that none replaces another.
        best.same_as, best.schedule = None, (folder / name).as_posix()
        return {name: found[best]}

    def add_curves(self, points: Sequence[Point], curve: Curve) -> None:
        builds, lengths = {p: self._builds[p] for p in points}, [call.arguments[curve.name] for call in curve.calls]
        for point, (_, profiles) in self._measured("curves", builds, curve.calls, {}).items():
            point.curve = [(length, sum(steps.values())) for length, steps in zip(lengths, profiles, strict=True)]
