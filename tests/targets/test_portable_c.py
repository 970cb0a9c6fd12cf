"""The generated files in other people's builds."""

import subprocess

import pytest

import kernloom
from kernloom.check.calls import Call
from kernloom.check.emulator import Emulator
from kernloom.check.image import build_image
from kernloom.check.toolchain import BuildError, find_toolchain
from support.tools import ROOT, require, run

STRICT = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Wshadow", "-Wcast-align", "-Werror"]
READY = sorted((ROOT / "generated").iterdir())


def sources(folder):
    return sorted([*folder.glob("*.S"), *folder.glob("*.c")])


def prefixes(folder):
    return [path.name.removesuffix("_selftest.c") for path in folder.glob("*_selftest.c")]


def passes_on_the_host(folder, build_folder):
    main = build_folder / "main.c"
    tests = " || ".join(f"{prefix}_selftest()" for prefix in prefixes(folder))
    includes = "".join(f'#include "{folder / prefix}.h"\n' * 2 for prefix in prefixes(folder))
    main.write_text(f"{includes}int main(void) {{ return {tests}; }}\n")
    flags = ["-O2", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-Wl,--fatal-warnings"]
    run(require("gcc"), *STRICT, *flags, main, *sources(folder), "-o", build_folder / "main")
    return subprocess.run(build_folder / "main", env={"ASAN_OPTIONS": "detect_leaks=0"}).returncode == 0


@pytest.mark.slow
@pytest.mark.parametrize("folder", READY, ids=lambda folder: folder.name)
def test_the_twin_is_clean_and_right_on_the_host(folder, tmp_path):
    assert passes_on_the_host(folder, tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["native", "interleaved"])
def test_word_arrays_and_64_bit_words_work_on_the_host(layout, tmp_path):
    kernloom.generate("ascon-permutation", tmp_path / "out", cpu="c", settings={"layout": layout}, verify=False)
    assert passes_on_the_host(tmp_path / "out", tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_a_random_program_is_right_on_the_host(seed, tmp_path):
    settings = {"seed": seed, "layout": ["native", "plain"][seed % 2]}
    kernloom.generate(ROOT / "tests/support/random_spec.py", tmp_path / "out", cpu="c", settings=settings, verify=False)
    assert passes_on_the_host(tmp_path / "out", tmp_path)


@pytest.mark.parametrize("folder", READY, ids=lambda folder: folder.name)
def test_the_header_compiles_alone_from_cpp(folder):
    for header in folder.glob("*.h"):
        assert run(require("g++"), "-Wall", "-Werror", "-fsyntax-only", "-x", "c++", header) == ""


@pytest.mark.parametrize("flags", ["-O0 -fno-omit-frame-pointer", "-Os", "-O3"])
@pytest.mark.parametrize("macro", ["REQUIRE_ASM", "FORCE_PORTABLE"])
def test_every_file_of_a_folder_links_without_a_library(small_kernel, toolchain, flags, macro):
    options = [*flags.split(), *STRICT, "-nostdlib", "-Wno-unused-command-line-argument", f"-Dascon_aead128_{macro}"]
    image = build_image(
        find_toolchain(toolchain), "cortex-m4", sources(small_kernel), options, ["ascon_aead128_selftest"]
    )
    assert Emulator(image, "cortex-m4").run(Call("ascon_aead128_selftest", [])).status == 0


def test_the_twin_takes_over_on_another_core_unless_that_is_forbidden(small_kernel):
    require("arm-none-eabi-gcc")
    arguments = (find_toolchain("gcc"), "cortex-m0plus", sources(small_kernel))
    image = build_image(*arguments, ["-O2", "-nostdlib"], ["ascon_aead128_selftest"])
    assert Emulator(image, "cortex-m3", is_strict=True).run(Call("ascon_aead128_selftest", [])).status == 0
    with pytest.raises(BuildError, match="no assembly here fits"):
        build_image(*arguments, ["-DASCON_AEAD128_REQUIRE_ASM"], ["ascon_aead128_selftest"])


def test_an_image_that_only_encrypts_holds_no_decryption(small_kernel, toolchain):
    image = build_image(find_toolchain(toolchain), "cortex-m3", sources(small_kernel), [], ["ascon_aead128_encrypt"])
    assert "ascon_aead128_decrypt" not in image.symbols


def test_a_users_words_stay_text(write_spec, tmp_path, toolchain):
    path = write_spec("""
        __doc__ = "Caf\\u00e9 */ #error title /* ??/\\n\\nends in a backslash \\\\"
        @export(sp=Output(4), int=Input(4), b=Length())
        def turn(sp, int, b):
            "*/ #error docstring {{ 1 / 0 }}"
            with step("*/ .error \\"step\\" \\n #error \\u0416"):
                for linux in count(b):
                    r0 = int.load(u32) + u32(linux)
                    pop = r0 * r0 + r0
                    sp.store(pop ^ pop.ror(3))
                sp.store(int.load(u32) + u32(b))
        """)
    kernloom.generate(path, tmp_path / "out", toolchain=toolchain)
    assert "{{ 1 / 0 }}" in (tmp_path / "out/sample.h").read_text("ascii")
