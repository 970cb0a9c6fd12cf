"""Each rule of the wait-state model, on code whose cost can be worked out by hand."""

import pytest

import kernloom
from kernloom.run.toolchain import find_toolchain
from support.kernels import cycles_of_one_call, modelled_cycles
from support.tools import ROOT

WIDE, NARROW = "eor.w r1, r1, r2", "eors r1, r2"


@pytest.fixture
def cycles_each(tmp_path):
    """What one more repetition costs, between `count` and twice as many."""

    def measure(board, code, count, section=".text"):
        def total(repetitions):
            (tmp_path / "f.s").write_text(
                f'.syntax unified; .thumb; .section {section}, "ax"; .balign 16; .global f; .type f, %function\n'
                f"f: movw r3, #:lower16:table; movt r3, #:upper16:table\n.rept {repetitions}\n{code}\n.endr\nbx lr\n"
                ".section .rodata; .balign 16; table: .space 8192\n"
            )
            (tmp_path / "f.ld").write_text(
                "SECTIONS { . = 0x08000000; .text : { *(.text) *(.rodata) } . = 0x20000000; .data : { *(.RamFunc) } }"
            )
            chain = find_toolchain()
            objects = [chain.compile(tmp_path / "f.s", tmp_path / "f.o", "cortex-m3", [])]
            elf = chain.link(objects, tmp_path / "f.elf", tmp_path / "f.ld", ["f"], "cortex-m3", ["-nostdlib"])
            return kernloom.time_call(elf, "f", [bytes(8)], board=board)

        return (total(2 * count) - total(count)) / count

    return measure


@pytest.mark.parametrize(
    ("board", "code", "count", "cycles"),
    [
        ("stm32f103", WIDE, 64, 3 / 2),  # 8 bytes in 3 cycles
        ("stm32f103", NARROW, 64, 1),
        ("stm32f407", WIDE, 64, 1),  # within the instruction cache
        ("stm32f407", WIDE, 512, 6 / 4),  # past it, 16 bytes in 6 cycles
        ("stm32f407", NARROW, 1024, 1),
        ("stm32f407", "ldr r1, [r3]; nop", 32, 3),  # one line of data, which stays cached
        ("stm32f407", "ldr r1, [r3], #16; nop", 32, 3 + 5),  # more lines than the cache has
        ("stm32f407", "ldr r1, [r0]; nop", 32, 3),  # RAM has no wait states
        ("mps2-an385", f"{NARROW}; {WIDE}; {WIDE}; {WIDE}; {WIDE}", 64, 5),
    ],
)
def test_code_in_flash(board, code, count, cycles, cycles_each):
    assert cycles_each(board, code, count) == cycles


def test_code_in_ram_takes_two_cycles_for_a_word(cycles_each):
    assert [cycles_each("stm32f407", code, 64, ".RamFunc") for code in (WIDE, NARROW)] == [2, 1]


def test_the_f103_waits_for_a_table_in_flash_and_for_a_branch(cycles_each):
    assert cycles_each("stm32f103", "ldr r1, [r3]; nop", 32) >= cycles_each("stm32f103", "ldr r1, [r0]; nop", 32) + 2
    # Three cycles and two wait states, less one because the target is asked for early.
    assert cycles_each("stm32f103", "b 1f; .space 30; 1:", 32) == 3 + 2 - 1


def test_bench_gives_time_and_rate_at_the_boards_clock(summing_spec, tmp_path):
    kernloom.generate(summing_spec, tmp_path / "out", verify=False)
    case = kernloom.bench(tmp_path / "out", board="stm32f103").cases[0]
    assert case.microseconds == pytest.approx(case.cycles / 72)
    assert case.bytes_per_second == pytest.approx(256 * 72e6 / case.cycles)


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("spec", "board", "call", "most"),
    [
        ("ascon-aead128", "stm32f407", ("encrypt", {"length": 16, "ad_length": 16}), 3273),
        ("magma", "stm32f103", ("ecb_encrypt", {"blocks": 64}), 34028),
        ("magma", "stm32f407", ("ecb_encrypt", {"blocks": 64}), 31765),
    ],
)
def test_a_boards_preset_beats_the_general_one_there(spec, board, call, most, generated):
    (own,) = modelled_cycles(spec, *call, board=board, timed_on=board)
    general = ROOT / "generated/ascon-aead128-m3-fast" if "ascon" in spec else None
    general = general or generated(spec, preset="fast", table_memory="flash")
    assert own <= most < 0.9 * cycles_of_one_call(general, call[0], board, **call[1])


@pytest.mark.parametrize(("cpu", "board"), [("cortex-m3", "mps2-an385"), ("cortex-m4", "mps2-an386")])
def test_a_board_without_wait_states_gives_the_cores_own_cycles(cpu, board, write_spec, tmp_path):
    spec = write_spec(
        """
        SQUARES = Table("squares", u8, [i * i % 256 for i in range(256)])
        @export(out=Output(4), data=Input(32))
        def mix(out, data):
            total = Var(u32(0))
            for i in count(32):
                total.set(total.ror(3) + u32(SQUARES[data[i]]) + u32(SQUARES[i]))
            out.write(total)
        """
    )
    kernloom.generate(spec, tmp_path / "out", cpu=cpu, verify=False)
    on_core, on_board = (kernloom.bench(tmp_path / "out", board=each).cases[0] for each in (None, board))
    assert (on_board.cycles, on_board.c_cycles) == (on_core.cycles, on_core.c_cycles)
