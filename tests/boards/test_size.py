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


@pytest.fixture
def linked(tmp_path):
    """Links with a script whose memories may differ from the board's."""

    def link(source, flash=0x0800_0000, ram=0x2000_0000, ccm=0x1000_0000):
        (tmp_path / "main.c").write_text(source + "\nvoid reset(void) {}\n")
        (tmp_path / "own.ld").write_text(
            f"MEMORY {{ F : ORIGIN = {flash}, LENGTH = 1M R : ORIGIN = {ram}, LENGTH = 1M "
            f"C : ORIGIN = {ccm}, LENGTH = 1M }}"
            "SECTIONS { .text : { *(.text* .rodata*) . = ALIGN(64); } > F .init_array : { KEEP(*(.init_array)) } > F\n"
            ".list : { *(.list) } > F .data : { *(.data*) } > R AT > F .ccm : { *(.ccm) } > C AT > F\n"
            ".bss (NOLOAD) : { *(.bss*) } > R AT > R }"
        )
        options = ["-mcpu=cortex-m3", "-mthumb", "-Os", "-nostdlib", "-ereset", "-Town.ld", "main.c", "-oa.elf"]
        run(require("arm-none-eabi-gcc"), *options, cwd=tmp_path)
        return tmp_path / "a.elf"

    return link


IN_CCM = '__attribute__((section(".ccm"))) char fast[1000] = {1};'


@pytest.mark.parametrize(
    ("source", "origins", "board", "problem"),
    [
        ("const char t[60000] = {1};", {"flash": 0x0800_4000}, "f103", ".text ends 10,880 bytes past the flash"),
        ("const char t[49000] = {1};", {"flash": 0x0800_4000}, "f103", None),
        ("char t[16388];", {"ram": 0x2000_1000}, "f103", ".bss ends 4 bytes past the ram"),
        ("char t[16384];", {"ram": 0x2000_1000}, "f103", None),
        ("char t[100] = {1};", {"flash": 0x0800_FFC0}, "f103", "load image of .data ends 100 bytes past the flash"),
        (IN_CCM, {"ccm": 0x1000_FF00}, "f407", ".ccm ends 744 bytes past the ccm"),
        (IN_CCM, {}, "f407", None),
        (IN_CCM, {}, "f103", ".ccm lies at 0x10000000, where stm32f103 has no memory"),
        ("", {"flash": 0x0802_0000}, "f103", ".text lies at 0x08020000"),
    ],
)
def test_addresses_decide_whether_it_fits(linked, source, origins, board, problem):
    report = kernloom.size(linked(source, **origins), board=f"stm32{board}")
    assert report.ok == (problem is None)
    assert [problem in each for each in report.builds[0].problems] == [True] * bool(problem)


def test_the_command_says_how_far_past_the_end_it_is(linked):
    done = cli("size", linked("const char t[60000] = {1};", flash=0x0800_4000), "--board", "stm32f103")
    assert (done.returncode, "ends 10,880 bytes past the flash" in done.stdout) == (1, True)


def test_a_section_may_span_two_memories_that_adjoin(linked, tmp_path):
    (tmp_path / "two.toml").write_text(
        'format = 1\ncpu = "cortex-m3"\nclock_hz = 1\nsources = []\n'
        "[memory]\nflash = {origin = 0x8000000, bytes = 64}\n"
        "ram = {origin = 0x20000000, bytes = 256}\nmore = {origin = 0x20000100, bytes = 256}\n"
    )
    report = kernloom.size(linked("char t[300];"), board=tmp_path / "two.toml")
    assert (report.ok, usage(report)) == (True, {"flash": 64, "ram": 256, "more": 44})


@pytest.mark.parametrize(("more", "ram"), [("", 0), ('int zero; __attribute__((section(".list"))) int one = 1;', 4)])
def test_a_writable_section_in_flash_takes_no_ram(linked, more, ram):
    elf = linked('__attribute__((constructor)) void early(void) { __asm__("nop"); }' + more)
    assert [usage(kernloom.size(elf, board=board))["ram"] for board in (None, "stm32f407")] == [ram, ram]
