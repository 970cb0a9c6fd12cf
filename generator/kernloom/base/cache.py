"""Remembers results on disk, by their content and by Kernloom's own code."""

from __future__ import annotations

import hashlib
import json
import os
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from kernloom.base.resources import PACKAGE, SPECS, TEMPLATES

T = TypeVar("T")


@cache
def own_digest() -> str:
    """Hashes Kernloom's own code, since the version number does not change with every edit."""
    files = [path for path in PACKAGE.rglob("*.py") if SPECS not in path.parents] + list(TEMPLATES.rglob("*.*"))
    return hashlib.sha256(b"".join(sorted(path.read_bytes().replace(b"\r", b"") for path in files))).hexdigest()


class Cache:
    """Keeps results on disk. A damaged entry counts as missing, and a folder that cannot be written only costs time."""

    def __init__(self, name: str) -> None:
        import platformdirs  # This is late so that a device's machine need not have it.

        self._folder = Path(os.environ.get("KERNLOOM_CACHE") or platformdirs.user_cache_dir("kernloom"), name)

    def _path(self, key: Any) -> Path:
        return self._folder / hashlib.sha256(json.dumps([own_digest(), key]).encode()).hexdigest()

    def get(self, key: Any) -> Any:
        with suppress(OSError, ValueError, zlib.error):
            return json.loads(zlib.decompress(self._path(key).read_bytes()))
        return None

    def put(self, key: Any, value: Any) -> None:
        with suppress(OSError):
            (path := self._path(key)).parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(zlib.compress(json.dumps(value).encode()))

    def remember(self, key: Any, make: Callable[[], T]) -> T:
        if (value := self.get(key)) is None:
            self.put(key, value := make())
        return cast(T, value)
