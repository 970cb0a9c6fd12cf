"""kernloom.toml: the kernels that a project keeps."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from kernloom.errors import KernloomError, unknown
from kernloom.files import read_toml, require_format
from kernloom.variant import Request

PROJECT = Path("kernloom.toml")
_FORMAT = 1
_TEXT_KEYS = ("output", "cpu", "preset", "prefix", "api", "board", "schedule")


def _request(table: dict[str, Any], folder: Path) -> Request:
    for key, value in table.items():
        if key not in ("spec", *_TEXT_KEYS, "set"):
            raise unknown("key", key, ("spec", *_TEXT_KEYS, "set"))
        if key in _TEXT_KEYS and not isinstance(value, str):
            raise KernloomError(f"{key} must be a string")
    if missing := [key for key in ("spec", "output") if not table.get(key)]:
        raise KernloomError(f"{missing[0]} is missing")
    specs = table["spec"] if isinstance(table["spec"], list) else [table["spec"]]
    if not all(isinstance(spec, str) for spec in specs):
        raise KernloomError("spec must be a string, or a list of strings")
    if not isinstance(settings := table.get("set", {}), dict):
        raise KernloomError("set must be a table, as in set = { unroll = 4 }")
    # A project may have been written on Windows.
    output, *specs = (path.replace("\\", "/") for path in (table["output"], *specs))
    optional = {key: table[key].replace("\\", "/") for key in _TEXT_KEYS[1:] if key in table}
    return Request(
        tuple(specs), folder / output, optional.pop("cpu", None), settings=settings, folder=folder, **optional
    )


def read_project(path: Path) -> list[Request]:
    if not path.exists():
        raise KernloomError(f"there is no {path}; name a spec and -o DIR, or list kernels in that file")
    document = read_toml(path)
    require_format(document, _FORMAT, path)
    if extra := set(document) - {"format", "kernel"}:
        raise KernloomError(f"{path}: {unknown('key', min(extra), ('format', '[[kernel]]'))}")
    tables = document.get("kernel")
    if not tables or not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise KernloomError(f"{path}: it needs at least one [[kernel]] table")
    requests: list[Request] = []
    for number, table in enumerate(tables, 1):
        try:
            request = _request(table, path.parent)
            if any(other.output.resolve() == request.output.resolve() for other in requests):
                raise KernloomError(f"an earlier kernel has the output {table['output']}; list both specs in one")
        except KernloomError as error:
            raise KernloomError(f"{path}, kernel {number}: {error}") from None
        requests.append(request)
    return requests
