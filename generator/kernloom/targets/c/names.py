"""C identifiers and comments, from a spec's own words."""

from __future__ import annotations

import re
from collections import Counter

_KEYWORDS = """
    alignas alignof and asm auto bool break case catch char class const constexpr continue default delete do
    double else enum errno explicit export extern false float for friend goto i386 if inline int linux long
    namespace new not nullptr offsetof operator or private protected public register restrict return short
    signed sizeof static struct switch template this throw true try typedef typeof union unix unsigned using
    virtual void volatile while xor NULL
"""
# Keywords of C and C++, standard types and macros, and the file's own helpers.
_RESERVED = re.compile(
    "|".join(_KEYWORDS.split()) + r"|\w+_t|\w+_(MAX|MIN|C)|(load|store|ror|sar|reveal|choose)\d+\w*|[\d_].*"
)


def identifier(name: str) -> str:
    return f"v_{name}" if _RESERVED.fullmatch(name) else name


class Names:
    """Unique within one function, so that nothing shadows."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._versions: Counter[str] = Counter()

    def fresh(self, wanted: str) -> str:
        name = stem = identifier(wanted or "t")
        while name in self._taken:
            self._versions[stem] += 1
            name = f"{stem}_{self._versions[stem]}"
        self._taken.add(name)
        return name
