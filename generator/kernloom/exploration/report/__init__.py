"""Turns an exploration into files for people: a page, a spreadsheet and a picture."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import is_dataclass
from functools import cache
from math import copysign, sqrt
from typing import Any

from jinja2 import FileSystemLoader, Template

from kernloom.base.frames import environment
from kernloom.base.resources import TEMPLATES
from kernloom.base.text import unique
from kernloom.exploration.report.charts import curve_chart, front_chart, front_picture
from kernloom.exploration.report.variants import (
    CODE_NAMES,
    badges,
    distinct_variants,
    knob_effects,
    knob_names,
    telling_knobs,
)
from kernloom.exploration.results import Exploration, Failed, Limits, Point

_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_BEFORE_KNOBS = ["spec", "cpu", "name", "code"]
_AFTER_KNOBS = [
    *("cycles", "flash_bytes", "ram_bytes", "stack_bytes", "context_bytes", "timing", "fits", "on_front", "best"),
    *("presets", "same_as", "schedule_file", "command", "error"),
]


def _printable(value: Any) -> Any:
    """Escapes the characters that XML or UTF-8 cannot hold, such as a compiler's colours or a path's stray bytes."""
    if isinstance(value, str):
        return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], value.replace("\r\n", "\n"))
    if isinstance(value, list):
        return [_printable(item) for item in value]
    if isinstance(value, dict):
        return {_printable(key): _printable(item) for key, item in value.items()}
    return type(value)(**_printable(vars(value))) if is_dataclass(type(value)) else value


def _page_text(exploration: Exploration, points: Sequence[Point]) -> str:
    winner = next((point for point in points if point.name == (exploration.best or exploration.closest)), None)
    charts = {"front": front_chart(exploration, points), "curves": curve_chart(exploration, points)} if points else {}
    details = [_details(exploration, point) for point in points]
    return _template().render(
        exploration=exploration,
        points=points,
        winner=winner,
        limits=_limits_in_words(exploration.limits),
        knobs=telling_knobs(exploration, exploration.variants),
        effects=knob_effects(exploration),
        code_names=CODE_NAMES,
        for_script={"variants": details, "first": points.index(winner) if winner else 0, "charts": charts},
        vega=_vega_script() if points else "",
    )


@cache
def _vega_script() -> str:
    """Returns the script that defines `vegaEmbed`. Bundling it takes most of a report's time."""
    import vl_convert

    return vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;")


def _details(exploration: Exploration, point: Point) -> dict[str, object]:
    """Describes a point to the page's script. Maps become pairs, since JavaScript reorders and reserves keys."""
    return {
        "name": point.name,
        "badges": badges(exploration, point),
        "code": CODE_NAMES[point.code],
        "cycles": point.cycles,
        "flash": point.flash_bytes,
        "ram": point.all_ram_bytes,
        "timing": point.timing,
        "fits": point.fits,
        "settings": [(knob, str(value)) for knob, value in point.settings.items()],
        "steps": sorted(point.steps.items(), key=lambda step: -step[1]),
        "command": point.command,
        "hasCurve": bool(point.curve),
    }


def _limits_in_words(limits: Limits) -> list[str]:
    sizes = {"flash": limits.max_flash, "RAM": limits.max_ram}
    words = [f"{memory} ≤ {size:,} B" for memory, size in sizes.items() if size is not None]
    return [*words, "constant time"] if limits.constant_time else words


def _signed(value: float, decimals: int = 0) -> str:
    return f"{value:+,.{decimals}f}".replace("-", "\N{MINUS SIGN}") if value else "0"


def _bar_position(percent: float) -> str:
    """Places 0% in the middle of a bar and ±100% at its ends. The square root lets small changes show."""
    return f"{50 + 50 * copysign(sqrt(min(abs(percent) / 100, 1)), percent):.1f}%"


@cache
def _template() -> Template:
    html = environment().overlay(loader=FileSystemLoader(TEMPLATES / "report"), autoescape=True)
    html.filters = html.filters | {"grouped": "{:,}".format, "signed": _signed, "bar_position": _bar_position}
    html.policies = html.policies | {"json.dumps_kwargs": {"separators": (",", ":")}}
    return html.get_template("page.html.j2")


def _csv_text(exploration: Exploration) -> str:
    """Makes a spreadsheet with a row for each variant and failure, and a column for each knob."""
    knobs = knob_names(exploration)
    headings: list[str] = []
    for knob in knobs:
        headings.append(unique(knob, [*_BEFORE_KNOBS, *_AFTER_KNOBS, *headings]))

    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_cell, [*_BEFORE_KNOBS, *headings, *_AFTER_KNOBS]))
    tried: list[Point | Failed] = [*exploration.variants, *exploration.failures]
    for variant in tried:
        facts = {"spec": exploration.spec, "cpu": exploration.cpu, **vars(variant)}
        if isinstance(variant, Point):
            best = variant.name == exploration.best
            facts.update(best=best, presets=" ".join(variant.presets), schedule_file=variant.schedule)
        row = [*map(facts.get, _BEFORE_KNOBS), *map(variant.settings.get, knobs), *map(facts.get, _AFTER_KNOBS)]
        writer.writerow(map(_cell, row))
    return text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, bool):
        return str(value).lower()
    # Without the apostrophe, a spreadsheet would run this as a formula.
    if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")):
        return "'" + value
    return value


def report_files(exploration: Exploration) -> dict[str, str]:
    """Returns the text of each file, by its name."""
    import vl_convert  # It is large, and only a report needs it.

    points = distinct_variants(exploration := _printable(exploration))
    return {
        "report.html": _page_text(exploration, points),
        "results.csv": _csv_text(exploration),
        "front.svg": vl_convert.vegalite_to_svg(front_picture(exploration, points), allowed_base_urls=[]) + "\n",
    }
