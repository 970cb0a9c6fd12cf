"""Writes an exploration's files, and makes sure that they replace none of a user's."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from kernloom.base.documents import read_json
from kernloom.base.errors import KernloomError
from kernloom.generation.output.folder import Update, apply_updates, differences, locked, refuse_losses
from kernloom.generation.output.manifest import MANIFEST, read_manifest

BEST, RESULTS = "best", "results.json"
_REPORTS = (RESULTS, "report.html", "results.csv", "front.svg")

Texts = Mapping[str, str]  # of files, by their names


def _holds_results(folder: Path) -> bool:
    try:
        document = read_json(folder / RESULTS)
    except KernloomError:
        return False
    return isinstance(document, dict) and {"format", "variants", "cpu"} <= set(document)


def refuse_to_overwrite(folder: Path, force: bool) -> None:
    """Raises an error if an exploration would replace a user's files. It is called before any work, and again after."""
    with locked([folder, folder / BEST], force):
        may_overwrite = _holds_results(folder) or force
        for path in (folder / name for name in _REPORTS):
            if path.is_dir() or (path.exists() and not may_overwrite):
                raise KernloomError(f"{path} was not written by Kernloom; move it, or choose another folder")
        refuse_losses(differences(folder / BEST, {}), force)


def write_results(
    folder: Path, reports: Texts, best: Texts, force: bool, others: Sequence[tuple[Path, Callable[[], str]]] = ()
) -> None:
    """Writes the reports, the winner's files and any `others`, or none. The text of those is made under the lock."""
    with locked([folder, folder / BEST, *(path.parent for path, _ in others)], force):
        refuse_to_overwrite(folder, force)
        kernel = differences(folder / BEST, best)
        if not best and read_manifest(kernel.folder):  # An earlier winner must not pass for this one's.
            kernel.removals.append(MANIFEST)
        refuse_losses(kernel, force)
        stale = [name for name in _REPORTS if name not in reports and (folder / name).exists()]  # of another back end
        own = Update(folder, {name: text.encode(errors="replace") for name, text in reports.items()}, stale)
        apply_updates([own, kernel, *(Update(path.parent, {path.name: text().encode()}, []) for path, text in others)])
