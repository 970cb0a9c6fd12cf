"""Where the data folders are: inside the package when installed, beside it in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
_DATA = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent.parent

SPECS = _DATA / "specs"
RUNTIME = _DATA / "runtime"
TEMPLATES = _DATA / "templates"
