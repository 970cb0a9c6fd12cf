"""Calls Unicorn's C API directly for what happens in every emulated call.

The Python binding builds new ctypes objects for each register and each hook, which costs several times as much as
emulating a short call.
"""

from __future__ import annotations

import ctypes
import mmap
import threading
import time
from array import array
from collections.abc import Callable, Sequence
from functools import partial
from math import inf

import unicorn
from unicorn import UC_MEM_WRITE
from unicorn.unicorn_py3.unicorn import uclib

from kernloom.base.interrupts import KeepingInterrupts

_WATCHDOG_PERIOD = 0.05  # seconds
_BARE = ctypes.PyDLL(uclib._name)  # the same library, called without converting arguments or releasing the GIL
# A hook ignores its last arguments, so that ctypes need not convert them.
_CODE_HOOK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_uint64, ctypes.c_uint32)
_MEMORY_HOOK = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int, ctypes.c_uint64, ctypes.c_int)


class Registers:
    """A fixed list of registers that `read` copies to `values`, and `write` sets from them, in one call of Unicorn."""

    def __init__(self, uc: unicorn.Uc, numbers: Sequence[int], values: Sequence[int] = ()) -> None:
        count = len(numbers)
        self.values = array("Q", values or [0] * count)
        self._words = (ctypes.c_uint64 * count).from_buffer(self.values)
        pointers = (ctypes.c_void_p * count)(*(ctypes.addressof(self._words) + 8 * i for i in range(count)))
        arguments = uc._uch, (ctypes.c_int * count)(*numbers), pointers, count
        self.read = partial(_BARE.uc_reg_read_batch, *arguments)
        self.write = partial(_BARE.uc_reg_write_batch, *arguments)


class FastUnicorn:
    """The memory, hooks and runs of one Unicorn engine. A run ends when the code reaches `end`."""

    def __init__(self, uc: unicorn.Uc, end: int) -> None:
        self._uc, self._callbacks = uc, dict[Callable[..., None], object]()
        self._keeping_interrupts = KeepingInterrupts(uc.emu_stop)
        self._error: BaseException | None = None
        self._lock, self._is_watched = threading.Lock(), False
        self._runs, self._seconds = 0, inf  # the number of the latest run, and its time limit while it lasts
        # Unicorn would translate the address at which to stop anew for every run.
        uc.ctl_exits_enabled(True)
        self._add(unicorn.UC_HOOK_CODE, ctypes.cast(uclib.uc_emu_stop, ctypes.c_void_p), end, end)

    def map_shared(self, address: int, size: int) -> mmap.mmap:
        """Maps writable memory that Python can access without calling Unicorn. The caller must keep it alive."""
        memory = mmap.mmap(-1, size)
        pointer = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        self._uc.mem_map_ptr(address, size, unicorn.UC_PROT_READ | unicorn.UC_PROT_WRITE, pointer)
        return memory

    def _fail(self, error: BaseException) -> None:
        """Stops the run and keeps the error of a hook, since none can pass through C."""
        self._error = self._error or error
        self._uc.emu_stop()

    def _callback(self, kind: int, hook: Callable[..., None]) -> object:
        def on_code(engine: int, address: int, size: int) -> None:
            try:
                hook(address, size)
            except BaseException as error:
                self._fail(error)

        def on_access(engine: int, access: int, address: int, size: int) -> None:
            try:
                hook(address, size, access == UC_MEM_WRITE)
            except BaseException as error:
                self._fail(error)

        is_code = kind in (unicorn.UC_HOOK_CODE, unicorn.UC_HOOK_BLOCK)
        return _CODE_HOOK(on_code) if is_code else _MEMORY_HOOK(on_access)

    def add_hook(self, kind: int, hook: Callable[..., None], first: int, last: int) -> int:
        """Returns the hook's handle. It is called with an address, a size and, for memory, whether it is a write."""
        if hook not in self._callbacks:
            self._callbacks[hook] = self._callback(kind, hook)
        return self._add(kind, self._callbacks[hook], first, last)

    def _add(self, kind: int, callback: object, first: int, last: int) -> int:
        handle = ctypes.c_size_t()
        if status := uclib.uc_hook_add(self._uc._uch, handle, kind, callback, None, first, last):
            raise unicorn.UcError(status)
        return handle.value

    def remove_hook(self, handle: int) -> None:
        uclib.uc_hook_del(self._uc._uch, handle)

    def _watch(self) -> None:
        """Stops each run that exceeds its time limit, until no run has been started for a while."""
        seen, deadline = 0, inf
        while True:
            time.sleep(_WATCHDOG_PERIOD)
            with self._lock:
                if seen != self._runs:
                    seen, deadline = self._runs, time.process_time() + self._seconds
                elif self._seconds == inf:
                    self._is_watched = False
                    return
                elif time.process_time() > deadline:
                    self._uc.emu_stop()

    def start(self, address: int, instructions: int = 0, seconds: float = inf) -> None:
        """Runs code until it ends, or has used up the instructions or the CPU seconds that it is given.

        Unicorn's own timeout starts a busy thread for every run, so one thread here serves a series of runs.
        """
        with self._lock:
            self._runs, self._seconds, self._error = self._runs + 1, seconds, None
            if seconds < inf and not self._is_watched:
                self._is_watched = True
                threading.Thread(target=self._watch, daemon=True).start()
        try:
            with self._keeping_interrupts:
                status = uclib.uc_emu_start(self._uc._uch, address, 0, 0, instructions)
        finally:
            self._seconds = inf
        if self._error:
            raise self._error
        if status:
            raise unicorn.UcError(status)
