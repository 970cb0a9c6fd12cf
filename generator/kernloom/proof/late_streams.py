"""Starts a stream with unknown counters, as it would have them after any number of blocks."""

from __future__ import annotations

from typing import NamedTuple

from kernloom.spec.model import Export
from kernloom.symbolic.calls import Contexts
from kernloom.symbolic.memory import Cell, Unsupported, cells_of
from kernloom.symbolic.terms import Term, Terms


class Word(NamedTuple):
    context: str
    offset: int


class LateStream:
    """Each word that `start` leaves constant becomes unknown, but for those that the spec reveals: they steer it."""

    def __init__(self, start: Export) -> None:
        self._start, self._public = start, set[Word]()
        self._constants: dict[Word, list[Cell | None]] = {}

    def after_spec(self, export: Export, contexts: Contexts, terms: Terms) -> None:
        if export is self._start:
            names = [used.context.name for used in export.contexts.values() if used.is_written]
            words = {
                Word(name, i): contexts[name][i : i + 4] for name in names for i in range(0, len(contexts[name]), 4)
            }
            self._constants = {
                word: cells
                for word, cells in words.items()
                if word not in self._public and set(map(type, cells)) == {int}
            }
        self.after_code(export, contexts, terms)

    def after_code(self, export: Export, contexts: Contexts, terms: Terms) -> None:
        for word, cells in self._constants.items() if export is self._start else ():
            span = slice(word.offset, word.offset + 4)
            if contexts[word.context][span] != cells:
                raise Unsupported("its stream is not laid out as the spec's is")
            contexts[word.context][span] = cells_of(terms.unknown(word, 32), 4)

    def learns_from(self, revealed: list[Term]) -> bool:
        """Whether the spec has to run again, with more words left as they were."""
        public = {term.attr for term in revealed if isinstance(term.attr, Word)}
        self._public |= public
        return bool(public)
