"""Builds generated folders with a plain compiler command, as a user's project would."""

import subprocess

from kernloom.run.image import build_images
from support.tools import require, run

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Wcast-align", "-Werror"]


def build_image(toolchain, cpu, sources, flags, keep):
    (image,) = build_images(toolchain, cpu, sources, flags, [keep])
    image.require(keep)
    return image


def sources(*folders):
    return [path for folder in folders for path in sorted([*folder.glob("*.S"), *folder.glob("*.c")])]


def prefixes(folder):
    return [path.name.removesuffix("_selftest.c") for path in sorted(folder.glob("*_selftest.c"))]


def passes_on_the_host(folder, build_folder, main_body=None):
    """Builds and runs a folder on the host under the sanitizers. By default, `main` runs the self-tests."""
    main = build_folder / "main.c"
    body = main_body or f"return {' || '.join(f'{prefix}_selftest()' for prefix in prefixes(folder))};"
    includes = "".join(f'#include "{folder / prefix}.h"\n' * 2 for prefix in prefixes(folder))
    main.write_text(f"{includes}int main(void) {{ {body} }}\n")
    flags = ["-O1", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-Wl,--fatal-warnings"]
    run(require("gcc"), *STRICT, *flags, main, *sources(folder), "-o", build_folder / "main")
    return subprocess.run(build_folder / "main", env={"ASAN_OPTIONS": "detect_leaks=0"}).returncode == 0
