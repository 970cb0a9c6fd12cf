"""The presets of a spec that has no presets file."""

import json
from pathlib import Path
from random import Random

import pytest

import kernloom
from kernloom.exploration.retuning import retune
from kernloom.generation.comparison import model, search
from kernloom.generation.comparison.ranking import Candidate, presets_among
from kernloom.generation.variant import Request, resolve
from support.tools import cli, snapshot

PRESETS = ("fast", "balanced", "small")
ROTATING = """
UNROLL = knob("unroll", [1, 4], default=1, help="rounds in one turn")
@export(state=InOut(2, element=u64))
def mix(state):
    S = State("S", state[0:2])
    for _ in count(128, unroll=UNROLL):
        a, b = S
        S.set(b, a.ror(19) ^ b.ror(6) ^ a.ror(41) & b.ror(28))
    state[0:2] = S
"""
BOXES = """
WAY = knob("way", ["computed", "table"], default="computed", help="how the square is found")
SQUARES = Table("squares", u8, [x**7 % 256 for x in range(256)])
@export(out=Output(16), data=Input(16))
def power(out, data):
    for i in count(16):
        x = u32(data[i])
        out[i] = SQUARES[x] if WAY == "table" else u8(x * x * x * x * x * x * x)
"""


def chosen(spec, preset="balanced", cpu=None, board=None, **settings):
    return resolve(Request((str(spec),), Path(), cpu, preset, settings, board=board))[0]


def forbid_compiling(monkeypatch):
    monkeypatch.setattr(model, "finish", lambda *_: pytest.fail("a candidate was compiled"))


def test_the_names_are_true_of_the_assembled_code(write_spec, tmp_path):
    spec, reports, settings = write_spec(ROTATING), {}, {}
    for preset in PRESETS:
        generated = kernloom.generate(spec, tmp_path / preset, cpu="cortex-m4", preset=preset, verify=False)
        reports[preset], settings[preset] = kernloom.bench(tmp_path / preset), generated.compared["sample"].settings
    fast, balanced, small = ((report.cases[0].cycles, report.flash_bytes) for report in reports.values())
    assert fast[0] <= balanced[0] < small[0] and small[1] < balanced[1] <= fast[1]
    assert settings["fast"]["layout"] == "interleaved" and settings["small"]["layout"] == "plain"


def test_the_names_are_true_of_any_figures():
    random = Random(0)
    for _ in range(300):
        figures = [[random.randint(90, 130) for _ in range(3)] for _ in range(random.randint(1, 8))]
        candidates = [Candidate({}, tuple(cycles), flash, random.randrange(2)) for flash, *cycles in figures]
        fast, balanced, small = map(presets_among(candidates, random.choice([None, 100])).get, PRESETS)
        assert all(ours <= theirs for ours, theirs in zip(fast.cycles, balanced.cycles, strict=True))
        assert small.flash_bytes <= min(balanced.flash_bytes, fast.flash_bytes) or fast.timing > balanced.timing
        assert max(fast.timing, small.timing) <= balanced.timing <= candidates[0].timing


@pytest.mark.parametrize(("cycles", "cap", "wins"), [(990, None, False), (950, None, True), (950, 2000, False)])
def test_three_times_the_flash_must_pay_and_fit(cycles, cap, wins):
    rolled, unrolled = Candidate({}, (1000,), 1000, 0), Candidate({}, (cycles,), 3000, 0)
    assert presets_among([rolled, unrolled], cap)["fast"] is (unrolled if wins else rolled)


def test_it_says_what_it_chose_and_keeps_a_pinned_knob(summing_spec, tmp_path):
    arguments = ["generate", summing_spec, "--preset", "fast", "--no-verify", "-o", tmp_path / "out"]
    compared = json.loads(cli(*arguments, "--json").stdout)["kernels"][0]["compared"]["summing"]
    assert compared["candidates"] >= 4 and compared["settings"]["unroll"] == 8
    assert f"Compared {compared['candidates']} candidates, and chose unroll=8 " in cli(*arguments).stdout
    pinned = chosen(summing_spec, "fast", unroll=2)
    assert pinned.settings["unroll"] == 2 and "unroll" not in pinned.compared.settings


