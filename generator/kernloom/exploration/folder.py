"""Writes what an exploration found: the reports, and the winner in best/."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from kernloom.documents import read_json
from kernloom.errors import KernloomError
from kernloom.exploration.report import report_files
from kernloom.exploration.results import Exploration
from kernloom.exploration.workers import Cache
from kernloom.output.folder import Update, differences, refuse_losses
from kernloom.output.manifest import MANIFEST, read_manifest

BEST, _RESULTS = "best", "results.json"
_REPORTS = (_RESULTS, "report.html", "results.csv", "front.svg")


def refuse_to_overwrite(folder: Path, force: bool) -> None:
    """Before any work, and again before writing."""
    if folder.exists() and not folder.is_dir():
        raise KernloomError(f"{folder} is a file, not a folder")
    try:
        document = read_json(folder / _RESULTS)
        is_ours = isinstance(document, dict) and {"format", "variants", "front"} <= set(document)
    except KernloomError:
        is_ours = False
    for path in (folder / name for name in _REPORTS):
        if path.is_dir() or (path.exists() and not is_ours and not force):
            raise KernloomError(f"{path} was not written by Kernloom; move it, or choose another folder")
    refuse_losses(differences(folder / BEST, {}), force)


def updates_of(folder: Path, result: Exploration, best: Mapping[str, str], cache: Cache, force: bool) -> list[Update]:
    """`best` has the winner's files, if there is one."""
    reports = {_RESULTS: result.text(), **cache.remember(result.text(), lambda: report_files(result))}
    kernel = differences(folder / BEST, best)
    if not best and read_manifest(kernel.folder):  # an earlier winner must not pass for this one's
        kernel.removals.append(MANIFEST)
    refuse_to_overwrite(folder, force)
    refuse_losses(kernel, force)
    return [Update(folder, {name: text.encode(errors="replace") for name, text in reports.items()}, []), kernel]
