"""Reads a table of small numbers, such as a set of S-boxes, as people write one."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from kernloom.errors import KernloomError, KernloomWarning
from kernloom.files import read_text

Rows = tuple[tuple[int, ...], ...]

_COMMENT = re.compile(r"/\*.*?\*/|(?://|#|--\s|%)[^\n]*", re.DOTALL)
_DECLARATION = re.compile(r"\A[^={]*=(?=\s*[{\[(])")
_LABEL = re.compile(r"^[ \t]*[\"']?[^\W\d][\w' \[\]]*?(\d*)\]?[\"']?[ \t]*[:=]", re.MULTILINE)
_INNER_BRACKETS = re.compile(r"[{\[(]([^][{}()]*)[}\])]")
_TOKEN = re.compile(r"[^\s,;|\"'{}\[\]()]+")
_NUMBER = re.compile(r"(0x|\$)?([0-9a-f]+)(h?)[ul]*", re.IGNORECASE)


class _Token(NamedTuple):
    text: str
    line: int


def _blank(match: re.Match[str]) -> str:
    return re.sub(r"[^\n]", " ", match[0])


def _grouped(text: str) -> list[list[_Token]]:
    """Rows are what the innermost brackets hold if there are several, and otherwise lines."""
    text = _COMMENT.sub(_blank, text)
    text = _DECLARATION.sub(_blank, text) if len(_LABEL.findall(text)) < 2 else text
    labels = [int(number) for number in _LABEL.findall(text) if number]
    text = _LABEL.sub(_blank, text)
    spans = [match.span(1) for match in _INNER_BRACKETS.finditer(text)]
    has_strays = _TOKEN.search(_INNER_BRACKETS.sub("", text))
    spans = spans if len(spans) > 1 and not has_strays else [match.span() for match in re.finditer(r".+", text)]
    rows = [
        [_Token(match[0], text.count("\n", 0, match.start()) + 1) for match in _TOKEN.finditer(text, *span)]
        for span in spans
    ]
    rows = [row for row in rows if row]
    # Labels such as K8 down to K1 say where their rows belong.
    is_labelled = len(set(labels)) == len(rows) == len(labels)
    return [row for _, row in sorted(zip(labels, rows, strict=True))] if is_labelled else rows


@dataclass(frozen=True)
class TableShape:
    """Each row should be a permutation of the numbers below `columns`."""

    rows: int
    columns: int

    @property
    def _digits(self) -> int:
        return len(f"{self.columns - 1:x}")

    def spell(self, rows: Rows) -> str:
        """As one word, which a command line and a manifest can hold in place of the file."""
        return ",".join("".join(f"{value:0{self._digits}x}" for value in row) for row in rows)

    def is_spelt(self, text: str) -> bool:
        return bool(re.fullmatch(r"[0-9a-fA-F]+(,[0-9a-fA-F]+)+", text))

    def _split(self, row: list[_Token]) -> list[_Token]:
        """A row may be one run of hex digits."""
        text, line = row[0].text.lower().removeprefix("0x"), row[0].line
        if len(row) > 1 or len(text) <= 2 * self._digits or not re.fullmatch("[0-9a-f]+", text):
            return row
        return [_Token("0x" + text[i : i + self._digits], line) for i in range(0, len(text), self._digits)]

    def parse(self, text: str, source: str) -> Rows:
        rows = _grouped(text)
        if len(rows) == 1 and len(rows[0]) == self.rows:
            rows = [[token] for token in rows[0]]
        rows = [self._split(row) for row in rows]
        if len(rows) == 1 and len(rows[0]) == self.rows * self.columns:
            rows = [rows[0][i : i + self.columns] for i in range(0, len(rows[0]), self.columns)]
        # One bare digit from a to f shows that all bare numbers are hex.
        is_hex = any(
            re.fullmatch(r"0?[a-f]|[0-9a-f]*[a-f][0-9a-f]", t.text, re.IGNORECASE) for row in rows for t in row
        )
        parsed = tuple(self._row(row, number, is_hex, source) for number, row in enumerate(rows[: self.rows], 1))
        if len(rows) != self.rows:
            what = (
                f"row {len(rows) + 1} is missing" if len(rows) < self.rows else f"row {self.rows + 1} is one too many"
            )
            raise KernloomError(f"{source}: {what}; expected {self.rows} rows of {self.columns} values")
        return parsed

    def _row(self, row: list[_Token], number: int, is_hex: bool, source: str) -> tuple[int, ...]:
        def refuse(column: int, problem: str) -> KernloomError:
            line = row[min(column, len(row)) - 1].line
            return KernloomError(f"{source}:{line}: row {number}, column {column}: {problem}")

        values = []
        for column, token in enumerate(row[: self.columns], 1):
            match = _NUMBER.fullmatch(token.text)
            base = 16 if match and (is_hex or match[1] or match[3]) else 10
            if not match or (base == 10 and not match[2].isdigit()):
                raise refuse(column, f"{token.text[:20]!r} is not a number")
            values.append(int(match[2][:99], base))
            if values[-1] >= self.columns:
                reading = ", read as hex like the rest of the file," if is_hex and not match[1] else ""
                raise refuse(column, f"{token.text[:20]}{reading} is not below {self.columns}")
        if len(row) != self.columns:
            raise refuse(len(values) + 1, f"the row has {len(row)} values, not {self.columns}")
        return tuple(values)

    def read(self, path: Path, standard: Mapping[str, Rows]) -> Rows:
        rows = self.parse(read_text(path), str(path))
        for number, row in enumerate(rows, 1):
            if missing := set(range(self.columns)) - set(row):
                warnings.warn(f"{path}: row {number} is no permutation: it lacks {min(missing)}", KernloomWarning, 2)
        for name in (name for name, known in standard.items() if known[::-1] == rows != known):
            warnings.warn(f"{path}: these are the rows of {name} in reverse order", KernloomWarning, 2)
        return rows
