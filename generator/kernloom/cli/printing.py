"""Prints what a command has to say: its result as text or as JSON, its complaints, and its progress."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from time import monotonic
from typing import Any, NamedTuple

import click

from kernloom.base.progress import Progress

_SECONDS_BEFORE_LINES, _SECONDS_BETWEEN_LINES = 1, 5


class Reply(NamedTuple):
    document: dict[str, Any]  # for --json; a false "ok" in it makes the exit status 1
    lines: Iterable[str]
    complaints: Iterable[str] = ()


class Command(click.Command):
    """A command whose function returns a `Reply`. It takes --json after its own options."""

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.params.append(click.Option(["--json"], is_flag=True, help="Print one JSON document and nothing else."))

    def invoke(self, context: click.Context) -> int:
        as_json = context.params.pop("json")
        with redirect_stdout(sys.stderr):  # What a spec prints must not end up in a report.
            document, lines, complaints = super().invoke(context)
        click.echo(json.dumps(document, indent=2) if as_json else "\n".join(lines))
        for complaint in complaints:
            complain(complaint)
        return 0 if document.get("ok", True) else 1


def complain(message: str) -> None:
    click.echo(f"kernloom: {message}", err=True)


def table(rows: Sequence[Sequence[str]], left: int) -> Iterator[str]:
    """Aligns rows in columns. The first `left` columns are text, and the others are numbers."""
    rows = [[*row, *[""] * (max(map(len, rows)) - len(row))] for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = [
            cell.ljust(w) if i < left else cell.rjust(w) for i, (cell, w) in enumerate(zip(row, widths, strict=True))
        ]
        yield ("  " + "  ".join(cells)).rstrip()


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Shows progress on standard error: as a bar in a terminal, and as a line now and then in a log."""
    from tqdm import tqdm

    due = monotonic() + _SECONDS_BEFORE_LINES
    layout = "{desc} {bar:24} {n_fmt}/{total_fmt} [{elapsed}]"
    with tqdm(disable=None, leave=False, bar_format=layout, total=1, file=sys.stderr) as bar:

        def show(title: str, done: int, total: int) -> None:
            nonlocal due
            if not bar.disable:
                bar.n, bar.total = done, total
                bar.set_description_str(title)
            elif monotonic() >= due:
                due = monotonic() + _SECONDS_BETWEEN_LINES
                click.echo(f"{title} {done}/{total}", err=True)

        yield show