def test_the_cache_saves_the_work_and_changes_no_byte(summing_spec, tmp_path, monkeypatch):
    monkeypatch.setattr(search, "WORK", 400)  # so that the limit decides which candidates there are
    results = []
    for name in ("cold", "warm"):
        monkeypatch.setattr(model, "_known", {})
        generated = kernloom.generate(summing_spec, tmp_path / name, preset="fast", verify=False)
        results.append((generated.compared, snapshot(tmp_path / name)))
        forbid_compiling(monkeypatch)
    assert results[0] == results[1] and 0 < results[0][0]["summing"].candidates < 4


def test_an_edit_to_the_data_that_a_spec_reads_is_seen(write_spec, tmp_path):
    spec = write_spec(
        f"""
        FORM = knob("form", ["a", "b"], default="a", help="two ways")
        @export(x=InOut(1, element=u32))
        def work(x):
            for _ in count(32 if FORM == open({str(tmp_path / "slow")!r}).read() else 0):
                x[0] = x[0].ror(1)
            x[0] += 1
        """
    )
    for slow, quick in ("ab", "ba"):
        (tmp_path / "slow").write_text(slow)
        assert chosen(spec, "fast").settings["form"] == quick


def test_no_preset_trades_constant_time_for_speed(write_spec):
    spec = write_spec(BOXES)
    assert [chosen(spec, preset).settings["way"] for preset in PRESETS] == ["computed"] * 3
    public = write_spec(BOXES.replace("Input(16)", "Input(16, secret=False)"), "public")
    assert chosen(public, "fast").settings["way"] == "table"


def test_wait_states_count(write_spec):
    spec = write_spec(
        """
        UNROLL = knob("unroll", [1, 24], default=1, help="the second outgrows the flash's cache")
        @export(state=InOut(2, element=u32))
        def mix(state):
            S = State("S", state[0:2])
            for _ in count(24, unroll=UNROLL):
                for i in range(16):
                    S[i % 2] ^= S[1 - i % 2].ror(i + 1)
            state[0:2] = S
        """
    )
    assert chosen(spec, "fast", "cortex-m4", schedule="list").settings["unroll"] == 24
    assert chosen(spec, "fast", board="stm32f407", schedule="list").settings["unroll"] == 1


def test_a_refused_candidate_is_dropped(write_spec):
    text = 'UNROLL = knob("unroll", [1, 2, 3], default=1, help="")\n@export(data=InOut("n"), n=Length())\n'
    spec = write_spec(text + "def add(data, n):\n    for i in count(n, unroll=UNROLL):\n        data[i] += 1\n")
    assert chosen(spec, "fast").settings["unroll"] == 2
    with pytest.raises(kernloom.KernloomError, match="power of two"):
        kernloom.show(spec, settings={"unroll": 3})


def test_a_spec_that_is_too_large_follows_the_general_rules(summing_spec, monkeypatch):
    monkeypatch.setattr(search, "WORK", 30)
    variant = chosen(summing_spec, "fast")
    assert variant.compared.candidates == 0 and variant.settings["unroll"] == 8


def test_only_an_untuned_core_is_compared(summing_spec, tmp_path, monkeypatch):
    summing_spec.with_suffix(".presets.toml").write_text("format = 1\n[fast]\ncortex-m4 = {unroll = 2}\n")
    assert chosen(summing_spec, cpu="rv32i").compared
    kernloom.generate(summing_spec, tmp_path / "out", verify=False)
    monkeypatch.setattr(model.Trial, "__init__", lambda *_: pytest.fail("it compared"))
    assert not any(chosen(summing_spec, "small", cpu).compared for cpu in ("cortex-m4", "cortex-m7", "c"))
    assert kernloom.verify(tmp_path / "out", quick=True).ok and kernloom.bench(tmp_path / "out").cases
    compared = {setting.name for setting in kernloom.describe(summing_spec).settings if setting.is_compared}
    assert {"unroll", "goal"} <= compared and compared.isdisjoint({"start", "code_memory", "alignment", "r9"})


def test_retuning_replaces_only_a_row_that_is_beaten(summing_spec):
    path = summing_spec.with_suffix(".presets.toml")
    path.write_text("format = 1\n[fast]\ncortex-m3 = {unroll = 2}\n[balanced]\ncortex-m3 = {unroll = 2}  # mine\n")
    lines = list(retune([Request((str(summing_spec),), Path(), cpu) for cpu in ("cortex-m3", "cortex-m4")], 1))
    assert "fast: unroll=8 gives" in lines[0] and "balanced: kept" in lines[1]
    assert "{unroll = 2}  # mine" in path.read_text() and "cortex-m4" not in path.read_text()
    assert chosen(summing_spec, "fast", "cortex-m4").settings["unroll"] == 8
