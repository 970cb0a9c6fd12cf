import json
import shlex
from itertools import count
from pathlib import Path
from random import Random

import pytest

import kernloom
from kernloom.exploration.search import ScheduleSearch
from kernloom.generation.board import find_board
from kernloom.generation.output.schedule import schedule_text
from kernloom.generation.variant import Request, resolve
from kernloom.machine.compiler import allocate, program_of, selected
from kernloom.machine.liveness import Liveness
from kernloom.machine.scheduling.shuffle import renamed, reordered
from kernloom.spec.cases import benchmark_case, benchmarks_of
from kernloom.spec.tracer import trace
from kernloom.targets import CORES
from kernloom.targets.arm.isa import THUMB
from support.kernels import cycles_of_one_call
from support.tools import cli, replace_once, snapshot

FORMAT_1 = Path(__file__).with_name("schedule-format-1.json")
M3 = CORES["cortex-m3"]


def variant_of(spec, preset="balanced", **settings):
    return resolve(Request((str(spec),), Path(), preset=preset, settings=settings))[0]


@pytest.fixture
def saved(summing_spec, tmp_path):
    variant = variant_of(summing_spec, unroll=4, schedule="source")
    cases = [benchmark_case(benchmarks_of(variant.reference)[0])]
    path = tmp_path / "saved.json"
    path.write_text(schedule_text(ScheduleSearch(variant, M3, None, cases, None, Random(0)).run(0.05, 0), variant))
    return path


@pytest.mark.parametrize("board", [None, "stm32f103"])
def test_a_search_gains(write_spec, tmp_path, board, monkeypatch):
    """Its clock counts attempts here, so the machine's load does not matter."""
    monkeypatch.setattr("kernloom.exploration.search.monotonic", count().__next__)
    spec = write_spec("""
        @export(out=Output(4), data=Input(32))
        def total(out, data):
            result = u32(1)
            for i in range(8):
                result = result.ror(3) + data.load(u32, 4 * i)
            out.write(result)
        """)
    variant, path = variant_of(spec, schedule="source"), tmp_path / "saved.json"
    cases, flash = [benchmark_case(benchmarks_of(variant.reference)[0])], board and find_board(board).flash_interface
    path.write_text(schedule_text(ScheduleSearch(variant, M3, flash, cases, None, Random(0)).run(40, 0), variant))
    kernloom.generate(spec, tmp_path / "before", settings={"schedule": "source"}, verify=False)
    kernloom.generate(spec, tmp_path / "after", schedule=path)
    before, after = (kernloom.bench(tmp_path / name, board=board).cases[0].cycles for name in ("before", "after"))
    assert after < before


def test_a_search_loses_nothing_and_its_result_is_emitted_again(summing_spec, tmp_path):
    arguments = ["--set", "unroll=2,8", "--set", "schedule=source", "--search", "0.5", "--jobs", "1", "-o", "out"]
    result = json.loads(cli("explore", "summing.py", *arguments, "--board", "stm32f103", "--json", cwd=tmp_path).stdout)
    *grid, searched = result["variants"]
    assert result["best"] == searched["name"] and searched["cycles"] <= min(point["cycles"] for point in grid)
    assert kernloom.bench(tmp_path / "out/best", board="stm32f103").cases[0].cycles == searched["cycles"]
    before = snapshot(tmp_path / "out/best")
    assert cli(*shlex.split(result["command"])[1:], cwd=tmp_path).returncode == 0
    (tmp_path / "kernloom.toml").write_text("format = 1\n" + result["project_entry"])
    assert cli("generate", "--check", cwd=tmp_path).returncode == 0
    assert snapshot(tmp_path / "out/best") == before


@pytest.mark.parametrize(
    ("spec", "preset"), [("bubble-sort", "balanced"), ("network-sort", "small"), ("ascon-prf-v13", "small")]
)
def test_random_shuffles_keep_the_code_right(spec, preset, tmp_path):
    variant, random, changes = variant_of(spec, preset), Random(1), 0
    procedures = selected(trace(variant.spec), M3, variant.options, variant.prefix)
    allocate(procedures, M3, variant.options)
    for procedure in procedures:
        usable = [THUMB.registers[number] for number in sorted(procedure.clobbers)]
        for block in [block for block in procedure.blocks if block.instructions] * 40:
            code, start = block.instructions, random.randrange(len(block.instructions))
            end = random.randint(start + 1, len(code))
            live, stretch = Liveness(procedure).after_each(block)[end - 1], reordered(code[start:end], random)
            changes += bool(other := renamed(stretch, live, usable, random))
            code[start:end] = other or stretch
    program = program_of(map(M3.target.listing_of, procedures), M3, variant.options, variant.prefix)
    (tmp_path / "saved.json").write_text(schedule_text(program, variant))
    assert changes > 1 and kernloom.generate(spec, tmp_path / "out", schedule=tmp_path / "saved.json").verified


