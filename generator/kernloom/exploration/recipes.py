"""How to generate a point again: by a command, or by an entry in kernloom.toml."""

from __future__ import annotations

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit

from kernloom.exploration.results import Point
from kernloom.exploration.space import BUILD_KNOBS, C
from kernloom.settings import DEFAULT_PRESET
from kernloom.variant import Request


def request_for(point: Point, base: Request) -> Request:
    """It names every knob, so that it outlasts a change of the presets."""
    knobs = {name: value for name, value in point.settings.items() if name not in BUILD_KNOBS}
    request = replace(base, preset=DEFAULT_PRESET, settings={**base.settings, **knobs})
    if point.schedule:
        return replace(request, settings={}, schedule=point.schedule)
    return replace(request, chosen_cpu="c", board=None) if point.code == C else request


def _fields(request: Request) -> dict[str, str]:
    target = {"board": request.board} if request.board else {"cpu": request.cpu}
    optional = {"prefix": request.prefix, "schedule": request.schedule}
    return target | {name: value for name, value in optional.items() if value}


def _not_an_option(path: str | Path) -> str:
    return f"./{path}" if str(path).startswith("-") else str(path)


def command_for(request: Request) -> str:
    words = ["kernloom", "generate", _not_an_option(request.specs[0])]
    words += [word for name, value in _fields(request).items() for word in (f"--{name}", value)]
    words += [word for name, value in request.settings.items() for word in ("--set", f"{name}={value}")]
    return shlex.join([*words, "-o", str(request.output)])


def project_entry_for(request: Request) -> str:
    entry: dict[str, Any] = {"spec": request.specs[0], "output": request.output.as_posix(), **_fields(request)}
    if request.settings:
        entry["set"] = tomlkit.inline_table()
        entry["set"].update(request.settings)
    return tomlkit.dumps({"kernel": [entry]})
