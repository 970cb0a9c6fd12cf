"""Finds the rows of a table in a text, whether it is source code, JSON, CSV or plain lines."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_left

from kernloom.base.number_tables.labels import Row, Span

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|(?://|#|--\s|%)[^\n]*", re.DOTALL)
# A key ends in `=` or `:`. It is a quoted string, the start of a line, or one word.
_KEY = re.compile(
    r""""[^"\n]{0,80}"\s?:|^[^\n={,]{0,200}=|^[^\n:{,]{0,200}:|(?<![\w.\]])(?:\.?\w{1,80}|\[\w{1,9}\]){1,3}+ *[:=]""",
    re.MULTILINE,
)
_INNER_BRACKETS = re.compile(r"[{\[(]([^][{}()]*)[}\])]")
_TOKEN = re.compile(r"[^\s,;|\"'{}\[\]()]+")
NUMBER = re.compile(r"(0x|\$)?([0-9a-f]+)(h?)[ul]*", re.IGNORECASE)
_FLOAT = re.compile(r"\d{1,3}(\.\d+|(\.\d+)?e[+-]\d\d?)", re.IGNORECASE)
_ANY_VALUE = re.compile(r"\d+|\b[a-fA-F]\b")
_BARE_LABEL = re.compile(r"[^\W\d]\D{0,30}\d{1,2}\.?|\d{1,2}\.")


def _blank(text: str) -> str:
    return re.sub(r".", " ", text)


def _plain(token: str) -> str:
    """Turns `4.0` and `4.0e+00`, as spreadsheets and NumPy write a whole number, into `4`."""
    return f"{float(token):.0f}" if _FLOAT.fullmatch(token) and float(token).is_integer() else token


def _is_number(token: Span) -> bool:
    return bool(NUMBER.fullmatch(token.text))


