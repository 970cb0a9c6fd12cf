"""Finds the lines of values in valid JSON or TOML, since neither parser keeps them."""

from __future__ import annotations

import json
import re
import tomllib
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

Keys = tuple[str | int, ...]  # from the top of a document down to one value

_JSON_TOKEN = re.compile(r'(?P<string>"[^"\\]*(?:\\.[^"\\]*)*")(?P<is_key>\s*:)?|[][{},]|[^][{},\s]+')


def json_lines(text: str, depth: int) -> Iterator[tuple[Keys, int]]:
    """Yields the keys and the line of each value that has at most `depth` keys."""
    keys, line, position = list[str | int](), 1, 0
    for token in _JSON_TOKEN.finditer(text):
        if token["is_key"]:
            keys[-1] = json.loads(token["string"])
        elif token[0] in ("]", "}"):
            keys.pop()
        elif token[0] != ",":
            if len(keys) <= depth:
                line, position = line + text.count("\n", position, token.start()), token.start()
                yield tuple(keys), line
            if token[0] in ("[", "{"):
                keys.append(0 if token[0] == "[" else "")
        elif isinstance(keys[-1], int):
            keys[-1] += 1


def json_line(text: str, keys: Keys) -> int | None:
    return next((line for found, line in json_lines(text, len(keys)) if found == keys), None)


def _has(value: Any, keys: Keys) -> bool:
    for key in keys:
        if key not in (value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()):
            return False
        value = value[key]
    return True


def toml_line(text: str, keys: Keys) -> int | None:
    """Finds the line on which the statement starts that gives `keys` a value."""
    lines = text.split("\n")

    def is_given_by(line: int) -> bool:
        """Parses the file up to the end of the statement that this line is part of."""
        for end in range(line, len(lines) + 1):
            with suppress(tomllib.TOMLDecodeError):
                return _has(tomllib.loads("\n".join(lines[:end])), keys)
        return False

    return bisect_left(range(len(lines)), True, key=is_given_by) if is_given_by(len(lines)) else None
