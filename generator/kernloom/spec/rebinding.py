"""Catches Python names that try to carry a value through a run-time loop or branch.

A word made inside such a block refuses to be used outside it. That leaves the two cases here, in which no
new word is made: `a, b = b, a`, and a Python counter.
"""

from __future__ import annotations

from kernloom.base.errors import SourceError, spec_frame
from kernloom.spec.words import Word


class Locals:
    """A snapshot of the local variables of the spec's innermost Python function."""

    def __init__(self) -> None:
        self._frame = spec_frame()
        self._values = dict(self._frame.f_locals)

    def _changes(self) -> list[tuple[str, object, object]]:
        now = self._frame.f_locals
        return [(name, old, now[name]) for name, old in self._values.items() if now.get(name, old) is not old]

    def refuse_rebound_words(self, where: tuple[str, int]) -> None:
        for name, old, new in self._changes():
            if all(isinstance(word, Word) and word.scope.is_open for word in (old, new)):
                raise SourceError(f"`{name}` is rebound inside this run-time block; make it a Var", where)

    def refuse_changed_numbers(self, where: tuple[str, int]) -> None:
        for name, old, new in self._changes():
            if type(old) is int and type(new) is int and old != new:
                raise SourceError(f"the Python int `{name}` changes in this run-time loop; use a Var", where)
