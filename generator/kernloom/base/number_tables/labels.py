"""Puts the rows of a table in the order that their labels give, or refuses if that order is in doubt."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from kernloom.base.errors import KernloomError

# A label is a number, with the word before it and any letters after it: `K8`, `S-box 1`, `pi[0]`, `k8_table`.
_LABEL = re.compile(r"(?<!\w)(?:([^\W\d]\w{0,60}?)[ \"':=#(\[-]{0,4})?(\d{1,2})([^\W\d]{0,60})(?!\w|-bit)")
# These words name a row wherever they stand. The last three are a Cyrillic K and the Russian for node and row.
_ROW_WORD = re.compile(r"(k|s|h|pi|\u03c0|row|(s_?)?box|\u043a|узел|строка)_?", re.IGNORECASE)
_LONE_NUMBER = re.compile(r"\W{0,20}\d+\W{0,20}")
_ROW = "row"


class Span(NamedTuple):
    """A piece of a file, with its offset and its first line. A remark is one that holds no values, so maybe labels."""

    text: str
    start: int
    line: int
    is_comment: bool = False


class _Label(NamedTuple):
    span: Span
    number: int
    is_certain: bool  # The word or its place shows that it is meant as a row's label.


Row = list[Span]


def _labels_in(remark: Span, rows: int) -> Iterator[tuple[str, _Label]]:
    """Yields each label with its pattern, which the labels of the other rows would share."""
    (text, start, line, _), position = remark, 0
    for match in _LABEL.finditer(text):
        line, position = line + text.count("\n", position, match.start()), match.start()
        word, number, ending = match[1] or "", int(match[2]), match[3]
        is_named = bool(_ROW_WORD.fullmatch(word)) and not ending
        if word or number <= rows:
            is_certain = is_named or bool(_LONE_NUMBER.fullmatch(text))
            label = _Label(Span(match[0], start + position, line), number, is_certain)
            yield _ROW if is_named else f"{word}#{ending}".lower(), label


def _owners(labels: Sequence[_Label], rows: Sequence[Row]) -> list[int]:
    """Finds each label's row: the only one on its line, or else the next, unless the labels follow their rows."""
    starts = [row[0].start for row in rows]
    rows_before = [bisect_left(starts, label.span.start) for label in labels]
    follows = min(rows_before) > 0 and max(rows_before) == len(rows)
    owners = []
    for label, count in zip(labels, rows_before, strict=True):
        beside = [index for index, row in enumerate(rows) if row[0].line <= label.span.line <= row[-1].line]
        owners.append(beside[0] if len(beside) == 1 else min(count - follows, len(rows) - 1))
    return owners


class _Series:
    """The labels that share one pattern, such as K1 to K8. They give at most one order."""

    def __init__(self, labels: list[_Label], rows: Sequence[Row], is_in_comments: bool) -> None:
        self.labels, self._rows, self._is_in_comments = labels, rows, is_in_comments
        self._owned = list(zip(_owners(labels, rows), labels, strict=True))
        self.is_constant = len({label.number for label in labels}) == 1
        self.flaw = next(self._flaws(), None)

    def _flaws(self) -> Iterator[tuple[int, str]]:
        """Yields the line and the cause of each reason why these labels give no order."""
        by_row, by_number = dict[int, _Label](), dict[int, int]()
        for row, label in self._owned:
            if (other := by_row.setdefault(row, label)).number != label.number:
                yield label.span.line, f"one row is labelled both {other.span.text} and {label.span.text}"
            if by_number.setdefault(label.number, row) != row:
                yield label.span.line, f"two rows are labelled {label.span.text}"
        for index, values in enumerate(self._rows):
            if index not in by_row:
                yield values[0].line, f"this row has no label, but another is labelled {self.labels[0].span.text}"
        if len({b - a for a, b in pairwise(sorted(by_number))}) > 1:
            yield self.labels[0].span.line, f"the labels skip a number: {', '.join(map(str, sorted(by_number)))}"
        if 1 < min(by_number) < len(self._rows):
            yield self.labels[0].span.line, f"the labels start at {min(by_number)}, and not at 0 or 1"

    @property
    def order(self) -> list[int]:
        return [row for _, row in sorted({(label.number, row) for row, label in self._owned})]

    def contradicts(self, order: Sequence[int], is_settled: bool) -> bool:
        """Tells whether flawed labels cast doubt on `order`, which other labels gave if it `is_settled`."""
        first, count = self.labels[0], len(self._rows)
        if not any(label.is_certain for label in self.labels) and (self._is_in_comments or self.is_constant):
            return False
        if len(self.labels) == 1 and first.span.line < self._rows[0][0].line:
            # A title may have a number. One that names the last row suggests that the rows run backwards.
            return not is_settled and first.number in (count - 1, count) and first.number > 1
        if is_settled and self.is_constant and len(self.labels) >= count:
            return False
        base = min(1, *(label.number for label in self.labels))
        agrees = all(order.index(row) == label.number - base for row, label in self._owned)
        return not (agrees and (self._is_in_comments or is_settled))


def labelled_order(rows: Sequence[Row], remarks: Sequence[Span], source: str) -> list[int]:
    """Returns the indices of the rows in order. Rows without labels keep the order of the file."""

    def doubt(line: int, cause: str) -> KernloomError:
        advice = "give each row one label, or remove them all and put the first row first"
        return KernloomError(f"{source}:{line}: the order of the rows is in doubt, since {cause}; {advice}")

    if len(rows) == 1:
        return [0]
    groups, backwards = defaultdict[tuple[str, bool], list[_Label]](list), list[_Label]()
    for remark in sorted(remarks, key=lambda remark: remark.start):
        labels = list(_labels_in(remark, len(rows)))
        named = [label for pattern, label in labels if pattern == _ROW]
        is_beside_a_row = any(row[0].line == remark.line for row in rows)
        if remark.is_comment and len({label.number for label in named}) > 1 and not is_beside_a_row:
            # A heading such as "K8 down to K1" describes the whole table.
            if named[0].number > named[-1].number:
                backwards.append(named[0])
            continue
        for pattern, label in labels:
            groups[pattern, remark.is_comment].append(label)
    series = [_Series(labels, rows, is_in_comments) for (_, is_in_comments), labels in groups.items()]
    whole = [each for each in series if not each.flaw]
    order = whole[0].order if whole else list(range(len(rows)))
    for each in series:
        if not each.flaw and each.order != order:
            names = f"{whole[0].labels[0].span.text} and {each.labels[0].span.text}"
            raise doubt(each.labels[0].span.line, f"the labels that start with {names} give different orders")
        if each.flaw and each.contradicts(order, bool(whole)):
            raise doubt(*each.flaw)
    if backwards and not whole:
        raise doubt(backwards[0].span.line, f"this heading puts {backwards[0].span.text} first, but no row has a label")
    return order
