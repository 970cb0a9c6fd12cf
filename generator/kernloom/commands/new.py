"""Writes a small working spec to start from."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

from kernloom.base.errors import KernloomError
from kernloom.base.frames import fill
from kernloom.generation.prefixes import WINDOWS_DEVICES

_LONGEST_NAME = 64


def new(name: str | Path) -> Path:
    """Writes `name`.py, which may lie in a folder, and returns its path. It never overwrites."""
    folder, stem = os.path.split(str(name).removesuffix(".py"))
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", stem) or len(stem) > _LONGEST_NAME:
        raise KernloomError(
            f"{stem!r} cannot start C names; use a letter, then up to {_LONGEST_NAME - 1} letters, digits, _ or -"
        )
    if stem in sys.stdlib_module_names or stem == "kernloom":
        raise KernloomError(f"{stem}.py would hide Python's module {stem} from scripts beside it; try my_{stem}")
    if WINDOWS_DEVICES.fullmatch(stem.lower()):
        raise KernloomError(f"Windows allows no file named {stem}; try my_{stem}")
    path, text = Path(folder, f"{stem}.py"), fill("spec.py", name=stem)
    if os.path.lexists(path):
        raise KernloomError(f"{path} already exists; choose another name")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise KernloomError(f"{error.filename or path}: {(error.strerror or 'cannot be written').lower()}") from None
    return path
