"""results.csv: a row for each variant and failure, and a column for each knob."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable

from kernloom.exploration.report.variants import knob_names
from kernloom.exploration.results import Exploration, Failed, Point
from kernloom.text import unique

_BEFORE_KNOBS = ["spec", "cpu", "name", "code"]
_AFTER_KNOBS = [
    *("cycles", "flash_bytes", "ram_bytes", "stack_bytes", "context_bytes", "timing", "fits", "on_front", "best"),
    *("presets", "same_as", "schedule_file", "command", "error"),
]


def csv_text(exploration: Exploration) -> str:
    knobs = knob_names(exploration)
    headings: list[str] = []
    for knob in knobs:
        headings.append(unique(knob, [*_BEFORE_KNOBS, *_AFTER_KNOBS, *headings]))

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_cells([*_BEFORE_KNOBS, *headings, *_AFTER_KNOBS]))
    tried: list[Point | Failed] = [*exploration.variants, *exploration.failures]
    for variant in tried:
        facts = {"spec": exploration.spec, "cpu": exploration.cpu, **vars(variant)}
        if isinstance(variant, Point):
            best = variant.name == exploration.best
            facts.update(best=best, presets=" ".join(variant.presets), schedule_file=variant.schedule)
        row = [*map(facts.get, _BEFORE_KNOBS), *map(variant.settings.get, knobs), *map(facts.get, _AFTER_KNOBS)]
        writer.writerow(_cells(row))
    return text.getvalue()


def _cells(values: Iterable[object]) -> list[object]:
    return [_cell(value) for value in values]


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    # Without the apostrophe, a spreadsheet would run this as a formula.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value
    return value
