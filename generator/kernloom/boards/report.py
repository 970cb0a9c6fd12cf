"""Reads what a test image prints."""

from __future__ import annotations

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from kernloom.base.files import decode
from kernloom.boards.link import MARK

_ROW = re.compile(r"(?P<title>\S.*?) +(?P<cycles>\d+|-) +(?P<stack>\d+|-)  ok|(?P<failed>\S.*?) +FAILED: (?P<why>.*)")
_VERDICT = re.compile(r"^verdict: (PASS|FAIL)\n", re.MULTILINE)


@dataclass
class ReportRow:
    title: str
    problem: str | None = None
    cycles: int | None = None  # measured
    stack_bytes: int | None = None
    modelled_cycles: int | None = None


@dataclass
class ImageOutcome:
    problem: str | None  # None if it passed
    clock_hz: int | None = None
    timer: str | None = None
    rows: list[ReportRow] = field(default_factory=list)
    text: str = ""


def _row(match: re.Match[str]) -> ReportRow:
    if match["failed"]:
        return ReportRow(match["failed"], match["why"])
    cycles, stack = (None if match[name] == "-" else int(match[name]) for name in ("cycles", "stack"))
    return ReportRow(match["title"], None, cycles, stack)


def _parse(text: str, titles: list[str], timeout: float) -> ImageOutcome:
    head, verdict = re.search(r"clock (\d+) Hz, timer (\w+)", text), _VERDICT.search(text)
    text = text[: verdict.end()] if verdict else text
    rows = [_row(match) for line in text.splitlines() if (match := _ROW.fullmatch(line))]
    running, fault = titles[min(len(rows), len(titles) - 1)], re.search(r"^fault: (.*)", text, re.MULTILINE)
    problem = next((f"{row.title}: {row.problem}" for row in rows if row.problem), None)
    if fault:
        problem = f"the image faulted in {running}: {fault[1]}"
    elif not verdict:
        problem = f"the image hung in {running}: no verdict after {timeout:g} s"
    elif not problem and (verdict[1] != "PASS" or [row.title for row in rows] != titles):
        problem = "the report is garbled; check the wiring, and that nothing else reads the port"
    return ImageOutcome(problem, int(head[1]) if head else None, head[2] if head else None, rows, text)


def read_report(receive: Callable[[], bytes], name: str, titles: list[str], timeout: float) -> ImageOutcome:
    """Waits for the next whole report, since a board repeats it. `receive` returns what arrives within a moment."""
    data, deadline, start = b"", time.monotonic() + timeout, name.encode()
    # Only what follows the name is decoded, since noise before it could pass for a byte-order mark.
    while time.monotonic() < deadline and not _VERDICT.search(decode(data.partition(start)[2])):
        data += receive()
    if start in data:
        return _parse(decode(data[data.index(start) :]), titles, timeout)
    received = decode(data)
    if MARK.encode() in data:
        return ImageOutcome("the board runs another test image; program this one with --flash", text=received)
    what = "only noise came; the rate is 115200 baud" if received else "nothing came"
    return ImageOutcome(f"no report after {timeout:g} s: {what}", text=received)
