"""Reads a table of small numbers, such as a set of S-boxes, as people write one."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from kernloom.base.errors import KernloomError, KernloomWarning
from kernloom.base.files import SBOX_FILE, read_text
from kernloom.base.number_tables.labels import Row, labelled_order
from kernloom.base.number_tables.layout import NUMBER, TableText

Rows = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class TableShape:
    """The size of a table. Each row should be a permutation of the numbers below `columns`."""

    rows: int
    columns: int

    @property
    def _digits(self) -> int:
        return len(f"{self.columns - 1:x}")

    def spell(self, rows: Rows) -> str:
        """Writes a table as one word, which a command line and a manifest can hold in place of the file."""
        return ",".join("".join(f"{value:0{self._digits}x}" for value in row) for row in rows)

    def is_spelt(self, text: str) -> bool:
        return bool(re.fullmatch(r"[0-9a-fA-F]+(,[0-9a-fA-F]+)+", text))

    def parse(self, text: str, source: str) -> Rows:
        layout = TableText(text, self.rows, self.columns)
        rows = layout.rows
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
        return tuple(parsed[index] for index in labelled_order(rows, layout.remarks, source))

    def _row(self, row: Row, number: int, is_hex: bool, source: str) -> tuple[int, ...]:
        def refuse(column: int, problem: str) -> KernloomError:
            line = row[min(column, len(row)) - 1].line
            return KernloomError(f"{source}:{line}: row {number}, column {column}: {problem}")

        values = []
        for column, token in enumerate(row[: self.columns], 1):
            match = NUMBER.fullmatch(token.text)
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
        rows = self.parse(read_text(path, SBOX_FILE), str(path))
        for number, row in enumerate(rows, 1):
            if missing := set(range(self.columns)) - set(row):
                warnings.warn(f"{path}: row {number} is no permutation: it lacks {min(missing)}", KernloomWarning, 2)
        for name in (name for name, known in standard.items() if known[::-1] == rows != known):
            warnings.warn(f"{path}: these are the rows of {name} in reverse order", KernloomWarning, 2)
        return rows
