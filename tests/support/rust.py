"""Runs Cargo offline: `cc` comes from Debian's librust-cc-dev, and a Cortex-M's `core` from rust-src."""

import functools
import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path

import platformdirs

from support.tools import run, unavailable

TARGET = "thumbv7em-none-eabi"
_CRATES = Path("/usr/share/cargo/registry")
_CORE = "lib/rustlib/src/rust/library/core/src/lib.rs"
_BUILTINS = "#![feature(compiler_builtins)]\n#![compiler_builtins]\n#![no_std]\n"  # libgcc and newlib stand in


@functools.cache
def _toolchain():
    """Returns the folder and the sysroot of the first rustc on the path that has the sources of `core`."""
    for folder in map(Path, os.get_exec_path()):
        if shutil.which("rustc", path=folder) and shutil.which("cargo", path=folder):
            sysroot = Path(run(folder / "rustc", "--print", "sysroot").strip())
            if (sysroot / _CORE).exists():
                return folder, sysroot
    return unavailable("cargo with rust-src")


def cargo_command(*arguments):
    if not list(_CRATES.glob("cc-1*")):
        unavailable("librust-cc-dev")
    sources = ['source.crates-io.replace-with="debian"', f'source.debian.directory="{_CRATES}"']
    return [_toolchain()[0] / "cargo", "--offline", *(f"--config={source}" for source in sources), *arguments]


def cargo_environment(*flags, **more):
    """Returns Cargo's environment. Naming a target keeps the flags off `cc`, which is then built only once."""
    folder = _toolchain()[0]
    host = re.search(r"host: (.+)", run(folder / "rustc", "-vV"))[1]
    tools = {
        "CARGO_BUILD_TARGET": host,
        "CARGO_INCREMENTAL": "0",
        "RUSTC": str(folder / "rustc"),
        "RUSTDOC": str(folder / "rustdoc"),
    }
    return os.environ | tools | {"CARGO_ENCODED_RUSTFLAGS": "\x1f".join(["-Dwarnings", *flags])} | more


def cortex_m_sysroot(target=TARGET):
    """Returns a sysroot with `core` for the target. Building one takes 20 seconds, so it is cached per rustc."""
    folder, sysroot = _toolchain()
    version = hashlib.sha256(run(folder / "rustc", "-vV").encode()).hexdigest()[:16]
    kept = platformdirs.user_cache_path("kernloom-tests", ensure_exists=True) / f"{target}-{version}"
    if not kept.exists():
        with tempfile.TemporaryDirectory(dir=kept.parent) as name:
            new = Path(name, "sysroot")
            command = [
                folder / "rustc",
                "--crate-type=rlib",
                f"--target={target}",
                f"--sysroot={new}",
                "--cap-lints=allow",
            ]
            command += ["--out-dir", new / "lib/rustlib" / target / "lib", "-Cdebug-assertions=no"]
            edition = (
                "2024"
                if 'edition = "2024"' in (sysroot / _CORE).parents[1].joinpath("Cargo.toml").read_text()
                else "2021"
            )
            unstable = os.environ | {"RUSTC_BOOTSTRAP": "1"}
            run(*command, f"--edition={edition}", "--crate-name=core", sysroot / _CORE, env=unstable)
            run(*command, "--crate-name=compiler_builtins", "-", input=_BUILTINS, env=unstable)
            new.rename(kept)
    return kept
