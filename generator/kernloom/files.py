"""Reads users' text files as people really save them."""

from __future__ import annotations

import codecs
import lzma
import tomllib
from pathlib import Path
from typing import Any

from kernloom.errors import KernloomError

_XZ_MAGIC = b"\xfd7zXZ\x00"


def read_text(path: Path) -> str:
    """UTF-8, UTF-16 or Windows-1252, with or without a byte-order mark, any line ends, plain or .xz."""
    try:
        data = path.read_bytes()
        data = lzma.decompress(data) if data.startswith(_XZ_MAGIC) else data
    except OSError as error:
        raise KernloomError(f"{path}: {(error.strerror or 'cannot be read').lower()}") from None
    except lzma.LZMAError:
        raise KernloomError(f"{path}: the .xz file is damaged") from None
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        text = data.decode("utf-16", "replace")
    elif 0 in data[:2]:
        text = data.decode("utf-16-be" if data[0] == 0 else "utf-16-le", "replace")
    else:
        try:
            text = data.decode("utf-8-sig")
        except UnicodeDecodeError:
            text = data.decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise KernloomError(f"{path}: not valid TOML: {error}") from None


def require_format(document: Any, newest: int, path: Path) -> None:
    found = document.get("format") if isinstance(document, dict) else None
    if type(found) is not int or found < 1:
        raise KernloomError(f"{path}: its format number is missing; this version writes `format = {newest}`")
    if found > newest:
        raise KernloomError(f"{path}: format {found} needs a newer Kernloom; this one reads up to {newest}")
