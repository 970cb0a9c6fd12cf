"""Chooses what to try next in a grid that is too large to try whole.

It starts from the presets, and changes one knob of a measured point at a time. What a change will do is estimated
from the most similar pair that differs by just that change. The choice depends on the figures alone, so a sweep
gives the same points on every machine.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from math import log
from typing import NamedTuple

from kernloom.base.settings import Choice
from kernloom.exploration.results import Point, pareto_front
from kernloom.exploration.space import C, Pick, Space
from kernloom.passes.timing import VERDICTS

_MOST_VALUES = 8  # If a knob has more, a step tries those at distances 1, 2, 4 and so on.
_MOST_PAIRS = 24  # how many of the latest pairs are searched for the most similar
_DOUBT = 0.002  # how much better than its estimate a point may be, for each other knob in which the pair differs
_DOUBT_OF_EFFECT = 0.15  # and as a share of the effect itself


class _Change(NamedTuple):
    knob: str
    old: Choice
    new: Choice


def _costs(point: Point) -> tuple[float, float]:
    return log(max(point.cycles, 1)), log(max(point.flash_bytes, 1))


def _changes(pick: Pick, space: Space) -> Iterator[_Change]:
    for knob, old in pick.values:
        values = space.choices[pick.code][knob]
        at = values.index(old)
        near = [at + sign * (1 << i) for i in range(len(values).bit_length()) for sign in (1, -1)]
        places = range(len(values)) if len(values) <= _MOST_VALUES else [i for i in near if 0 <= i < len(values)]
        yield from (_Change(knob, old, values[place]) for place in places if place != at)


class _Estimates:
    def __init__(self, points: Mapping[Pick, Point]) -> None:
        families: dict[tuple[str, Pick], dict[Choice, Point]] = defaultdict(dict)
        self._pairs: dict[_Change, list[tuple[Point, Point]]] = defaultdict(list)
        for pick, point in points.items():
            for knob, value in pick.values:
                family = families[knob, pick.with_value(knob, "")]
                for other_value, other in family.items():
                    self._pairs[_Change(knob, other_value, value)].append((other, point))
                    self._pairs[_Change(knob, value, other_value)].append((point, other))
                family[value] = point

    def of(self, parent: Point, change: _Change) -> tuple[float, float, str] | None:
        """Estimates log cycles, log flash and the verdict optimistically, if such a change was ever measured."""

        def distance(pair: tuple[Point, Point]) -> int:
            others = pair[0].settings
            return sum(others.get(name) != value for name, value in parent.settings.items())

        if not (pairs := self._pairs.get(change)):
            return None
        before, after = min(pairs[-_MOST_PAIRS:], key=distance)
        effects = [new - old for old, new in zip(_costs(before), _costs(after), strict=True)]
        doubt = _DOUBT * distance((before, after))
        cycles, flash = (
            now + effect - doubt - _DOUBT_OF_EFFECT * abs(effect)
            for now, effect in zip(_costs(parent), effects, strict=True)
        )
        return cycles, flash, parent.timing if before.timing == after.timing else after.timing


def _lead(cycles: float, flash: float, front: list[tuple[float, float]]) -> float:
    """Measures how far a point is ahead of the front. A cycle counts for more than a byte."""
    return min((max(2 * (c - cycles), f - flash) for c, f in front), default=1.0)


def next_picks(space: Space, points: Mapping[Pick, Point], tried: Collection[Pick], number: int) -> list[Pick]:
    if seeds := [seed for seed in dict.fromkeys(space.seeds) if seed not in tried]:
        return seeds[:number]
    fronts = {
        verdict: list(map(_costs, pareto_front(p for p in points.values() if p.timing in VERDICTS[: rank + 1])))
        for rank, verdict in enumerate(VERDICTS)
    }
    fitting = list(map(_costs, pareto_front(point for point in points.values() if point.fits)))
    estimates, scores, unknown = _Estimates(points), dict[Pick, float](), dict[tuple[str, Choice], Pick]()
    seen = {value for pick in tried for value in pick.values}
    for pick in dict.fromkeys([*space.seeds, *points]):
        for change in _changes(pick, space):
            if (candidate := pick.with_value(change.knob, change.new)) in tried:
                continue
            if pick in points and (estimate := estimates.of(points[pick], change)):
                cycles, flash, verdict = estimate
                lead = _lead(cycles, flash, fronts[verdict])
                lead = max(lead, _lead(cycles, flash, fitting)) if points[pick].fits else lead
                scores[candidate] = max(lead, scores.get(candidate, lead))
            elif pick in space.seeds and (
                pick.code != C or (change.knob, change.new) not in seen or len(space.choices) == 1
            ):
                unknown.setdefault((change.knob, change.new), candidate)
            else:
                scores.setdefault(candidate, -1)
    # A change that has no estimate yet is made alone first, so that later rounds have one.
    return list(dict.fromkeys([*unknown.values(), *sorted(scores, key=lambda pick: -scores[pick])]))[:number]
