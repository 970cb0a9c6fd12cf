"""Runs jobs on every core or on a Dask cluster, and remembers their results by content."""

from __future__ import annotations

import gc
import json
import os
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import as_completed
from contextlib import ExitStack, redirect_stdout, suppress
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from kernloom.base.cache import Cache, own_digest
from kernloom.base.errors import KernloomError
from kernloom.base.progress import Progress

T = TypeVar("T")

_SECONDS_FOR_A_JOB, _SECONDS_TO_CONNECT = 600, 10


class Job(NamedTuple):
    key: Any  # all that its result depends on, as JSON
    arguments: tuple[Any, ...]


class _Failure(NamedTuple):
    message: str


def _start_worker(temporary: str, parent: int) -> None:
    def leave_with_the_parent() -> None:
        while os.name == "nt" or os.getppid() == parent:
            time.sleep(1)
        os._exit(1)

    tempfile.tempdir = os.environ["TMPDIR"] = temporary  # The parent removes it, even if this one is killed.
    gc.set_threshold(50_000)
    threading.Thread(target=leave_with_the_parent, daemon=True).start()


_one_at_a_time = threading.Lock()  # loading a spec changes sys.path, and a Dask worker may have several threads


def _guarded(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    with _one_at_a_time, redirect_stdout(sys.stderr):
        try:
            return function(*arguments)
        except KernloomError as error:
            return _Failure(str(error))


class Workers:
    """Runs jobs that are not in the cache. Local processes start at the first such job, and end with `stack`."""

    def __init__(self, stack: ExitStack, scheduler: str | None, jobs: int | None, progress: Progress) -> None:
        self.cache, self._stack, self._progress = Cache("explore"), stack, progress
        self._client = None if scheduler is None else self._connect(scheduler)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        self.count: int = jobs or (len(self._client.nthreads()) if self._client else cores)

    def _connect(self, address: str) -> Any:
        try:
            from distributed import Client
        except ImportError:
            raise KernloomError("--scheduler needs Dask; install Kernloom with its `cluster` extra") from None
        try:
            client = self._stack.enter_context(Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False))
            client.wait_for_workers(1, timeout=_SECONDS_TO_CONNECT)
        except (OSError, ValueError) as error:
            raise KernloomError(f"no Dask scheduler with a worker answers at {address}: {error}") from None
        with suppress(Exception):
            if set(client.run(own_digest).values()) == {own_digest()}:
                return client
        raise KernloomError(f"the workers at {address} need this very version of Kernloom")

    @cached_property
    def _pool(self) -> Any:
        from loky.backend.context import get_context
        from pebble import ProcessPool

        temporary = self._stack.enter_context(
            tempfile.TemporaryDirectory(prefix="kernloom-", ignore_cleanup_errors=True)
        )
        # Workers start as `python -m`, under which a spec named random.py in this folder would hide Python's own.
        if "PYTHONSAFEPATH" not in os.environ:
            os.environ["PYTHONSAFEPATH"] = "1"
            self._stack.callback(os.environ.pop, "PYTHONSAFEPATH", None)
        # A forked worker would hold the pipes of a compiler that is running, and a spawned one run the user's script.
        starting = {"initializer": _start_worker, "initargs": [temporary, os.getpid()], "context": get_context("loky")}
        pool = ProcessPool(self.count, **starting)
        self._stack.callback(pool.join)
        self._stack.callback(pool.stop)
        return pool

    def _submit(self, function: Callable[..., Any], job: Job, seconds: float) -> Any:
        if self._client:
            return self._client.get_executor(pure=False).submit(_guarded, function, job.arguments)
        return self._pool.schedule(_guarded, [function, job.arguments], timeout=_SECONDS_FOR_A_JOB + seconds)

    def run(
        self, title: str, function: Callable[..., Any], jobs: Mapping[T, Job], errors: dict[T, str], seconds: float = 0
    ) -> dict[T, Any]:
        """Returns the result of each job that succeeds. The others go to `errors`, and are not cached."""
        keys = {name: json.dumps([function.__name__, job.key]) for name, job in jobs.items()}
        results = {key: self.cache.get(key) for key in keys.values()}
        missing = {key: jobs[name] for name, key in keys.items() if results[key] is None}
        running = {self._submit(function, job, seconds): key for key, job in missing.items()}
        for done, future in enumerate(as_completed(running), 1):
            key = running.pop(future)
            try:
                results[key] = future.result()
            except Exception as error:  # a worker's crash or time-out, or a fault of the compiler
                results[key] = _Failure(f"{type(error).__name__}: {error}")
            if not isinstance(results[key], _Failure):
                self.cache.put(key, results[key])
            self._progress(title, done, len(missing))
        errors |= {name: results[key].message for name, key in keys.items() if isinstance(results[key], _Failure)}
        return {name: results[key] for name, key in keys.items() if name not in errors}
