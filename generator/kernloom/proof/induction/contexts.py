"""The invariant of each context: what it can hold after any sequence of calls.

It covers what every call leaves behind, and each function is proved from all of it. So a stream is proved from every
state that its functions can reach.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence

import numpy as np

from kernloom.ir.nodes import U32
from kernloom.proof.induction.arithmetic import FALSE, TRUE, Arithmetic, Formula, conjunction, disjunction, negation
from kernloom.proof.induction.forms import Form
from kernloom.proof.induction.merging import bit_names
from kernloom.proof.induction.reading import Reader
from kernloom.spec.arguments import Context, Stream
from kernloom.symbolic import wires
from kernloom.symbolic.terms import Term, Terms, Value

WordAt = Callable[[int], Value]  # gives the word at an offset of one context
IN_SPEC, IN_CODE = 0, 1
_FEW_VALUES, _MOST_RAISES = 4, 1
_Word = tuple[int, int]  # a side and an offset


class _Values:
    """The values that a revealed word can have: a few that are listed, or else all up to a limit."""

    def __init__(self, limits: Sequence[int]) -> None:
        self._limits, self.seen = limits, frozenset[int]()
        self._raised_in: set[Arithmetic] = set()  # the proofs that have raised its limit

    def add(self, value: int, proof: Arithmetic | None = None) -> None:
        if proof and len(self.seen) > _FEW_VALUES:
            self._raised_in.add(proof)
            value = U32.mask if len(self._raised_in) > _MOST_RAISES else value  # It counts up slowly, without end.
        self.seen |= {value}
        if len(self.seen) > _FEW_VALUES:
            limit = next(n for n in self._limits if n >= max(self.seen))
            self.seen = frozenset([*range(_FEW_VALUES), limit])

    def contain(self, arithmetic: Arithmetic, word: Form) -> Formula:
        if len(self.seen) > _FEW_VALUES:
            return arithmetic.is_natural(word * -1 + max(self.seen))
        return disjunction(arithmetic.is_zero(word - value) for value in sorted(self.seen))


class ContextInvariant:
    """Starts as strong as it can be, and is weakened by what each call leaves.

    A word that the spec reveals is limited to some values, for each mark that makes a stream live. Any other word may
    hold anything, as long as it is the same on both sides. Where the code has a layout of its own, as for bitsliced
    round keys, the invariant says which of its bits equal which of the spec's.
    """

    def __init__(self, context: Context, code_size: int, public: set[int], marks: set[int], limits: Collection[int]):
        """`public` has the offsets of the revealed words, and `limits` are constants that may bound them."""
        self.code_size, self.public, is_stream = code_size, public, isinstance(context, Stream)
        self._mark_at = 4 * context.mark_at if isinstance(context, Stream) else context.size
        steps = sorted({U32.mask, *limits, *(n - 1 for n in limits if n)})
        self._values = {  # by mark and offset. A context that is no stream has the mark 0.
            mark: {at: _Values(steps) for at in sorted(public) if at < self._mark_at}
            for mark in (sorted(marks - {0}) if is_stream else [0])
        }
        self.relaid: set[int] = set()  # the offsets of the words that are not the same on both sides
        # What each call has left. A stream may also be all zeros.
        self._outcomes: list[tuple[WordAt, WordAt]] = [(lambda at: 0, lambda at: 0)] if is_stream else []
        self._layout: dict[_Word, list[tuple[_Word | None, int, int]]] = {}  # each bit's source, number and inversion

    def _values_under(self, mark: int) -> dict[int, _Values]:
        return self._values.get(mark) or self._values.get(0, {})

    def version(self, mark: int) -> object:
        """Changes whenever the invariant is weakened for the functions that have this mark."""
        return [values.seen for values in self._values_under(mark).values()], self._layout

    def expect(self, contents: bytes) -> None:
        """Takes in what a test has seen in the context, which saves proving a function again after each weakening."""
        words = np.frombuffer(contents.ljust(self._mark_at + 4, b"\0"), "<u4", self._mark_at // 4 + 1).tolist()
        for at, values in self._values_under(words[-1]).items():
            values.add(words[at // 4])

    def _is_live(self, reader: Reader, word_at: WordAt, mark: int) -> Formula:
        return TRUE if 0 in self._values else reader.is_equal(word_at(self._mark_at), mark)

    def assumed(self, reader: Reader, word_at: WordAt, mark: int) -> Formula:
        """Returns what a function with this mark may assume on entry."""
        limited = (
            x.contain(reader.arithmetic, reader.number_of(word_at(at))) for at, x in self._values_under(mark).items()
        )
        return disjunction([negation(self._is_live(reader, word_at, mark)), conjunction(limited)])

    def relaid_word(self, terms: Terms, word: _Word, unknown: Callable[[_Word], Term]) -> Value:
        """Returns what one of the relaid words holds on one side."""
        used, codes = dict[Term, int](), []
        for source, bit, is_inverted in self._layout[word]:
            codes.append(
                is_inverted | (wires.code_of(used.setdefault(unknown(source), len(used)), bit) if source else 0)
            )
        return terms.wired(wires.pattern_of(tuple(codes)), list(used))

    def _find_layout(self) -> None:
        owners: dict[tuple[int, ...], tuple[_Word | None, int, int]] = {(0,) * len(self._outcomes): (None, 0, 0)}
        self._layout = {}
        for word in sorted((side, at) for side in (IN_SPEC, IN_CODE) for at in self.relaid):
            bits = self._layout[word] = []
            values = (outcome[word[0]](word[1]) for outcome in self._outcomes)
            for bit, names in enumerate(zip(*(bit_names(value, 32) for value in values), strict=True)):
                is_inverted = names[0] & 1
                source = owners.setdefault(tuple([name ^ is_inverted for name in names]), (word, bit, is_inverted))
                bits.append((*source[:2], source[2] ^ is_inverted))

    def admit(
        self, reader: Reader, before: WordAt | None, after: tuple[WordAt, WordAt], relaid: Collection[int]
    ) -> None:
        """Weakens the invariant until it covers what a call has left in the spec and in the code.

        `before` gives the words on entry, unless the call creates the context.
        """
        arithmetic, word_at = reader.arithmetic, after[IN_SPEC]
        for mark, words in self._values.items():
            for at, values in words.items():
                is_kept = FALSE
                if before:
                    is_kept = conjunction(
                        [self._is_live(reader, before, mark), reader.is_equal(before(at), word_at(at))]
                    )
                is_new, word = (
                    conjunction([self._is_live(reader, word_at, mark), negation(is_kept)]),
                    reader.number_of(word_at(at)),
                )
                while example := arithmetic.example(
                    reader.facts, conjunction([is_new, negation(values.contain(arithmetic, word))]), [word]
                ):
                    values.add(example[0], arithmetic)
        self._outcomes.append(after)
        self.relaid.update(relaid)
        self._find_layout()