class TableText:
    """Splits a file into rows of values, and the remarks around them."""

    def __init__(self, text: str, rows: int, columns: int) -> None:
        self._text, self._count, self._columns = unicodedata.normalize("NFKC", text), rows, columns
        self._digits = len(f"{columns - 1:x}")
        self._line_ends = [match.start() for match in re.finditer("\n", self._text)]
        self._run = re.compile(rf"(0x)?[0-9a-f]{{{max(3, columns * self._digits // 2)}}}", re.IGNORECASE)
        self.remarks: list[Span] = []
        self._text = _COMMENT.sub(
            lambda match: self._set_aside(match.start(), match.end(), is_comment=True), self._text
        )
        self._text = _KEY.sub(lambda match: self._set_aside(*match.span()), self._text)
        self.rows = self._bracketed_rows() or self._rows_by_line()
        self._remove_header_and_labels()
        self._split_rows()
        self._forget_table_name()

    def _span(self, text: str, start: int) -> Span:
        return Span(text, start, bisect_left(self._line_ends, start) + 1)

    def _tokens(self, start: int, end: int) -> Row:
        return [self._span(_plain(match[0]), match.start()) for match in _TOKEN.finditer(self._text, start, end)]

    def _has_values(self, tokens: Row) -> bool:
        enough = max(2, self._columns // 2)
        return sum(map(_is_number, tokens)) >= enough or any(self._run.match(token.text) for token in tokens)

    def _set_aside(self, start: int, end: int, is_comment: bool = False) -> str:
        """Keeps this text as a remark, and returns blanks to take its place."""
        text, rows, columns = self._text[start:end], self._count, self._columns
        dimensions = rf"(\[\w*\])?\[ *({columns}|{rows * columns}) *\]"
        words = re.sub(dimensions, lambda match: _blank(match[0]), text) if columns > rows else text
        # A row that was commented out labels no other row.
        lines = [
            _blank(line) if len(_ANY_VALUE.findall(line)) >= max(columns, 8) else line for line in words.split("\n")
        ]
        self.remarks.append(self._span("\n".join(lines), start)._replace(is_comment=is_comment))
        return _blank(text)

    def _bracketed_rows(self) -> list[Row]:
        """Takes what the innermost brackets hold as rows, if there are several and no values lie outside them."""
        spans = [match.span(1) for match in _INNER_BRACKETS.finditer(self._text)]
        spans = [span for span in spans if self._has_values(self._tokens(*span))]
        edges = [0, *(edge for span in spans for edge in span), len(self._text)]
        gaps = list(zip(edges[::2], edges[1::2], strict=True))
        if len(spans) < 2 or any(self._has_values(self._tokens(*gap)) for gap in gaps):
            return []
        for gap in gaps:
            self._set_aside(*gap)
        return [self._tokens(*span) for span in spans]

    def _rows_by_line(self) -> list[Row]:
        """Takes each line of values as a row. A line of words, such as a title, counts as a comment."""
        rows = []
        for line in re.finditer(r".+", self._text):
            tokens = self._tokens(*line.span())
            if self._has_values(tokens) or (tokens and all(map(_is_number, tokens))):
                rows.append(tokens)
            elif tokens:
                self._set_aside(*line.span(), is_comment=True)
        return rows

    def _is_header(self, row: Row) -> bool:
        """Whether a row numbers the columns. Unlike the identity, it has a caption or is one row too many."""
        columns = self._columns
        caption, cells = row[:-columns], [token.text.lower().removeprefix("0x").lstrip("0") for token in row[-columns:]]
        counts = [[format(first + i, base).lstrip("0") for i in range(columns)] for first in (0, 1) for base in "dx"]
        if cells not in counts or any(re.search(r"\d", token.text) for token in caption):
            return False
        return bool(caption) or len(self.rows) == self._count + 1

    def _take_label(self, row: Row, cells: slice) -> None:
        self.remarks.append(row[cells][0]._replace(text=" ".join(token.text for token in row[cells])))
        del row[cells]

    def _remove_header_and_labels(self) -> None:
        if self.rows and self._is_header(self.rows[0]):
            del self.rows[0]
        for row in self.rows:
            for count in range(1, min(4, len(row))):
                is_extra = count == 1 or len(row) - count in (1, self._columns)
                words = " ".join(token.text for token in row[:count])
                if is_extra and not _is_number(row[0]) and _BARE_LABEL.fullmatch(words):
                    self._take_label(row, slice(count))
                    break
            if len(row) > self._columns and not _is_number(row[-1]) and _BARE_LABEL.fullmatch(row[-1].text):
                self._take_label(row, slice(-1, None))
        widths = [self._columns if self._run.match(row[-1].text) is None else 1 for row in self.rows]
        if len(widths) > 1 and all(len(row) == width + 1 for row, width in zip(self.rows, widths, strict=True)):
            numbers = {row[0].text.lstrip("0") or "0" for row in self.rows}
            if any(numbers == {str(first + i) for i in range(len(self.rows))} for first in (0, 1)):
                for row in self.rows:
                    self._take_label(row, slice(1))

    def _digits_of(self, row: Row) -> Row:
        """Splits a row into values if it is one run of hex digits."""
        text, digits = row[0].text.lower().removeprefix("0x"), self._digits
        if len(row) > 1 or len(text) <= 2 * digits or not re.fullmatch("[0-9a-f]+", text):
            return row
        return [row[0]._replace(text="0x" + text[i : i + digits]) for i in range(0, len(text), digits)]

    def _split_rows(self) -> None:
        """Splits a single line into rows, if it holds all the values or a run of digits for each row."""
        rows, count, columns = self.rows, self._count, self._columns
        if len(rows) == 1 and len(rows[0]) == count:
            rows = [[token] for token in rows[0]]
        rows = [self._digits_of(row) for row in rows]
        if len(rows) == 1 and len(rows[0]) == count * columns:
            rows = [rows[0][i : i + columns] for i in range(0, count * columns, columns)]
        self.rows = rows

    def _forget_table_name(self) -> None:
        """Blanks out what is declared before a bracket around the whole table, as `sbox8 = {` labels no row."""
        if len(self.rows) > 1:
            depth, opened_at = 0, 0
            for bracket in re.finditer(r"([{\[(])|[}\])]", self._text[: self.rows[-1][0].start]):
                opened_at = bracket.start() if depth == 0 else opened_at
                depth += 1 if bracket[1] else -1
            if depth > 0 and opened_at < self.rows[0][0].start:
                for index, remark in enumerate(self.remarks):
                    if not remark.is_comment and (cut := opened_at - remark.start) > 0:
                        self.remarks[index] = remark._replace(text=_blank(remark.text[:cut]) + remark.text[cut:])
