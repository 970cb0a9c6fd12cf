"""Progress on standard error: a bar in a terminal, and a line now and then in a log."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from time import monotonic

import click

from kernloom.progress import Progress

_SECONDS_BEFORE_LINES, _SECONDS_BETWEEN_LINES = 1, 5


@contextmanager
def progress_bar() -> Iterator[Progress]:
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
