"""Lets Ctrl-C and its like take effect where that is safe. Python handles signals in the main thread alone."""

from __future__ import annotations

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

_INTERRUPTS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Delays any interrupt until the end of the block."""
    with ExitStack() as deliveries, ExitStack() as handlers:
        for number in _INTERRUPTS if _is_main_thread() else ():
            if (before := signal.getsignal(number)) is not None:
                handlers.callback(signal.signal, number, before)
                signal.signal(number, lambda caught, _: deliveries.callback(signal.raise_signal, caught))
        yield


class KeepingInterrupts:
    """A context that keeps an interrupt which arrives as a callback from C begins, and which Python would drop.

    Such an interrupt calls `stop`, and is raised at the end of the block.
    """

    def __init__(self, stop: Callable[[], object] = lambda: None) -> None:
        self._stop, self._is_main_thread = stop, _is_main_thread()
        self._kept: BaseException | None = None

    def _keep(self, dropped: sys.UnraisableHookArgs) -> None:
        if dropped.exc_value is None or isinstance(dropped.exc_value, Exception):
            self._before(dropped)
        else:
            self._kept = self._kept or dropped.exc_value
            self._stop()

    def __enter__(self) -> None:
        self._before, self._kept = sys.unraisablehook, None
        if self._is_main_thread:
            sys.unraisablehook = self._keep

    def __exit__(self, *error: object) -> None:
        if self._is_main_thread:
            sys.unraisablehook = self._before
        if self._kept:
            raise self._kept
