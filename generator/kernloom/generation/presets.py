"""Finds the knob values of a preset: in the presets files of a spec and its family, or by general rules."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kernloom.base.documents import read_toml
from kernloom.base.errors import KernloomError, unknown
from kernloom.base.settings import PRESETS, Choice, Setting
from kernloom.generation.board import Board
from kernloom.passes.options import COMPILER_KNOBS
from kernloom.spec.loader import family_in, load_spec
from kernloom.spec.model import Spec
from kernloom.targets import CPUS, backend_of, with_relatives

FORMAT = 1
_GENERAL_RULES: dict[str, dict[str, Choice]] = {
    "fast": {"inline": "outer", "conversions": "inline"},
    "balanced": {},
    "small": {"goal": "size", "conversions": "call"},
}


def _by_general_rules(preset: str, board: Board | None, settings: Mapping[str, Setting]) -> dict[str, Choice]:
    values = dict(_GENERAL_RULES[preset])
    factors = [c for c in settings["unroll"].choices if isinstance(c, int)] if "unroll" in settings else []
    if factors and preset != "balanced":
        values["unroll"] = max(factors) if preset == "fast" else min(factors)
    if board and board.flash_interface.wait_states and preset != "small":
        values["table_memory"] = "ram"
    return values


def presets_path(spec: Spec) -> Path:
    return spec.path.with_suffix(".presets.toml")


def _files_of(spec: Spec) -> list[Path]:
    """Returns the presets files that apply to a spec: its family's, and then its own, which overrides that."""
    paths = family_in(spec.path.parent).get(spec.path), presets_path(spec)
    return [path for path in dict.fromkeys(paths) if path and path.exists()]


def _table_in(path: Path, preset: str, followed: tuple[Path, ...] = ()) -> dict[str, Any]:
    """Reads one preset's keys and rows from a file. They override those of the file that its `same_as` names."""
    document = read_toml(path, FORMAT)
    if not isinstance(table := document.get(preset, {}), dict):
        raise KernloomError(f"{path}: [{preset}] must be a table of knobs")
    if (name := document.get("same_as")) is None:
        return table
    if not isinstance(name, str) or not (other := path.parent / name).is_file():
        raise KernloomError(f"{path}: same_as must name a presets file, from this one's folder, and {name!r} is none")
    if other.resolve() in (followed := (*followed, path.resolve())):
        raise KernloomError(f"{path}: same_as leads back to {other.name}")
    return _table_in(other, preset, followed) | table


def preset_table(spec: Spec, preset: str) -> dict[str, Any]:
    """Returns what a spec's files say of one preset: knob values for all targets, and rows for single targets."""
    return {key: value for path in _files_of(spec) for key, value in _table_in(path, preset).items()}


def _is_a_knob_elsewhere(name: str, spec: Spec) -> bool:
    """Tells whether the knob exists for another spec, for other values of the parameters, or on another CPU."""
    return (
        name in COMPILER_KNOBS
        or name in load_spec(spec.path, purpose="list").settings
        or any(name in backend_of(cpu).knobs for cpu in CPUS)
    )


def _keys_for(cpu: str, board: Board | None) -> list[str]:
    """Lists the rows that may serve a target, the best first."""
    return [*([board.name] if board else []), *with_relatives(cpu)]


def is_tuned(spec: Spec, cpu: str, board: Board | None) -> bool:
    """Tells whether a spec's files say anything of any preset for this target."""
    entries = (entry for preset in PRESETS for entry in preset_table(spec, preset).items())
    return any(name in _keys_for(cpu, board) or not isinstance(value, dict) for name, value in entries)


def preset_values(
    spec: Spec, preset: str, cpu: str, board: Board | None, settings: Mapping[str, Setting]
) -> dict[str, Choice]:
    """Returns a preset's values for the knobs in `settings`, with the board's row or else that of the nearest CPU."""
    if preset not in PRESETS:
        raise unknown("preset", preset, PRESETS)
    table, targets = preset_table(spec, preset), _keys_for(cpu, board)
    shared = {name: value for name, value in table.items() if not isinstance(value, dict)}
    row = next((table[name] for name in targets if name in table), None)
    try:
        if not shared.keys().isdisjoint(targets):
            raise KernloomError(f"[{preset}] must be a table of knobs")
        values = shared | (row or {}) if shared or row is not None else _by_general_rules(preset, board, settings)
        for name in values:
            if name not in settings and not _is_a_knob_elsewhere(name, spec):
                raise unknown("knob", name, settings)
            if name in settings and settings[name].kind != "knob":
                raise KernloomError(f"{name} changes results, so no preset may set it")
        return {name: settings[name].parse(value) for name, value in values.items() if name in settings}
    except KernloomError as error:
        raise KernloomError(f"{' or '.join(map(str, _files_of(spec) or [spec.path]))}: {error}") from None
