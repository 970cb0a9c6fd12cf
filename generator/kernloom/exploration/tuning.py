"""Picks the three presets from a sweep."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from math import log

import tomlkit

from kernloom.base.errors import CheckError
from kernloom.base.files import read_text
from kernloom.base.settings import Choice
from kernloom.exploration.results import Point, pareto_front
from kernloom.generation.presets import FORMAT, preset_table, presets_path
from kernloom.generation.variant import Request, settings_of
from kernloom.passes.timing import VERDICTS
from kernloom.spec.model import Spec


def _knee(front: Sequence[Point]) -> Point:
    """Finds the point that is furthest below the straight line between the ends, on logarithmic axes."""
    small, fast = front[0], front[-1]
    if small is fast:
        return small
    more_flash, more_cycles = log(fast.flash_bytes / small.flash_bytes), log(small.cycles / fast.cycles)
    return min(
        front,
        key=lambda p: log(p.flash_bytes / small.flash_bytes) / more_flash + log(p.cycles / fast.cycles) / more_cycles,
    )


def _presets_among(points: Sequence[Point], flash_cap: int | None) -> dict[str, Point]:
    """Picks the three presets, so that none has a weaker timing verdict than the default one."""
    if not (allowed := [p for p in points if p.fits and (flash_cap is None or p.flash_bytes <= flash_cap)]):
        raise CheckError("no variant is within the limits and the spec's flash cap, so no preset was saved")
    balanced = _knee(pareto_front(allowed))
    front = pareto_front(p for p in allowed if VERDICTS.index(p.timing) <= VERDICTS.index(balanced.timing))
    return {"fast": front[-1], "balanced": balanced, "small": front[0]}


def with_rows(spec: Spec, request: Request, presets: Mapping[str, Mapping[str, Choice]]) -> str:
    """Returns the text of the spec's presets file, with these values as the rows of one CPU or board."""
    path, target = presets_path(spec), request.described_board.name if request.described_board else request.cpu
    document = tomlkit.parse(read_text(path) if path.exists() else f"format = {FORMAT}\n")
    defaults = {name: knob.default for name, knob in settings_of(spec, request.cpu).items()}
    defaults.pop("secret_indices", None)  # only a user can relax it
    for preset, values in presets.items():
        table, row = document.setdefault(preset, tomlkit.table()), tomlkit.inline_table()
        shared = defaults | preset_table(spec, preset)
        row.update({name: value for name, value in values.items() if name in defaults and value != shared[name]})
        table[target] = row
    return tomlkit.dumps(document)


def with_presets(spec: Spec, request: Request, points: Sequence[Point]) -> str:
    """Returns that text with the rows picked from the points of a sweep."""
    picks = _presets_among(points, spec.flash_cap)
    return with_rows(spec, request, {preset: point.settings for preset, point in picks.items()})
