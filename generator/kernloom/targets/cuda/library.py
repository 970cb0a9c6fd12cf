"""Builds a .cu file with the host's C++ compiler, and answers its calls of the CUDA runtime by a device."""

from __future__ import annotations

import ctypes
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

from kernloom.base.errors import KernloomError
from kernloom.base.frames import fill
from kernloom.base.interrupts import KeepingInterrupts
from kernloom.base.shell import run_tool
from kernloom.machine.backend.device import DeviceFault

# Thousands of gates in a row take an optimiser far longer than the checks take to run.
_FLAGS = ("-std=c++11", "-O0", "-g0", "-shared", "-fPIC", "-fno-exceptions", "-fno-rtti", "-fno-sanitize=undefined")
_UNKNOWN_ERROR = 999  # cudaErrorUnknown
_MARGIN = b"\xa5" * 4096  # around each allocation
_ALIGNMENT = 256  # of each allocation, as on a real device

_Answer = ctypes.CFUNCTYPE(
    ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p, ctypes.POINTER(ctypes.c_uint64), ctypes.c_int
)


class Simulated:
    """A device in the host's memory. It delivers each result as late as it may, so that a missing wait shows."""

    def __init__(self, run: Callable[[str, int, int, int], None]) -> None:
        self._run, self._numbers = run, count(1)
        self._memory: dict[int, tuple[ctypes.Array[ctypes.c_char], int]] = {}  # each allocation's buffer and size
        self._streams: dict[int, list[tuple[int, bytes]]] = {}  # the addresses and data that each has yet to deliver

    @property
    def is_idle(self) -> bool:
        return not (self._memory or self._streams)

    def allocate(self, size: int) -> int:
        buffer = ctypes.create_string_buffer(_MARGIN[:1] * (size + 2 * len(_MARGIN) + _ALIGNMENT))
        address = (ctypes.addressof(buffer) + len(_MARGIN) + _ALIGNMENT) & -_ALIGNMENT
        self._memory[address] = buffer, size
        return address

    def free(self, address: int) -> None:
        if not self._memory.pop(address, None):
            raise DeviceFault("it frees what is not allocated")

    def open_stream(self) -> int:
        self._streams[stream := next(self._numbers)] = []
        return stream

    def _stream(self, stream: int) -> list[tuple[int, bytes]]:
        if stream not in self._streams:
            raise DeviceFault("it uses a stream that is not open")
        return self._streams[stream]

    def close_stream(self, stream: int) -> None:
        self._stream(stream)
        del self._streams[stream]

    def wait(self, stream: int) -> None:
        for address, data in self._stream(stream):
            ctypes.memmove(address, data, len(data))
        self._streams[stream] = []

    def _inside(self, address: int, size: int) -> int:
        if not any(start <= address <= start + room - size for start, (_, room) in self._memory.items()):
            raise DeviceFault(f"it copies {size} bytes that are outside its memory on the device")
        return address

    def send(self, to: int, source: int, size: int, stream: int) -> None:
        self._stream(stream)
        ctypes.memmove(self._inside(to, size), source, size)

    def fetch(self, to: int, source: int, size: int, stream: int) -> None:
        self._stream(stream).append((to, ctypes.string_at(self._inside(source, size), size)))

    def launch(self, kernel: str, blocks: int, threads: int, arguments: int, stream: int) -> None:
        self._stream(stream)
        if not (0 < blocks < 1 << 31 and 0 < threads <= 1024):
            raise DeviceFault(f"it launches {blocks} blocks of {threads} threads")
        self._run(kernel, blocks, threads, arguments)
        for start, (_, size) in self._memory.items():
            if any(ctypes.string_at(edge, len(_MARGIN)) != _MARGIN for edge in (start - len(_MARGIN), start + size)):
                raise DeviceFault(f"{kernel} writes outside its memory")


class Library:
    def __init__(
        self, source: Path, prefix: str, kernels: Sequence[str], compiler: Sequence[str], macros: Mapping[str, int]
    ) -> None:
        # Windows cannot remove a library that is loaded.
        with tempfile.TemporaryDirectory(prefix="kernloom-", ignore_cleanup_errors=True) as folder:
            main = Path(folder, "simulated.cpp")
            built = Path(folder, "kernels.dll" if os.name == "nt" else "kernels.so")
            main.write_text(fill("cuda/simulated.cpp", source=source.name, prefix=prefix, kernels=kernels), "ascii")
            Path(folder, "cuda_runtime.h").write_text(fill("cuda/runtime.h"), "ascii")
            flags = [*_FLAGS, *(f"-D{name}={value}" for name, value in macros.items()), f"-I{folder}"]
            run_tool([*compiler, *flags, "-iquote", source.parent.absolute(), main, "-o", built])
            try:
                self._code = ctypes.CDLL(str(built))
            except OSError as error:
                raise KernloomError(f"{source} was built, but does not load: {error}") from None
        self._names = {ctypes.cast(self._code[name], ctypes.c_void_p).value: name for name in kernels}

    def simulate(self, kernel: str, blocks: int, threads: int, arguments: int) -> None:
        self._code[f"simulate_{kernel}"](blocks, threads, ctypes.c_void_p(arguments))

    def call(self, device: object, function: str, *arguments: Any) -> None:
        """Calls a host function. `device` is a GPU or a `Simulated`, whose methods answer the requests by name.

        A device's exception reaches the host function as an error code, and is raised once that has cleaned up.
        """
        errors: list[BaseException] = []

        def answer(name: bytes, result: int | None, values: Any, length: int) -> int:
            try:
                given = values[:length]
                given = [self._names[given[0]], *given[1:]] if name == b"launch" else given
                value = getattr(device, name.decode())(*given)
                if result:
                    ctypes.c_void_p.from_address(result).value = value
            except BaseException as error:  # No exception can pass through C.
                errors.append(error)
                return _UNKNOWN_ERROR
            return 0

        if not hasattr(self._code, function):
            raise KernloomError(f"the code has no {function}")
        self._code.kernloom_connect(callback := _Answer(answer))
        with KeepingInterrupts():
            status = int(self._code[function](*arguments))
        del callback
        if errors:
            raise errors[0]
        if status:
            raise DeviceFault(f"it returns {status}, not 0")
        if isinstance(device, Simulated) and not device.is_idle:
            raise DeviceFault("it leaves memory or a stream behind on the device")
