"""What every built-in kernel owes the firmware that it lands in. How it behaves is `verify`'s part."""

import re
import shutil
import subprocess

import pytest
import unicorn
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile
from unicorn import arm_const

import kernloom
from kernloom.machine.guard import core_macro
from kernloom.run.calls import MachineCall
from kernloom.run.emulator import Emulator
from kernloom.run.image import build_images
from kernloom.run.toolchain import find_toolchain
from support.builds import STRICT, build_image, passes_on_the_host, prefixes, sources
from support.kernels import distinct_specs
from support.tools import replace_once, require, run

SPECS = distinct_specs()
BARE = [*STRICT, "-nostdlib", "-Wno-unused-command-line-argument", "-Wl,--fatal-warnings"]
LEVELS = ["-O0 -fno-omit-frame-pointer", "-Os", "-O2", "-O2 -flto"]
CORES = [
    ("cortex-m3", "-mfloat-abi=soft"),
    ("cortex-m4", "-mfloat-abi=softfp -mfpu=fpv4-sp-d16"),
    ("cortex-m4", "-mfloat-abi=hard -mfpu=fpv4-sp-d16"),
]
BUILDS = [
    (compiler, level, *core, macro)
    for macro in ("REQUIRE_ASM", "FORCE_PORTABLE")
    for core in CORES
    for level in LEVELS
    for compiler in ("gcc", "clang")
]
PURE_CODE = 0x20000000


@pytest.fixture(params=SPECS)
def folder(request, generated):
    return generated(request.param)


def assembled(folder, tmp_path, compiler="gcc"):
    require("arm-none-eabi-gcc")
    return find_toolchain(compiler).compile(next(folder.glob("*.S")), tmp_path / "kernel.o", "cortex-m3", [])


def selftest_status(folder, compiler, cpu, flags):
    symbol = f"{prefixes(folder)[0]}_selftest"
    image = build_image(find_toolchain(compiler), cpu, sources(folder), flags, [symbol])
    return Emulator(image, cpu).run(MachineCall(symbol, [])).status


@pytest.mark.thorough
@pytest.mark.parametrize("spec", SPECS)
def test_it_builds_with_each_compiler_level_core_and_float_abi(spec, generated):
    """Each kernel takes its share of the builds."""
    require("arm-none-eabi-gcc")
    folder = generated(spec)
    share = BUILDS[SPECS.index(spec) :: len(SPECS)]
    for compiler, level, cpu, abi, macro in share:
        flags = [*BARE, *level.split(), *abi.split(), f"-D{prefixes(folder)[0]}_{macro}"]
        flags.append(f"-D{core_macro(prefixes(folder)[0], cpu)}")
        assert selftest_status(folder, compiler, cpu, flags) == 0, flags


@pytest.mark.slow
def test_the_twin_is_clean_and_right_on_the_host(folder, tmp_path):
    assert passes_on_the_host(folder, tmp_path)


def test_the_files_are_ascii_with_a_licence_and_no_inline_assembly(folder):
    for path in folder.iterdir():
        text = path.read_text("ascii")
        assert path.suffix == ".json" or "SPDX-License-Identifier: 0BSD" in text.partition("\n")[0]
        # The only statement of that kind is the empty one that hides a value from the optimiser.
        assert path.suffix not in (".c", ".h") or not re.search(r'\b(__)?asm(__)?\b(?!\("" :)', text)


def test_the_header_compiles_alone_from_cpp_and_its_macros_carry_the_prefix(folder):
    (prefix,) = prefixes(folder)
    assert run(require("g++"), "-Wall", "-Werror", "-fsyntax-only", "-x", "c++", folder / f"{prefix}.h") == ""
    names = re.findall(r"^#define (\w+)", (folder / f"{prefix}.h").read_text(), re.MULTILINE)
    assert names and all(name.lower().startswith(f"{prefix}_") for name in names)


def test_each_function_has_a_type_a_size_a_section_and_unwinding(folder, tmp_path):
    (prefix,) = prefixes(folder)
    with assembled(folder, tmp_path).open("rb") as file:
        elf = ELFFile(file)
        symbols = [s for s in elf.get_section_by_name(".symtab").iter_symbols() if s.name[:1] not in ("", "$", ".")]
        functions = [symbol for symbol in symbols if symbol["st_info"]["type"] == "STT_FUNC"]
        exported = {symbol.name for symbol in symbols if symbol["st_info"]["bind"] == "STB_GLOBAL"}
        declared = set(re.findall(rf"^\w+ ({prefix}_\w+)\(", (folder / f"{prefix}.h").read_text(), re.MULTILINE))
        # With no call out, there is no place at which sp would have to be 8-aligned.
        assert exported == declared - {f"{prefix}_selftest"} <= {function.name for function in functions}
        assert all(f["st_size"] and elf.get_section(f["st_shndx"]).name == f".text.{f.name}" for f in functions)
        frames = elf.get_dwarf_info(relocate_dwarf_sections=False).CFI_entries()
        assert sum(isinstance(entry, FDE) for entry in frames) == len(functions)


