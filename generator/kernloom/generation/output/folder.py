"""Updates output folders: one run at a time, wholly or not at all, and never at the cost of a user's file."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from kernloom.base.errors import KernloomError
from kernloom.base.files import decode, read_bytes
from kernloom.base.interrupts import uninterrupted
from kernloom.generation.output.manifest import MANIFEST, digest, read_manifest
from kernloom.generation.output.staging import Staging, make_folder, require_plain_subfolders

_LOCK = ".kernloom-lock"


@dataclass
class Update:
    """The files to write and to remove in one folder. A name is a path from the folder, with `/`."""

    folder: Path
    writes: Mapping[str, str | bytes]
    removals: list[str]

    @property
    def names(self) -> list[str]:
        return [*self.removals, *self.writes]


def _require_folder(folder: Path) -> None:
    if folder.exists() and not folder.is_dir():
        raise KernloomError(f"{folder} is a file, not a folder")


def differences(folder: Path, files: Mapping[str, str]) -> Update:
    """Returns the update that gives a folder these files. Line ends do not count, as version control changes them."""
    _require_folder(folder)
    manifest = read_manifest(folder)
    writes = {
        n: text for n, text in files.items() if not (folder / n).is_file() or decode(read_bytes(folder / n)) != text
    }
    removals = [name for name in (manifest.files if manifest else ()) if name not in files and (folder / name).exists()]
    return Update(folder, writes, removals)


def _is_renamed(name: str, update: Update) -> bool:
    """Tells whether only the case of a file's name changes, on a file system that ignores case."""
    path, others = update.folder / name, (old for old in update.removals if old != name)
    return path.exists() and any(old.lower() == name.lower() and path.samefile(update.folder / old) for old in others)


def refuse_losses(update: Update, force: bool) -> None:
    """Raises an error if an update would replace a user's own file or, without `force`, an edited one."""
    manifest = read_manifest(update.folder)
    for name in update.names:
        path = update.folder / name
        require_plain_subfolders(update.folder, name)
        if name == MANIFEST or not os.path.lexists(path) or (name in update.writes and _is_renamed(name, update)):
            continue
        if not manifest or name not in manifest.files or not path.is_file():
            raise KernloomError(f"{path} was not written by Kernloom; move it, or choose another folder")
        if not force and digest(decode(read_bytes(path))) != manifest.files[name]:
            raise KernloomError(f"{path} was edited; --force discards the edit")


@contextmanager
def _writing_to(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise KernloomError(f"cannot write to {folder}: {error.strerror}") from None


def _remove_lock_file(path: Path) -> None:
    """Removes the lock's file, which is safe since a waiting run then locks a new one. On Windows, release does it."""
    with suppress(OSError):
        path.unlink()


@contextmanager
def locked(folders: Iterable[Path], force: bool = False) -> Iterator[None]:
    """Waits for other runs to leave these folders, keeps them out, and finishes the work of any that was killed."""
    from filelock import FileLock  # This is late because most commands write nothing.

    with ExitStack() as stack:
        # All runs lock in the same order, so that no two wait for each other.
        for place, folder in sorted({folder.resolve(): folder for folder in folders}.items()):
            _require_folder(folder)
            if folder.exists() and not os.access(folder, os.W_OK):
                continue  # A read-only folder may still be up to date.
            with _writing_to(folder):
                if (lock := FileLock(place / _LOCK, is_singleton=True)).is_locked:
                    continue  # An outer block holds it.
                while not lock.is_locked:
                    make_folder(folder, stack)
                    with suppress(FileNotFoundError):  # The run that made the folder removed it, as it was empty.
                        stack.enter_context(lock)
                stack.callback(_remove_lock_file, place / _LOCK)
                with uninterrupted():
                    Staging(folder).finish_killed_run(force)
        yield


def _merged(updates: Sequence[Update]) -> list[Update]:
    """Returns one update for each folder that has something to change."""
    by_place: dict[Path, Update] = {}
    for update in (update for update in updates if update.names):
        merged = by_place.setdefault(update.folder.resolve(), Update(update.folder, {}, []))
        merged.writes, merged.removals = {**merged.writes, **update.writes}, merged.removals + update.removals
    return list(by_place.values())


def apply_updates(updates: Sequence[Update], force: bool = False) -> None:
    """Applies all updates or none. Any that depends on its folder's contents must be planned under the same lock."""
    updates = _merged(updates)
    folders = [update.folder for update in updates]
    with locked(folders, force), uninterrupted(), ExitStack() as cleanup, ExitStack() as undo:
        stagings = [Staging(folder) for folder in folders]
        for update, staging in zip(updates, stagings, strict=True):
            with _writing_to(update.folder):
                staging.prepare(update.removals, update.writes, cleanup)
        for folder, staging in zip(folders, stagings, strict=True):
            with _writing_to(folder):
                staging.swap(undo, cleanup)
        undo.pop_all()
