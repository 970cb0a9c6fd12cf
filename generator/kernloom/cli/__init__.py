"""The command line: a thin layer on the functions of the package."""

from __future__ import annotations

import gc
import io
import json
import os
import signal
import sys
import warnings

import click

from kernloom.base.errors import KernloomError
from kernloom.cli.commands import kernloom_command
from kernloom.cli.printing import complain


class _Interrupted(KeyboardInterrupt):
    """Stands for Ctrl-C. After a plain KeyboardInterrupt has left an `exec`, `python -m` ignores our exit status."""


class _Terminated(BaseException):
    """Stands for SIGTERM, which by default would end the process without removing its temporary files."""


def _on_signal(number: int, frame: object) -> None:
    raise _Interrupted if number == signal.SIGINT else _Terminated


def _fail(message: str, status: int) -> int:
    complain(message)
    if "--json" in sys.argv:
        click.echo(json.dumps({"ok": False, "error": message}))
    return status


def _run() -> int:
    try:
        return kernloom_command(prog_name="kernloom", standalone_mode=False) or 0
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return 2
    except click.ClickException as error:
        return _fail(error.format_message(), 2)
    except KernloomError as error:
        return _fail(str(error), error.exit_status)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 2)
    except click.Abort:
        return _fail("interrupted", 128 + signal.SIGINT)
    except _Terminated:
        return _fail("terminated", 128 + signal.SIGTERM)


def main() -> None:
    gc.set_threshold(1_000_000)  # Compiling makes many nodes and little garbage.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle threads would spin as they start.
    signal.signal(signal.SIGTERM, _on_signal)
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:  # A background job ignores it, and should go on so.
        signal.signal(signal.SIGINT, _on_signal)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *where, **more: complain(f"warning: {message}")
    status = _run()
    gc.freeze()  # Otherwise the interpreter would collect all of those nodes once more as it exits.
    sys.exit(status)
