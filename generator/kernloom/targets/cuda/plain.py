"""What `bench` compares with: the spec's portable C on the GPU, with one block to a thread."""

from __future__ import annotations

import ctypes
import struct
from collections.abc import Mapping

from kernloom.base.errors import CheckError
from kernloom.base.frames import fill
from kernloom.machine.backend.device import Run
from kernloom.spec.arguments import InContext
from kernloom.spec.block_cipher import Cipher
from kernloom.targets.cuda.gpu import CudaGpu
from kernloom.targets.cuda.source import alignment_of
from kernloom.targets.cuda.toolkit import compile_cubin

_KERNELS = ["plain_set_key", "plain_ecb_encrypt", "plain_search"]
_THREADS = 128
_TYPES = {"char": 8, "short": 16, "int": 32, "long long": 64}
_STDINT = "".join(f"typedef unsigned {c} uint{n}_t; typedef signed {c} int{n}_t;\n" for c, n in _TYPES.items())
_MISSING_HEADERS = {"stdint.h": _STDINT, "stddef.h": "\n"}  # NVRTC has neither


def _source(cipher: Cipher, prefix: str, portable: str) -> str:
    way = cipher.encrypt
    names = {way.key: "key", way.in_: "in", way.out: "out"} | dict.fromkeys(way.numbers, "1")
    calls, contexts = [], [kind.context.name for kind in way.export.contexts.values()]
    for export in (*way.export.makers, way.export):
        arguments = (
            f"&contexts->{kind.context.name}" if isinstance(kind, InContext) else names[name]
            for name, kind in export.arguments.items()
        )
        calls.append(f"{prefix}_{export.name}({', '.join(arguments)})")
    values = {"prefix": prefix, "cipher": cipher, "alignment": alignment_of(cipher), "contexts": contexts}
    return fill("cuda/plain.cu", portable=portable, calls=calls, **values)


def plain_on(
    gpu: CudaGpu, cipher: Cipher, prefix: str, files: Mapping[str, str], context_sizes: Mapping[str, int]
) -> dict[str, Run]:
    """Loads the portable C. Each run takes a multiple of 128 blocks, and checks the result for one of them."""
    source, headers = _source(cipher, prefix, files[f"{prefix}_portable.c"]), {f"{prefix}.h": files[f"{prefix}.h"]}
    gpu.load(compile_cubin(source, "plain.cu", gpu.architecture, headers | _MISSING_HEADERS), _KERNELS)
    context_bytes = sum(context_sizes[kind.context.name] + 4 for kind in cipher.encrypt.export.contexts.values()) + 4
    gpu.cleanup.callback(gpu.free, contexts := gpu.allocate(context_bytes))
    gpu.cleanup.callback(gpu.close_stream, stream := gpu.open_stream())
    key, block = b"\x5a" * (cipher.key_size - 4) + bytes(4), bytes(cipher.block_size)

    def launch(kernel: str, threads: int, data: int, ciphertext: bytes) -> None:
        fields = struct.pack("PP", data, contexts) + key + block + ciphertext
        job = ctypes.create_string_buffer(fields, len(fields) + 8)  # with room for the struct's padding
        arguments, size = ctypes.c_void_p(ctypes.addressof(job)), min(threads, _THREADS)
        gpu.launch(kernel, threads // size, size, ctypes.addressof(arguments), stream)

    def run(kernel: str, threads: int, size: int, before: bytes, ciphertext: bytes = block) -> bytes:
        """Runs a kernel on `size` bytes that end in `before`, and returns what that end becomes."""
        data, end = gpu.allocate(size), ctypes.create_string_buffer(before, len(before))
        try:
            gpu.send(data + size - len(end), ctypes.addressof(end), len(end), stream)
            launch(kernel, threads, data, ciphertext)
            gpu.fetch(ctypes.addressof(end), data + size - len(end), len(end), stream)
            gpu.wait(stream)
        finally:
            gpu.free(data)
        return end.raw

    def ecb_encrypt(blocks: int) -> None:
        if run("plain_ecb_encrypt", blocks, blocks * len(block), block) != cipher.encrypt(key, block):
            raise CheckError("the plain kernel, which is the portable C, encrypts wrongly on this GPU")

    def search(keys: int) -> None:
        ciphertext = cipher.encrypt(key[:-4] + (keys - 1).to_bytes(4), block)
        if int.from_bytes(run("plain_search", keys, 4, b"\xff" * 4, ciphertext), "little") >= keys:
            raise CheckError("the plain kernel, which is the portable C, misses a key on this GPU")

    launch("plain_set_key", 1, 0, block)
    return {"ecb_encrypt": ecb_encrypt, "search": search}
