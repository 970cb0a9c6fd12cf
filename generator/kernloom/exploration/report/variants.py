"""Which variants and knobs a report shows, and what it calls them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from kernloom.exploration.results import Exploration, Failed, Point

CODE_NAMES = {"assembly": "assembly", "c": "C"}


def distinct_variants(exploration: Exploration) -> list[Point]:
    """One point for each machine code, with the presets of its duplicates. The fastest comes first."""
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
    return (
        ["best"] * (point.name == exploration.best) + ["closest"] * (point.name == exploration.closest) + point.presets
    )


def knob_names(exploration: Exploration) -> list[str]:
    """The varied ones first."""
    tried: list[Point | Failed] = [*exploration.variants, *exploration.failures]
    return list(dict.fromkeys([*exploration.knobs, *(knob for variant in tried for knob in variant.settings)]))


def telling_knobs(exploration: Exploration, points: Iterable[Point]) -> list[str]:
    """Those that were varied, or that have more than one value anyway, as C's compiler may."""
    values = defaultdict(set)
    for point in points:
        for knob, value in point.settings.items():
            values[knob].add(value)
    return [knob for knob in knob_names(exploration) if knob in exploration.knobs or len(values[knob]) > 1]
