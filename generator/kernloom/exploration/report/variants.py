"""Compares the variants of an exploration: which are distinct, which knobs vary, and what each knob does."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import median

from kernloom.base.settings import Choice
from kernloom.exploration.results import Exploration, Failed, Point

CODE_NAMES = {"assembly": "assembly", "c": "C"}


def distinct_variants(exploration: Exploration) -> list[Point]:
    """Returns one point for each distinct machine code, with the presets of its duplicates, the fastest first."""
    originals: dict[str, str] = {}
    groups: defaultdict[str, list[Point]] = defaultdict(list)
    for point in exploration.variants:
        original = originals[point.name] = originals.get(point.same_as, point.same_as) if point.same_as else point.name
        groups[original].append(point)

    def stand_in(group: list[Point]) -> Point:
        # A duplicate may be the one that the results name, and then the reader looks for that name.
        point = max(group, key=lambda p: (p.name in (exploration.best, exploration.closest), p.on_front))
        presets = list(dict.fromkeys(preset for p in group for preset in p.presets))
        curve = point.curve or next((p.curve for p in group if p.curve), [])
        return replace(point, presets=presets, curve=curve, on_front=any(p.on_front for p in group))

    return sorted(map(stand_in, groups.values()), key=lambda point: (point.cycles, point.flash_bytes))


def badges(exploration: Exploration, point: Point) -> list[str]:
    titles = {exploration.best: ["best"], exploration.closest: ["closest"]}
    return titles.get(point.name, []) + point.presets


def knob_names(exploration: Exploration) -> list[str]:
    """Lists all knobs, starting with those that were varied."""
    tried: list[Point | Failed] = [*exploration.variants, *exploration.failures]
    return list(dict.fromkeys([*exploration.knobs, *(knob for variant in tried for knob in variant.settings)]))


def telling_knobs(exploration: Exploration, points: Iterable[Point]) -> list[str]:
    """Lists the knobs that were varied, or that have more than one value anyway, as the C compiler may."""
    values = defaultdict(set)
    for point in points:
        for knob, value in point.settings.items():
            values[knob].add(value)
    return [knob for knob in knob_names(exploration) if knob in exploration.knobs or len(values[knob]) > 1]


@dataclass(frozen=True)
class Change:
    """How a figure changes over some pairs, in per cent of its old value, except for `median_amount`."""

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
    """Measures what each knob does, from pairs of variants that differ in that knob alone."""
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
