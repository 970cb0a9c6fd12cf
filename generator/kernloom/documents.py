"""Takes typed fields out of a JSON or TOML document that a user may have edited."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from kernloom.errors import KernloomError
from kernloom.files import read_text

_KINDS = {int: "a whole number", str: "a string", list: "a list", dict: "a table", bool: "true or false"}
REQUIRED: Any = object()


def field_of(table: Any, key: str, kind: type, default: Any = REQUIRED) -> Any:
    value = table.get(key) if isinstance(table, dict) else None
    if value is None and default is not REQUIRED:
        return default
    if type(value) is not kind or (type(value) is int and value < 0):
        raise KernloomError(f"{key} must be given as {_KINDS[kind]}")
    return value


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise KernloomError(f"{path}:{error.lineno}: not valid JSON: {error.msg}") from None
    except (RecursionError, ValueError):
        raise KernloomError(f"{path}: not valid JSON: it is nested too deeply, or a number is too long") from None
