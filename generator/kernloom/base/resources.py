"""Locates the data folders: inside the package when installed, beside it in a checkout."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent.parent
_DATA = PACKAGE / "data" if (PACKAGE / "data").is_dir() else PACKAGE.parent.parent

SPECS = _DATA / "specs"
RUNTIME = _DATA / "runtime"
TEMPLATES = _DATA / "templates"
