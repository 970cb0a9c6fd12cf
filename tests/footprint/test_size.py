import json

import pytest

import kernloom
from support.tools import cli, require, run

LEAN = "-Os -ffunction-sections -fdata-sections -Wl,--gc-sections"
PLAIN = "int counter = 5, zeros[100]; void (*volatile hook)(void); void by_pointer(void) { zeros[3]++; }\n"
PLAIN += "int main(void) { hook = by_pointer; return zeros[counter]; }\n"
PRINTS = '#include <stdio.h>\nint main(int n, char **v) { return printf("%d", n); }'


@pytest.fixture
def firmware(tmp_path):
    def build(source, flags=LEAN, name="a"):
        (tmp_path / "main.c").write_text(source)
        (tmp_path / "board.ld").write_text(
            "MEMORY { flash : ORIGIN = 0x08000000, LENGTH = 1M ram : ORIGIN = 0x20000000, LENGTH = 1M "
            "ccm : ORIGIN = 0x10000000, LENGTH = 64K }\n"
            "SECTIONS { .text : { *(.text*) *(.rodata*) *(.init) *(.fini) } > flash\n"
            ".ARM.exidx : { *(.ARM.exidx*) } > flash\n"
            ".data : { *(.data*) } > ram AT > flash .bss : { *(.bss*) } > ram end = .;\n"
            ".fast (NOLOAD) : { *(.fast) } > ccm }"
        )
        options = ["-mcpu=cortex-m3", "-mthumb", "--specs=nosys.specs", "-nostartfiles", "-emain", *flags.split()]
        output = tmp_path / f"{name}.elf"
        run(require("arm-none-eabi-gcc"), *options, "-T", tmp_path / "board.ld", tmp_path / "main.c", "-o", output)
        return output

    return build


def usage(report):
    return {region.name: region.bytes for region in report.builds[0].regions}


@pytest.mark.parametrize("board", [None, "stm32f103"])
def test_totals_equal_those_of_binutils(firmware, board):
    elf = firmware(PRINTS)
    text, data, bss = map(int, run(require("arm-none-eabi-size"), elf).splitlines()[1].split()[:3])
    assert usage(kernloom.size(elf, board=board)) == {"flash": text + data, "ram": data + bss}


def test_each_memory_of_a_board_counts_apart(firmware):
    elf = firmware('__attribute__((section(".fast"))) char big[999]; int main(void) { return big[5]; }')
    assert usage(kernloom.size(elf, board="stm32f407"))["ccm"] == 999
    assert not kernloom.size(elf, board="stm32f103").ok


def test_too_large_gives_status_1_and_the_excess(firmware):
    done = cli("size", firmware("char big[20484]; int main(void) { return big[5]; }"), "--board", "stm32f103")
    assert done.returncode == 1
    assert "4 too many" in done.stdout
    assert done.stdout.partition("Largest symbols:")[2].split()[0] == "big"


def test_two_builds_differ_by_what_changed(firmware):
    before, after = firmware(PLAIN), firmware(PLAIN.replace("100", "350"), name="b")
    changes = json.loads(cli("size", before, after, "--json").stdout)["changes"]
    assert changes == {"regions": {"ram": 1000}, "sections": {".bss": 1000}, "symbols": {"zeros": 1000}}
    assert "+1,000" in cli("size", before, after).stdout


@pytest.mark.parametrize(
    ("source", "flags", "topics"),
    [
        (PLAIN, LEAN, set()),
        (PLAIN, f"{LEAN} -mpure-code", set()),
        (PLAIN + "int spare(int x) { return x * counter; }", "-Os", {"unused code"}),
        (PRINTS, LEAN, {"newlib", "malloc", "printf", "soft float"}),
        (PRINTS, f"{LEAN} --specs=nano.specs", {"malloc"}),
        ("volatile float x; int main(void) { return x * 1.5f; }", LEAN, {"soft float"}),
        (
            "void __attribute__((noipa)) __cxa_throw(void) {} int main(void) { __cxa_throw(); }",
            LEAN,
            {"C++ exceptions"},
        ),
    ],
)
def test_advice_comes_only_with_its_cause(firmware, source, flags, topics):
    assert {advice.topic for advice in kernloom.size(firmware(source, flags)).builds[0].advice} == topics


def test_a_stripped_file_still_has_sizes(firmware):
    done = cli("size", firmware(PLAIN, f"{LEAN} -s"))
    assert (done.returncode, "no symbols" in done.stdout, ".bss" in done.stdout) == (0, True, True)


def test_a_file_cut_short_anywhere_gets_one_line(firmware, tmp_path):
    data = firmware(PLAIN).read_bytes()
    for length in [*range(4, 120, 7), *range(120, len(data), len(data) // 20), len(data) - 1]:
        (tmp_path / "cut.elf").write_bytes(data[:length])
        with pytest.raises(kernloom.KernloomError, match="cut short"):
            kernloom.size(tmp_path / "cut.elf")


@pytest.mark.parametrize(
    ("name", "complaint"), [("main.c", "not an ELF"), ("gone", "no such file"), ("a.elf", "object file")]
)
def test_anything_else_gets_one_line_and_status_2(firmware, tmp_path, name, complaint):
    firmware(PLAIN, "-c")
    done = cli("size", tmp_path / name)
    assert (done.returncode, done.stderr.count("\n"), complaint in done.stderr) == (2, 1, True)
