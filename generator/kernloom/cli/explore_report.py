"""The result of `explore` as text."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from kernloom.cli.reports import table
from kernloom.settings import Choice

if TYPE_CHECKING:
    from kernloom.exploration.results import Exploration, Point

_MOST_FAILURES = 5


def _spelt(settings: Mapping[str, Choice]) -> str:
    return " ".join(f"{name}={value!r}" if " " in str(value) else f"{name}={value}" for name, value in settings.items())


def _rows(result: Exploration, points: Sequence[Point]) -> Iterator[str]:
    usual: dict[str, Choice] = {}
    for name in result.knobs:
        values = [point.settings[name] for point in points if name in point.settings]
        usual |= {name: max(values, key=values.count)} if len(values) == len(points) else {}
    figures = [["", "cycles", "flash", "RAM", "stack"]]
    notes = [["", ""]]
    for p in points:
        mark = "best" if p.name == result.best else "" if p.fits else "over"
        figures.append(
            [mark, *(f"{n:,}" for n in (p.cycles, p.flash_bytes, p.ram_bytes + p.context_bytes, p.stack_bytes))]
        )
        own = {name: value for name, value in p.settings.items() if name in result.knobs and usual.get(name) != value}
        tags = [*p.presets, *["C"] * (p.code == "c"), *["searched"] * bool(p.schedule)]
        notes.append([p.timing, (f"({', '.join(tags)}) " if tags else "") + _spelt(own)])
    yield from (a + b for a, b in zip(table(figures, left=1), table(notes, left=2), strict=True))
    yield from [f"Unless a row says otherwise: {_spelt(usual)}"] * bool(usual)


def exploration(result: Exploration, output: str) -> Iterator[str]:
    where = f"{result.board}, with its wait states" if result.board else f"{result.cpu}, at zero wait states"
    kernels = sum(not point.same_as for point in result.variants)
    yield f"{result.spec}: modelled cycles of {' + '.join(map(str, result.workload))} on {where}."
    yield f"Built and checked {kernels:,} different kernels, from a grid of {result.grid_points:,} points."
    shown = [result.point(name) for name in dict.fromkeys([*result.front, result.best or result.closest]) if name]
    if shown:
        yield from ("", "The Pareto front:", *_rows(result, sorted(shown, key=lambda point: point.flash_bytes)), "")
    if result.best and result.project_entry:
        best = result.point(result.best)
        cost = f"{best.cycles:,} cycles in {best.flash_bytes:,} bytes"
        yield f"{Path(output, 'best')} holds the fastest that fits: {cost}."
        if best.code == "c":
            yield f"It is portable C. Compile it with {best.settings['compiler']} {best.settings['cflags']}."
        yield from ("To generate it again:", f"  {result.command}", "or in kernloom.toml:")
        yield from (f"  {line}" for line in result.project_entry.splitlines())
    yield f"The report is {Path(output, 'report.html')}."


def problems(result: Exploration) -> Iterator[str]:
    for failed in result.failures[:_MOST_FAILURES]:
        yield f"warning: the {failed.code} of {_spelt(failed.settings)} failed: {failed.error}"
    if len(result.failures) > _MOST_FAILURES:
        yield f"warning: {len(result.failures) - _MOST_FAILURES} more variants failed; the report lists them"
    if result.closest:
        point, limits = result.point(result.closest), result.limits
        sizes = (("flash", point.flash_bytes, limits.max_flash), ("RAM", point.all_ram_bytes, limits.max_ram))
        reasons = [
            f"takes {size:,} bytes of {what}, {size - limit:,} too many"
            for what, size, limit in sizes
            if limit is not None and size > limit
        ]
        reasons += [f"has {point.timing}"] * (limits.constant_time and point.timing != "constant time")
        yield f"nothing fits. The closest {' and '.join(reasons)}:\n  {point.command}"
    elif not result.ok:
        yield "every variant failed"
