"""Reads the JSON and TOML documents that a user may have edited, and names the line of each mistake."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from kernloom.base.errors import KernloomError, about, unknown
from kernloom.base.files import JSON_FILE, TOML_FILE, read_text
from kernloom.base.positions import Keys, json_line, toml_line

_DEEPEST_KEY = 1000
_KINDS = {int: "a whole number", str: "a string", list: "a list", dict: "a table", bool: "true or false"}
_REQUIRED: Any = object()


def parse_json(text: str, path: Path) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        cause = error.msg.removesuffix(" at").removesuffix(" starting")
        raise KernloomError(f"{path}:{error.lineno}: not valid JSON at column {error.colno}: {cause}") from None
    except (MemoryError, RecursionError, ValueError):
        raise KernloomError(f"{path}: not valid JSON: it is nested too deeply, or a number is too long") from None


def read_json(path: Path) -> Any:
    return parse_json(read_text(path, JSON_FILE), path)


def read_toml(path: Path, newest_format: int | None = None) -> dict[str, Any]:
    """Reads a TOML file. With `newest_format`, the file must state a format that is no newer."""
    text = read_text(path, TOML_FILE)
    try:
        if any(line.count(".") > _DEEPEST_KEY for line in text.split("\n")):
            raise RecursionError  # The parser's time and memory grow with the square of a dotted key's depth.
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"\(at line (\d+)", str(error))
        line = place[1] if place else text.rstrip("\n").count("\n") + 1
        hint = "; write paths with /" if "Unescaped" in str(error) or "Invalid hex" in str(error) else ""
        raise KernloomError(f"{path}:{line}: not valid TOML: {error}{hint}") from None
    except (RecursionError, ValueError):
        raise KernloomError(f"{path}: not valid TOML: it is nested too deeply, or a number is too long") from None
    if newest_format:
        require_format(document, newest_format, path)
    return document


def field_of(table: Any, key: str, kind: type, default: Any = _REQUIRED) -> Any:
    """Returns a field that must be of this kind. Only a field with a default may be missing."""
    value = table.get(key) if isinstance(table, dict) else None
    if value is None and default is not _REQUIRED:
        return default
    if type(value) is not kind or (type(value) is int and value < 0):
        raise KernloomError(f"{key} must be given as {_KINDS[kind]}").at(key)
    return value


def strings_of(table: Any, key: str) -> tuple[str, ...]:
    """Returns a list of strings, for which a single string may stand."""
    values = value if isinstance(value := table.get(key, []), list) else [value]
    if not all(isinstance(value, str) for value in values):
        raise KernloomError(f"{key} must be given as a string, or a list of strings").at(key)
    return tuple(values)


def settings_in(table: Any, key: str) -> dict[str, int | str]:
    settings: dict[str, int | str] = field_of(table, key, dict, {})
    for name, value in settings.items():
        if type(value) not in (int, str):
            raise KernloomError(f"the setting {name!r} must be given as a whole number or a string").at(key, name)
    return settings


def refuse_other_keys(table: dict[str, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            raise unknown("key", key, known).at(key)


def place_of(path: Path, keys: Keys) -> str:
    """Returns `path:line` for a field, or for the nearest table around it if the field is missing."""
    text = read_text(path)
    line_of = json_line if text.lstrip().startswith("{") else toml_line
    lines = (line_of(text, keys[:depth]) for depth in range(len(keys), 0, -1))
    return f"{path}:{next(filter(None, lines), 1)}"


@contextmanager
def blaming(path: Path, advice: str = "") -> Iterator[None]:
    """Starts the message of an error in the block with the line of the field that it is `about`."""
    try:
        yield
    except KernloomError as error:
        raise KernloomError(f"{place_of(path, error.keys)}: {error}{advice}") from None


def require_format(document: Any, newest: int, path: Path) -> None:
    found = document.get("format") if isinstance(document, dict) else None
    with blaming(path), about("format"):
        if type(found) is not int or found < 1:
            raise KernloomError(f"`format` is missing or not a whole number; this version's is {newest}")
        if found > newest:
            raise KernloomError(f"format {found} needs a newer Kernloom; this one reads up to {newest}")
