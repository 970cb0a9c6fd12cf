"""NVIDIA's libraries, which are an optional extra: calling them, compiling with NVRTC, and looking into a cubin."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

from kernloom.base.errors import KernloomError
from kernloom.base.files import decode
from kernloom.base.shell import run_tool
from kernloom.machine.backend.device import NoToolkit, Resources

_ADVICE = "install Kernloom with its extra, kernloom[cuda], which is for Linux and Windows"
_INSTRUCTION = re.compile(r"^\s+/\*[0-9a-f]{4,}\*/\s+(?:@\S+\s+)?(\w+)", re.MULTILINE)


def _nvrtc() -> Any:
    try:
        nvrtc = import_module("cuda.bindings.nvrtc")
        nvrtc.nvrtcVersion()  # This loads the library.
    except (ImportError, RuntimeError):
        raise NoToolkit(f"NVRTC was not found; {_ADVICE}") from None
    return nvrtc


def _checked(results: tuple[Any, ...]) -> Any:
    if results[0]:
        raise KernloomError(f"NVRTC failed with {results[0].name}")
    return results[-1]


def nvrtc_version() -> str:
    return "NVRTC {}.{}".format(*_nvrtc().nvrtcVersion()[1:])


def compile_cubin(source: str, name: str, architecture: str, headers: Mapping[str, str] | None = None) -> bytes:
    """Compiles a source for the device. With `headers` it is plain C, and all its functions are for the device."""
    nvrtc, texts, options = _nvrtc(), headers or {}, [f"--gpu-architecture={architecture}".encode()]
    if texts:
        options.append(b"--device-as-default-execution-space")
    contents, names = ([text.encode() for text in column] for column in (texts.values(), texts))
    program = _checked(nvrtc.nvrtcCreateProgram(source.encode(), name.encode(), len(texts), contents, names))
    try:
        if nvrtc.nvrtcCompileProgram(program, len(options), options)[0]:
            log = bytes(_checked(nvrtc.nvrtcGetProgramLogSize(program)))
            _checked(nvrtc.nvrtcGetProgramLog(program, log))
            raise KernloomError(f"NVRTC refused {name}:\n{decode(log).rstrip(chr(0)).strip()}")
        cubin = bytes(_checked(nvrtc.nvrtcGetCUBINSize(program)))
        _checked(nvrtc.nvrtcGetCUBIN(program, cubin))
        return cubin
    finally:
        nvrtc.nvrtcDestroyProgram(program)


def _program(name: str) -> Path:
    if not (path := import_module("cuda.pathfinder").find_nvidia_binary_utility(name)):
        raise NoToolkit(f"{name} was not found; {_ADVICE}")
    return Path(path)


def resources_in(cubin: bytes) -> dict[str, Resources]:
    """Returns what each kernel of a cubin takes, by its name."""
    environment = os.environ | {"NVDISASM_PATH": str(_program("nvdisasm").parent)}
    with tempfile.TemporaryDirectory(prefix="kernloom-") as folder:
        (path := Path(folder, "kernels.cubin")).write_bytes(cubin)
        command = [str(_program("cuobjdump")), "--dump-resource-usage", "--dump-sass", str(path)]
        dump = run_tool(command, "cuobjdump", env=environment)
    listings = dict(re.findall(r"Function : (\w+)(.*?)(?=Function : |\Z)", dump, re.DOTALL))
    found = {}
    for name, registers, stack in re.findall(r"Function (\w+):\s+REG:(\d+) STACK:(\d+)", dump):
        mnemonics = [mnemonic for mnemonic in _INSTRUCTION.findall(listings[name]) if mnemonic != "NOP"]
        found[name] = Resources(int(registers), int(stack), len(mnemonics), mnemonics.count("LOP3"))
    return found
