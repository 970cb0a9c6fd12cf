"""Gives a stream symbolic counters, to model its state after any number of blocks."""

from __future__ import annotations

from typing import NamedTuple

from kernloom.spec.arguments import Updates
from kernloom.spec.model import Export
from kernloom.symbolic.calls import Contexts
from kernloom.symbolic.memory import Cell, Unsupported, cells_of
from kernloom.symbolic.terms import Term, Terms


class _ContextWord(NamedTuple):
    context: str
    offset: int


class LateStream:
    """Makes each word symbolic that `start` leaves constant, except those that the spec reveals to control its flow."""

    def __init__(self, start: Export) -> None:
        self._start, self._public = start, set[_ContextWord]()
        self._constants: dict[_ContextWord, list[Cell | None]] = {}

    def after_spec(self, export: Export, contexts: Contexts, terms: Terms) -> None:
        if export is self._start:
            names = [used.context.name for used in export.contexts.values() if used.is_written]
            self._constants = {}
            for word in (_ContextWord(name, at) for name in names for at in range(0, len(contexts[name]), 4)):
                cells = contexts[word.context][word.offset : word.offset + 4]
                if word not in self._public and set(map(type, cells)) == {int}:
                    self._constants[word] = cells
        self.after_code(export, contexts, terms)

    def after_code(self, export: Export, contexts: Contexts, terms: Terms) -> None:
        for word, cells in self._constants.items() if export is self._start else ():
            span = slice(word.offset, word.offset + 4)
            if contexts[word.context][span] != cells:
                raise Unsupported("its stream is not laid out as the spec's is")
            contexts[word.context][span] = cells_of(terms.unknown(word, 32), 4)

    def counters_after(self, export: Export, contexts: Contexts) -> list[Cell]:
        """Returns the symbolic words that a call has updated. A wrong one would show only in some later block."""
        updated = {used.context.name for used in export.contexts.values() if isinstance(used, Updates)}
        words = [contexts[name][offset : offset + 4] for name, offset in self._constants if name in updated]
        return [cell or 0 for word in words for cell in word]

    def learns_from(self, revealed: list[Term]) -> bool:
        """Records the revealed words, which must stay constant. Returns whether the spec has to run again."""
        public = {term.attr for term in revealed if isinstance(term.attr, _ContextWord)}
        self._public |= public
        return bool(public)
