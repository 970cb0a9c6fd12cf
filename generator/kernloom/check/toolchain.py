"""GCC when it is on the path, or else the Clang and LLD that come with the ziglang package."""

from __future__ import annotations

import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from kernloom.errors import KernloomError, unknown

TOOLCHAINS = ("gcc", "clang")
_GCC = "arm-none-eabi-gcc"
_ZIG = (sys.executable, "-P", "-m", "ziglang")  # -P keeps a user's files from shadowing modules


class BuildError(KernloomError):
    """The toolchain refused a file."""


def _run(command: Sequence[str | Path]) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    except OSError as error:
        raise KernloomError(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise BuildError(f"the build failed:\n{done.stderr.strip() or f'{command[0]} gave status {done.returncode}'}")
    return done.stdout


@dataclass(frozen=True)
class Toolchain:
    name: str

    def _compiler(self, cpu: str) -> list[str]:
        if self.name == "gcc":
            return [_GCC, "-mthumb", f"-mcpu={cpu}"]
        package = importlib.util.find_spec("ziglang")
        if not package or not package.origin:
            raise KernloomError(f"there is no toolchain: install {_GCC}, or the ziglang package")
        headers = str(Path(package.origin).parent / "lib" / "include")
        target = ["--target=thumbv7m-none-eabi", f"-mcpu={cpu}", "-mfloat-abi=soft"]
        return [*_ZIG, "clang", *target, "-ffreestanding", "-isystem", headers]

    @cached_property
    def version(self) -> str:
        if self.name == "gcc":
            return f"GCC {_run([_GCC, '-dumpversion']).strip()}"
        return f"Clang {_run([*_ZIG, 'clang', '-dumpversion']).strip()}"

    def compile(self, source: Path, output: Path, cpu: str, flags: Sequence[str]) -> Path:
        sections = ["-ffunction-sections", "-fdata-sections"] if source.suffix == ".c" else []
        _run([*self._compiler(cpu), *sections, *flags, "-c", source.absolute(), "-o", output])
        return output

    def link(
        self, objects: Sequence[Path], output: Path, script: Path, keep: Sequence[str], cpu: str, flags: Sequence[str]
    ) -> Path:
        """Keep only what the symbols in `keep` reach. `flags` are the compiler's, for link-time optimisation."""
        options = ["--gc-sections", f"--entry={keep[0]}", *(f"--undefined={symbol}" for symbol in keep)]
        if self.name == "gcc":
            driver = [*self._compiler(cpu), "-nostartfiles", *flags, *(f"-Wl,{option}" for option in options)]
        else:
            driver = [*_ZIG, "ld.lld", *options]
        _run([*driver, "-T", script, *objects, "-o", output])
        return output


def installed_toolchains() -> list[str]:
    return [name for name in TOOLCHAINS if name != "gcc" or shutil.which(_GCC)]


def find_toolchain(name: str | None = None) -> Toolchain:
    name = name or os.environ.get("KERNLOOM_TOOLCHAIN") or installed_toolchains()[0]
    if name not in TOOLCHAINS:
        raise unknown("toolchain", name, TOOLCHAINS)
    if name not in installed_toolchains():
        raise KernloomError(f"{_GCC} is not on the path; on Debian or Ubuntu: sudo apt install gcc-arm-none-eabi")
    return Toolchain(name)
