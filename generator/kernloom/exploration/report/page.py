"""report.html: fills its frame."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from math import copysign, sqrt

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from kernloom.exploration.report.charts import curve_chart, front_chart
from kernloom.exploration.report.effects import knob_effects
from kernloom.exploration.report.variants import CODE_NAMES, badges, telling_knobs
from kernloom.exploration.report.vega import browser_script
from kernloom.exploration.results import Exploration, Limits, Point
from kernloom.resources import TEMPLATES


def page_text(exploration: Exploration, points: Sequence[Point]) -> str:
    winner_name = exploration.best or exploration.closest
    winner_index = next((index for index, point in enumerate(points) if point.name == winner_name), None)
    for_script = {
        "variants": [_details(exploration, point) for point in points],
        "first": winner_index or 0,
        "charts": {"front": front_chart(exploration, points), "curves": curve_chart(exploration, points)}
        if points
        else {},
    }
    return (
        _environment()
        .get_template("page.html.j2")
        .render(
            exploration=exploration,
            points=points,
            winner=None if winner_index is None else points[winner_index],
            limits=_limits_in_words(exploration.limits),
            knobs=telling_knobs(exploration, exploration.variants),
            effects=knob_effects(exploration),
            code_names=CODE_NAMES,
            for_script=for_script,
            vega=browser_script() if points else "",
        )
    )


def _details(exploration: Exploration, point: Point) -> dict[str, object]:
    """Pairs and not objects, whose keys JavaScript would reorder or take for its own."""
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
    return words + ["constant time"] * limits.constant_time


def _signed(value: float, decimals: int = 0) -> str:
    return f"{value:+,.{decimals}f}".replace("-", "\N{MINUS SIGN}") if value else "0"


def _bar_position(percent: float) -> str:
    """No change is in the middle, and ±100% at the ends. The root lets a small change show beside a large one."""
    return f"{50 + 50 * copysign(sqrt(min(abs(percent) / 100, 1)), percent):.1f}%"


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(TEMPLATES / "report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(grouped="{:,}".format, signed=_signed, bar_position=_bar_position)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    return environment