@pytest.mark.parametrize("cpu", ["cortex-m0plus", "cortex-m7", "cortex-m33", "rv32i-zbkb"])
def test_each_other_core_saves_a_schedule_and_emits_it(summing_spec, tmp_path, cpu):
    (variant,) = resolve(Request((str(summing_spec),), Path(), cpu))
    search = ScheduleSearch(
        variant, CORES[cpu], None, [benchmark_case(benchmarks_of(variant.reference)[0])], None, Random(0)
    )
    (tmp_path / "saved.json").write_text(schedule_text(search.run(0.05, 0), variant))
    generated = kernloom.generate(summing_spec, tmp_path / "out", schedule=tmp_path / "saved.json")
    assert generated.verified and f"on {cpu} " in str(generated.costs)


def test_a_schedule_in_format_1_still_gives_its_instructions(tmp_path):
    generated = kernloom.generate("ascon-aead128", tmp_path, schedule=FORMAT_1, prefix="p")
    assert generated.verified and cycles_of_one_call(tmp_path, "encrypt", length=16, ad_length=16) == 3400


@pytest.mark.thorough
def test_a_function_that_the_schedule_lacks_is_compiled(tmp_path, monkeypatch):
    variant = variant_of("ascon-aead128", "small")
    del variant.spec.exports["decrypt"]
    procedures = selected(trace(variant.spec), M3, variant.options, variant.prefix)
    allocate(procedures, M3, variant.options)
    program = program_of(map(M3.target.listing_of, procedures), M3, variant.options, variant.prefix)
    (tmp_path / "saved.json").write_text(schedule_text(program, variant))
    assert kernloom.generate("ascon-aead128", tmp_path / "out", schedule=tmp_path / "saved.json").verified


@pytest.mark.parametrize("edit", [("ror(3)", "ror(5)"), ("of the sum", "of the total")])
def test_a_changed_spec_is_refused(summing_spec, saved, tmp_path, edit):
    replace_once(summing_spec, *edit)
    with pytest.raises(kernloom.KernloomError, match="summing has changed since"):
        kernloom.generate(summing_spec, tmp_path / "out", schedule=saved)


def test_line_ends_are_no_change(summing_spec, saved, tmp_path):
    for path in (summing_spec, saved):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert kernloom.generate(summing_spec, tmp_path / "out", schedule=saved, cpu="cortex-m4").verified


@pytest.mark.parametrize(
    ("options", "complaint"), [({"settings": {"unroll": 2}}, "made with unroll=4"), ({"cpu": "c"}, "does not run on c")]
)
def test_a_request_that_contradicts_it_is_refused(summing_spec, saved, tmp_path, options, complaint):
    with pytest.raises(kernloom.KernloomError, match=complaint):
        kernloom.generate(summing_spec, tmp_path / "out", schedule=saved, **options)
    with pytest.raises(kernloom.KernloomError, match="a schedule of summing, not of magma"):
        kernloom.generate("magma", tmp_path / "out", schedule=saved)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('"format": 2', '"format": 3', "needs a newer Kernloom"),
        ('"format": 2,', '"format": 2', r"saved.json:3: not valid JSON"),
        ('"op": "ldr"', '"op": "ldx"', "no such 'ldx' instruction"),
        ('"ror 3"', '"ror 3; .word 0"', "is not an operand"),
        ('"ror 3"', '"ror 4"', "the check failed"),
        ('"alignment": 2', '"alignment": 3', "power of two"),
        ('"name": "total"', '"name": "total:"', "not a C name"),
    ],
)
def test_a_damaged_schedule_gets_one_message(summing_spec, saved, tmp_path, old, new, complaint):
    replace_once(saved, old, new)
    with pytest.raises(kernloom.KernloomError, match=complaint):
        kernloom.generate(summing_spec, tmp_path / "out", schedule=saved)
