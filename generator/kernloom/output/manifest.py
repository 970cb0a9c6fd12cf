"""kernloom.json: what a folder was made from, and which of its files are Kernloom's."""

from __future__ import annotations

import hashlib
import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from kernloom.documents import field_of, read_json
from kernloom.errors import KernloomError
from kernloom.files import read_text, require_format
from kernloom.settings import Choice
from kernloom.spec.model import Spec
from kernloom.variant import Request, Variant
from kernloom.version import __version__

MANIFEST = "kernloom.json"
_FORMAT = 1


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def digest_of_spec(spec: Spec) -> str:
    """Of the file, and of the parts that it imports."""
    return digest("".join(digest(read_text(path)) for path in spec.sources))


@dataclass
class Entry:
    spec: str  # a built-in name, or a path from the folder
    sha256: str | None  # of a user's spec
    prefix: str
    settings: dict[str, Choice]


@dataclass
class Manifest:
    version: str
    cpu: str
    preset: str
    api: str | None
    specs: list[Entry]
    files: dict[str, str]  # each one's SHA-256, with LF line ends
    board: str | None = None  # whose presets were used
    schedule: str | None = None  # the saved one that the assembly came from

    def text(self) -> str:
        return json.dumps({"format": _FORMAT, **asdict(self)}, indent=2) + "\n"


def manifest_of(request: Request, variants: list[Variant], files: Mapping[str, str]) -> Manifest:
    entries = [
        Entry(v.locator, digest_of_spec(v.spec) if v.locator.endswith(".py") else None, v.prefix, v.settings)
        for v in variants
    ]
    hashes = {name: digest(text) for name, text in sorted(files.items())}
    return Manifest(
        __version__,
        request.cpu,
        request.preset,
        request.api,
        entries,
        hashes,
        request.board and request.locator(request.board, ".toml"),
        request.schedule and request.locator(request.schedule),
    )


def _parse(document: Any) -> Manifest:
    entries = [
        Entry(
            field_of(e, "spec", str),
            field_of(e, "sha256", str, None),
            field_of(e, "prefix", str),
            field_of(e, "settings", dict),
        )
        for e in field_of(document, "specs", list)
    ]
    if not entries:
        raise KernloomError("it lists no spec")
    files = field_of(document, "files", dict)
    for name in files:
        # These names decide what may be removed, so none may lead out of the folder.
        if not re.fullmatch(r"\w[\w.]*", name):
            raise KernloomError(f"{name!r} is not the name of a generated file")
    version, cpu, preset = (field_of(document, name, str) for name in ("version", "cpu", "preset"))
    api, board, schedule = (field_of(document, name, str, None) for name in ("api", "board", "schedule"))
    return Manifest(version, cpu, preset, api, entries, files, board, schedule)


def read_manifest(folder: Path) -> Manifest | None:
    path, advice = folder / MANIFEST, "restore it, or generate into an empty folder"
    if not path.exists():
        return None
    try:
        document = read_json(path)
    except KernloomError as error:
        raise KernloomError(f"{error}; it is damaged, so {advice}") from None
    require_format(document, _FORMAT, path)
    try:
        return _parse(document)
    except KernloomError as error:
        raise KernloomError(f"{path} is damaged ({error}); {advice}") from None
