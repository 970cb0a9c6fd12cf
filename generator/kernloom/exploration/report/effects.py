"""What each knob does, judged by pairs of variants that differ in it alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from kernloom.exploration.report.variants import telling_knobs
from kernloom.exploration.results import Exploration, Point
from kernloom.settings import Choice


@dataclass(frozen=True)
class Change:
    """In per cent of the value before, except for `median_amount`."""

    median: float
    low: float
    high: float
    median_amount: float


@dataclass(frozen=True)
class Effect:
    code: str
    before: Choice
    after: Choice
    pairs: int
    cycles: Change
    flash: Change


def knob_effects(exploration: Exploration) -> dict[str, list[Effect]]:
    # A search changes the code without a knob, so its gain would be credited to one.
    points = [point for point in exploration.variants if point.schedule is None]
    return {knob: _effects_of(knob, points) for knob in telling_knobs(exploration, points)}


def _effects_of(knob: str, points: Sequence[Point]) -> list[Effect]:
    points = [point for point in points if knob in point.settings]
    seen = dict.fromkeys(point.settings[knob] for point in points)
    values: list[Choice] = [*sorted(v for v in seen if isinstance(v, int)), *(v for v in seen if isinstance(v, str))]
    rank = {value: index for index, value in enumerate(values)}

    alike: defaultdict[object, dict[int, Point]] = defaultdict(dict)
    for point in points:
        other_settings = frozenset(item for item in point.settings.items() if item[0] != knob)
        alike[point.code, other_settings].setdefault(rank[point.settings[knob]], point)

    # Each is compared with the first of its group only: all pairs would be quadratic in a knob's values.
    pairs: defaultdict[tuple[str, int, int], list[tuple[Point, Point]]] = defaultdict(list)
    for group in alike.values():
        first, *others = sorted(group)
        for other in others:
            pairs[group[first].code, first, other].append((group[first], group[other]))

    return [
        Effect(
            code,
            values[first],
            values[other],
            len(found),
            _change([(before.cycles, after.cycles) for before, after in found]),
            _change([(before.flash_bytes, after.flash_bytes) for before, after in found]),
        )
        for (code, first, other), found in sorted(pairs.items())
    ]


def _change(pairs: Sequence[tuple[int, int]]) -> Change:
    percents = [100 * (after - before) / max(before, 1) for before, after in pairs]
    return Change(median(percents), min(percents), max(percents), median(after - before for before, after in pairs))