def test_a_linker_keeps_no_export_but_the_one_that_is_used(folder):
    exports = re.findall(r"\.global (\w+)", next(folder.glob("*.S")).read_text())
    keeps = [[name] for name in exports[:2] + exports[-1:]]
    images = build_images(find_toolchain(), "cortex-m3", list(folder.glob("*.S")), [], keeps)
    assert [[name for name in exports if name in image.symbols] for image in images] == keeps


@pytest.mark.slow
@pytest.mark.parametrize("macro", ["REQUIRE_ASM", "FORCE_PORTABLE"])
def test_all_kernels_link_together(macro, generated):
    folders = list(map(generated, SPECS))
    names = [prefixes(folder)[0] for folder in folders]
    flags = [*BARE, *(f"-D{name}_{macro}" for name in names)]
    image = build_image(find_toolchain(), "cortex-m3", sources(*folders), flags, [f"{n}_selftest" for n in names])
    assert Emulator(image, "cortex-m3").run(MachineCall(f"{names[-1]}_selftest", [])).status == 0


def test_clangs_object_links_with_gnu_ld_and_no_warning(folder, tmp_path):
    objects = [assembled(folder, tmp_path, "clang"), tmp_path / "main.o"]
    (tmp_path / "main.c").write_text("void _start(void) {}\n")
    find_toolchain("clang").compile(tmp_path / "main.c", objects[1], "cortex-m3", [])
    assert run("arm-none-eabi-ld", "--fatal-warnings", *objects, "-o", tmp_path / "linked.elf") == ""


@pytest.mark.slow
def test_the_twin_takes_over_on_a_big_endian_core(folder, tmp_path):
    symbol, elf = f"{prefixes(folder)[0]}_selftest", tmp_path / "big.elf"
    flags = ["-mbig-endian", "-mthumb", "-mcpu=cortex-m3", "-Os", "-Wl,-Ttext=0x1000", f"-Wl,--entry={symbol}"]
    run(require("arm-none-eabi-gcc"), *BARE, *flags, *sources(folder), "-o", elf)
    machine = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB | unicorn.UC_MODE_ARMBE8)
    machine.mem_map(0, 1 << 20)
    with elf.open("rb") as file:
        for segment in (linked := ELFFile(file)).iter_segments("PT_LOAD"):
            machine.mem_write(segment["p_vaddr"], segment.data())
    machine.reg_write_batch([(arm_const.UC_ARM_REG_SP, 1 << 20), (arm_const.UC_ARM_REG_LR, 0x101)])
    machine.emu_start(linked["e_entry"], 0x100, count=50_000_000)
    assert machine.reg_read_batch([arm_const.UC_ARM_REG_PC, arm_const.UC_ARM_REG_R0]) == (0x100, 0)


def test_the_assembly_stands_aside_on_another_core_unless_that_is_forbidden(folder):
    (prefix,) = prefixes(folder)
    command = [require("arm-none-eabi-gcc"), "-mcpu=cortex-m0plus", "-mthumb", "-E", "-P", next(folder.glob("*.S"))]
    assert ".global" not in run(*command)
    done = subprocess.run([*command, f"-D{prefix.upper()}_REQUIRE_ASM"], capture_output=True, text=True)
    assert done.returncode and "no assembly here fits" in done.stderr


def test_the_self_test_fails_when_one_constant_is_changed(folder, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "kernel")
    path = next(copy.glob("*_selftest.c"))
    start, digit = re.findall(r"(expected_\w+\[\d+\] = \{\s+0x)(.)", path.read_text())[0]
    replace_once(path, start + digit, start + "01"[digit == "0"])
    assert selftest_status(copy, None, "cortex-m3", BARE) == 1


@pytest.mark.slow
@pytest.mark.parametrize("spec", ["ascon-permutation", "network-sort"])
def test_r9_and_execute_only_are_knobs_that_verify_holds_it_to(spec, generated, tmp_path, toolchain):
    folder = generated(spec, preset="balanced", r9="reserved", execute_only="yes")
    report = kernloom.verify(folder, quick=True, toolchain=toolchain)
    assert report.ok and any("no use of r9, no load from the code" in check.covered for check in report.checks)
    with assembled(folder, tmp_path, toolchain).open("rb") as file:
        code = [s for s in ELFFile(file).iter_sections() if s.name.startswith(".text.")]
        assert code and all(section["sh_flags"] & PURE_CODE for section in code)


@pytest.mark.parametrize(
    ("planted", "complaint"),
    [("mov r0, r9", "use of r9"), ("ldr r0, [pc, #0]", "load from the code"), ("ldrd r0, r1, [r0]", "ldrd whose base")],
)
def test_a_forbidden_encoding_is_found_even_where_it_never_runs(planted, complaint, tiny_spec, tmp_path):
    kernloom.generate(tiny_spec, tmp_path / "out", settings={"r9": "reserved", "execute_only": "yes"}, verify=False)
    replace_once(tmp_path / "out/tiny_thumb2.S", "    .cfi_endproc", f"    {planted}\n    .cfi_endproc")
    assert f"is a forbidden {complaint}" in kernloom.verify(tmp_path / "out", quick=True).failure.message
