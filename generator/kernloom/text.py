"""Keeps a user's words as plain text inside the files that Kernloom writes."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Sequence
from itertools import count

from kernloom.ir.nodes import Function


def comment_text(text: str) -> str:
    """One ASCII line that can neither end a /* */ comment nor splice or nest one."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    line = re.sub(r"\s+", " ", letters).strip().encode("ascii", "backslashreplace").decode()
    line = re.sub(r"[\x00-\x1f\x7f]", " ", line)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", line).rstrip("\\ ")


def unique(name: str, taken: Collection[str]) -> str:
    """`name`, or else the first of `name_2`, `name_3` and so on that is free."""
    return next(candidate for n in count(1) if (candidate := name if n == 1 else f"{name}_{n}") not in taken)


def symbols_of(functions: Sequence[Function], prefix: str) -> dict[Function, str]:
    """Exports keep their names. Routines may share one, and then get a number."""
    symbols: dict[Function, str] = {}
    for function in sorted(functions, key=lambda function: not function.exported):
        symbols[function] = unique(f"{prefix}_{function.name}", [*symbols.values(), f"{prefix}_selftest"])
    return symbols


def plain_word(text: str) -> str:
    """Safe inside a C string, and one word in a report."""
    return re.sub(r"[^\w.+-]+", "_", text, flags=re.ASCII)
