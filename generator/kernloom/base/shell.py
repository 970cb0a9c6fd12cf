"""Runs other programs, and quotes and splits command lines portably."""

from __future__ import annotations

import os
import re
import shlex
import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from kernloom.base.errors import KernloomError
from kernloom.base.files import decode


def run_tool(
    command: Sequence[str | Path],
    title: str = "the build",
    failure: type[KernloomError] = KernloomError,
    **options: Any,
) -> str:
    """Runs a program with the `options` of `subprocess.run`, and returns its output or raises `failure`."""
    try:
        done = subprocess.run(command, capture_output=True, check=False, **options)
    except OSError as error:
        raise KernloomError(f"cannot run {command[0]}: {error.strerror}") from None
    except subprocess.TimeoutExpired as error:
        raise KernloomError(f"{title} did not finish within {error.timeout:.0f} s") from None
    if done.returncode:
        complaint = decode(done.stderr).strip() or f"{command[0]} gave status {done.returncode}"
        raise failure(f"{title} failed:\n{complaint}")
    return decode(done.stdout)


def _quoted(word: str) -> str:
    """Prefers double quotes, the only ones that cmd.exe knows, unless a shell would expand something within them."""
    quoted = shlex.quote(word)
    return quoted if quoted == word or re.search(r'["$`!\\]', word) else f'"{word}"'


def command_line(words: Iterable[str]) -> str:
    """Joins words into a line that means the same to sh, PowerShell and cmd.exe, where that is possible."""
    return " ".join(map(_quoted, words))


def words_of(flags: str) -> list[str]:
    """Splits a line as a shell would, or raises ValueError. On Windows a backslash is part of a path, not an escape."""
    lexer = shlex.shlex(flags, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", "" if os.sep == "\\" else "\\"
    return list(lexer)
