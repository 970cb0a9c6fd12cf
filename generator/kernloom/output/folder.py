"""Updates output folders: wholly or not at all, and never at the cost of a user's file."""

from __future__ import annotations

import os
import shutil
import signal
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from kernloom.errors import KernloomError
from kernloom.files import read_text
from kernloom.output.manifest import MANIFEST, digest, read_manifest


@dataclass
class Update:
    folder: Path
    writes: Mapping[str, str | bytes]
    removals: list[str]

    @property
    def names(self) -> list[str]:
        return [*self.writes, *self.removals]


def differences(folder: Path, files: Mapping[str, str]) -> Update:
    """Line ends do not count, since version control may change them."""
    if folder.exists() and not folder.is_dir():
        raise KernloomError(f"{folder} is a file, not a folder")
    manifest = read_manifest(folder)
    writes = {n: text for n, text in files.items() if not (folder / n).is_file() or read_text(folder / n) != text}
    removals = [name for name in (manifest.files if manifest else ()) if name not in files and (folder / name).exists()]
    return Update(folder, writes, removals)


def refuse_losses(update: Update, force: bool) -> None:
    manifest = read_manifest(update.folder)
    for name in update.names:
        path = update.folder / name
        if name == MANIFEST or not os.path.lexists(path):
            continue
        if not manifest or name not in manifest.files or not path.is_file():
            raise KernloomError(f"{path} was not written by Kernloom; move it, or choose another folder")
        if not force and digest(read_text(path)) != manifest.files[name]:
            raise KernloomError(f"{path} was edited; --force discards the edit")


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """An interrupt waits until the folders are whole again."""
    if not hasattr(signal, "pthread_sigmask"):
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM, signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _apply(update: Update, undo: ExitStack, cleanup: ExitStack) -> None:
    folder = update.folder
    for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
        if not missing.exists():  # a path with `..` names some folders twice
            missing.mkdir()
            cleanup.callback(lambda path=missing: any(path.iterdir()) or path.rmdir())  # type: ignore[misc]
    staging = Path(tempfile.mkdtemp(prefix=".kernloom-", dir=folder))
    cleanup.callback(shutil.rmtree, staging)
    for name, text in update.writes.items():
        (staging / name).write_bytes(text if isinstance(text, bytes) else text.encode("ascii"))
    for name in update.names:
        if (folder / name).exists():
            os.replace(folder / name, staging / f"{name}.old")
            undo.callback(os.replace, staging / f"{name}.old", folder / name)
        if name in update.writes:
            os.replace(staging / name, folder / name)
            undo.callback(os.remove, folder / name)


def apply_updates(updates: Sequence[Update]) -> None:
    with _uninterrupted(), ExitStack() as cleanup, ExitStack() as undo:
        for update in updates:
            try:
                if update.names:
                    _apply(update, undo, cleanup)
            except OSError as error:
                raise KernloomError(f"cannot write to {update.folder}: {error.strerror}") from None
        undo.pop_all()
