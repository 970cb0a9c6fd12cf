"""Keeps a user's words as plain text inside the files that Kernloom writes."""

from __future__ import annotations

import re
import unicodedata


def comment_text(text: str) -> str:
    """One ASCII line that can neither end a /* */ comment nor splice or nest one."""
    letters = "".join(c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    line = re.sub(r"\s+", " ", letters).strip().encode("ascii", "backslashreplace").decode()
    line = re.sub(r"[\x00-\x1f\x7f]", " ", line)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", line).rstrip("\\ ")
