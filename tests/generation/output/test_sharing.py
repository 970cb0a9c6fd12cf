"""Specs of one folder that have a routine in common."""

import pytest

import kernloom
from kernloom.run.calls import MachineCall
from kernloom.run.emulator import Emulator
from kernloom.run.toolchain import find_toolchain
from support.builds import build_image, passes_on_the_host, sources
from support.kernels import stated_flash
from support.tools import require


@pytest.fixture
def pair(write_spec):
    def specs(first_entries=(5, 5)):
        template = """
            TABLE = Table("steps", u32, [{entry}, 7, 11, 13])
            @routine(may_inline=False)
            def scramble(x):
                state = Var(x, "state")
                for i in count(4):
                    state.set(state.ror(7) + TABLE[i])
                return state + 1
            @export(out=Output(4), x=Input(4))
            def run(out, x):
                out.write(scramble(scramble(x.read(u32)) ^ {entry} + {own}))
            """
        pairs = enumerate(zip(("one", "two"), first_entries, strict=True))
        return [write_spec(template.format(entry=entry, own=own), name) for own, (name, entry) in pairs]

    return specs


@pytest.mark.parametrize("cpu", ["cortex-m3", "cortex-m0plus", "rv32i", "c"])
def test_a_common_routine_comes_once_and_both_kernels_pass(cpu, pair, tmp_path):
    generated = kernloom.generate(pair(), tmp_path / "out", cpu=cpu)
    shared = [name for name in generated.files if "_shared_" in name]
    assert generated.verified and len(shared) == (1 if cpu == "c" else 2)


def test_routines_that_differ_in_a_table_are_not_shared(pair, tmp_path):
    generated = kernloom.generate(pair((5, 6)), tmp_path / "out")
    assert generated.verified and not any("_shared_" in name for name in generated.files)


def test_the_shared_twin_runs_on_the_host(pair, tmp_path):
    kernloom.generate(pair(), tmp_path / "out", verify=False)
    assert passes_on_the_host(tmp_path / "out", tmp_path)


@pytest.mark.parametrize("cpu", ["cortex-m3", "cortex-m0plus", "rv32i"])
def test_any_of_the_specs_may_be_forced_to_its_c(cpu, pair, tmp_path):
    kernloom.generate(pair(), folder := tmp_path / "out", cpu=cpu, verify=False)
    tests = ["one_selftest", "two_selftest"]
    for forced in (["one"], ["two"], ["one", "two"]):
        macros = [f"-D{name}_{'FORCE_PORTABLE' if name in forced else 'REQUIRE_ASM'}" for name in ("one", "two")]
        image = build_image(find_toolchain(cpu=cpu), cpu, sources(folder), ["-Os", "-g", *macros], tests)
        assert [Emulator(image, cpu).run(MachineCall(test, [])).status for test in tests] == [0, 0]
        files = {name: image.lines.find(image.symbols[f"{name}_run"] & ~1).file for name in ("one", "two")}
        assert [name for name, file in files.items() if file.endswith(".c")] == forced


@pytest.mark.thorough
def test_an_aead_and_a_hash_have_one_permutation(generated, tmp_path):
    require("qemu-system-arm")
    specs = ["ascon-aead128", "ascon-cxof128"]
    kernloom.generate(specs, tmp_path / "both", preset="small", verify=False)
    apart = [stated_flash(generated(spec)) for spec in specs]
    assert max(apart) < kernloom.bench(tmp_path / "both").flash_bytes < sum(apart) - 250
    assert kernloom.image(tmp_path / "both", tmp_path / "test.elf", board="stm32f103", run=True).ok
