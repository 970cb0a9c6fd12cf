"""Swaps a folder's files for new ones, in such a way that a later run can finish the work of one that was killed."""

from __future__ import annotations

import hashlib
import json
import os
import stat
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path, PureWindowsPath

from kernloom.base.documents import read_json
from kernloom.base.errors import KernloomError


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()


def make_folder(folder: Path, cleanup: ExitStack) -> None:
    """Creates a folder and its parents. Those that are still empty at cleanup are removed again."""
    for missing in reversed([path for path in (folder, *folder.parents) if not path.exists()]):
        with suppress(FileExistsError):  # Another run was faster, or a path with `..` names a folder twice.
            missing.mkdir()
            cleanup.callback(_remove_if_empty, missing)


def _subfolders(folder: Path, name: str) -> list[Path]:
    """Lists the folders that lead to a file, the innermost first."""
    return [folder / parent for parent in Path(name).parents[:-1]]


def require_plain_subfolders(folder: Path, name: str) -> None:
    for each in _subfolders(folder, name):
        if each.is_symlink() or each.is_file():
            raise KernloomError(f"{each} is not a plain folder; move it, or choose another folder")


def _hash_of(path: Path) -> str | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Staging:
    """A hidden subfolder holds the new files, the old ones that they displace, and a journal of the swaps.

    The journal appears once all new files are written, and goes before anything is discarded. While it is there, the
    subfolder's contents show which swaps are still to do. The caller must hold the folder's lock.
    """

    def __init__(self, folder: Path) -> None:
        self._folder, self._path = folder, folder / ".kernloom-staging"
        self._journal = self._path / "journal.json"
        # Each swap has a file's name, whether a new file takes its place, and the hash of the file that may go.
        self._swaps: list[tuple[str, bool, str | None]] = []

    def prepare(self, removals: list[str], writes: Mapping[str, str | bytes], cleanup: ExitStack) -> None:
        """Writes the new files and the journal. Removals come first, as a new name may differ only in case."""
        self._path.mkdir()  # With mkdtemp, files would stay private to their owner on Windows when they move.
        cleanup.callback(self._discard)
        self._swaps = [(name, name in writes, _hash_of(self._folder / name)) for name in (*removals, *writes)]
        for number, text in enumerate(writes.values(), len(removals)):
            self._new(number).write_bytes(text if isinstance(text, bytes) else text.encode("ascii"))
        (draft := self._journal.with_suffix(".draft")).write_text(json.dumps(self._swaps), "ascii")
        draft.rename(self._journal)

    def _new(self, number: int) -> Path:
        return self._path / f"{number}.new"

    def _old(self, number: int) -> Path:
        return self._path / f"{number}.old"

    def _pending(self) -> list[tuple[int, str, bool, str | None]]:
        return [
            (number, name, is_written, old_hash)
            for number, (name, is_written, old_hash) in enumerate(self._swaps)
            if (self._new(number).exists() if is_written else not self._old(number).exists())
        ]

    def swap(self, undo: ExitStack, cleanup: ExitStack) -> None:
        for number, name, is_written, _ in self._pending():
            path, new, old = self._folder / name, self._new(number), self._old(number)
            if path.exists():
                os.replace(path, old)
                undo.callback(os.replace, old, path)
            if is_written:
                make_folder(path.parent, cleanup)
                os.replace(new, path)
                undo.callback(os.replace, path, new)
            else:
                for folder in reversed(_subfolders(self._folder, name)):
                    cleanup.callback(_remove_if_empty, folder)

    def _discard(self) -> None:
        self._journal.unlink(missing_ok=True)
        for path in self._path.iterdir():
            try:
                path.unlink()
            except PermissionError:  # Windows keeps a read-only file.
                path.chmod(stat.S_IWRITE)
                path.unlink()
        self._path.rmdir()

    def _read_journal(self) -> None:
        """Reads the swaps. Their names decide what is replaced, so none may lead out of the folder."""
        with suppress(KernloomError, TypeError, ValueError):
            self._swaps = [(name, is_written, old_hash) for name, is_written, old_hash in read_json(self._journal)]
            paths = [PureWindowsPath(name) for name, _, _ in self._swaps]
            if all(path.parts and not path.anchor and ".." not in path.parts for path in paths):
                return
        raise KernloomError(f"{self._journal} is damaged; remove {self._path}")

    def finish_killed_run(self, force: bool) -> None:
        """Completes the swaps of a run that was killed. A file that has changed since is replaced only by `force`."""
        require_plain_subfolders(self._folder, f"{self._path.name}/{self._journal.name}")
        if self._journal.exists():
            self._read_journal()
            for _, name, _, old_hash in self._pending():
                require_plain_subfolders(self._folder, name)
                if (path := self._folder / name).is_dir():
                    raise KernloomError(f"{path} was not written by Kernloom; move it, or choose another folder")
                if not force and _hash_of(path) not in (None, old_hash):
                    raise KernloomError(f"{path} was edited; --force discards the edit")
            with ExitStack() as cleanup:
                self.swap(ExitStack(), cleanup)
        if self._path.exists():
            self._discard()
