import csv
import io
import itertools
import json
import os
import random
import shutil
from dataclasses import replace
from xml.etree import ElementTree

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.actions.wheel_input import ScrollOrigin
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from kernloom.exploration.report import report_files
from kernloom.exploration.report.variants import Change, distinct_variants, knob_effects
from kernloom.exploration.results import Exploration, Failed, Limits, Point, WorkloadCall, pareto_front
from support.tools import require

AWKWARD = """=1+1 </script><!-- <b id="injected">"a.b[0]\\' & {{ é→ }}"""


def point(name, cycles, flash, settings=None, code="assembly", **more):
    steps = {"load": cycles // 10, "mix": cycles - cycles // 10}
    return Point(name, code, settings or {}, cycles, flash, 0, 64, 40, "constant time", steps, f"make {name}", **more)


def explored(points, max_flash=None, **changes):
    front = pareto_front(points)
    for each in points:
        each.fits = max_flash is None or each.flash_bytes <= max_flash
    for each in front:
        each.on_front = True
        each.curve = [(length, each.cycles * (length + 40) // 104) for length in (0, 16, 64, 256, 1024)]
    best = next((each for each in reversed(front) if each.fits), None)
    exploration = Exploration(
        ok=bool(best),
        spec="sample",
        title="Sample cipher",
        cpu="cortex-m3",
        board="stm32f103",
        clock_hz=72_000_000,
        toolchains=["gcc 12.2"],
        parameters={},
        workload=[WorkloadCall("encrypt", {"length": 64}, "random")],
        limits=Limits(max_flash),
        knobs={knob: f"help for {knob}" for each in points if each.code != "c" for knob in each.settings},
        grid_points=len(points),
        variants=points,
        failures=[],
        front=[each.name for each in front],
        curve_of="encrypt: length",
        best=best and best.name,
        closest=front[0].name if front and not best else None,
        command=best and best.command,
        project_entry=best and '[[kernel]]\nspec = "sample"\n',
    )
    return replace(exploration, **changes)


def sweep(unrolls=(1, 2, 4, 12), max_flash=4096):
    noise = random.Random(1).uniform
    points = []
    for unroll, stride, inline in itertools.product(unrolls, ["word", "byte"], ["none", "outer", "all"]):
        copies = {"none": 1, "outer": 2, "all": 5}[inline]
        cycles = (3000 + 1500 / unroll + 400 / copies + 1200 * (stride == "byte")) * noise(1, 1.05)
        flash = (400 + 400 * unroll * copies + 300 * (stride == "word")) * noise(1, 1.05)
        settings = {"unroll": unroll, "stride": stride, "inline": inline}
        points.append(point(f"asm-{len(points)}", int(cycles), int(flash), settings))
    for compiler, flags in itertools.product(["gcc", "clang"], ["-Os", "-O2 -flto"]):
        settings = {"unroll": 1, "compiler": compiler, "cflags": flags}
        points.append(point(f"c-{len(points)}", int(noise(7000, 11000)), int(noise(1500, 9000)), settings, "c"))
    points[3].presets = ["small"]
    points.append(replace(points[0], name="twin", same_as="asm-0", settings={"unroll": 3}, presets=["balanced"]))
    return explored(points, max_flash, failures=[Failed("assembly", {"unroll": 24}, "a branch is out of range")])


def awkward():
    points = [
        point(AWKWARD, 900, 2000, {AWKWARD: AWKWARD, "cycles": -1}, presets=[AWKWARD]),
        point("@other", 1000, 800, {AWKWARD: "+1", "cycles": -1}),
    ]
    points[0].steps = {AWKWARD: 800, "__proto__": 100}
    words = dict.fromkeys(["spec", "title", "board", "curve_of", "project_entry"], AWKWARD)
    return explored(
        points,
        **words,
        toolchains=[AWKWARD],
        parameters={AWKWARD: AWKWARD},
        workload=[WorkloadCall(AWKWARD, {AWKWARD: 1}, AWKWARD)],
        failures=[Failed("c", {AWKWARD: " -O2"}, AWKWARD)],
    )


EDGE_CASES = {
    "one variant and no knob": lambda: explored([point("only", 100, 50)]),
    "nothing fits": lambda: sweep(max_flash=100),
    "no curves": lambda: replace(sweep(), curve_of=None, board=None, clock_hz=None),
    "zeros": lambda: explored([point("empty", 0, 0, {"k": 0}), point("full", 10, 10, {"k": 1})], max_flash=0),
}


def csv_rows(exploration):
    return list(csv.DictReader(io.StringIO(report_files(exploration)["results.csv"])))


def svg_words(exploration):
    return list(ElementTree.fromstring(report_files(exploration)["front.svg"]).itertext())


def test_the_files_are_the_same_each_time_and_the_input_is_left_alone():
    exploration = sweep()
    files = report_files(exploration)
    assert list(files) == ["report.html", "results.csv", "front.svg"]
    assert exploration.text() == sweep().text()
    report_files(awkward())
    assert report_files(exploration) == files


def test_the_csv_has_every_variant_and_failure():
    exploration = sweep()
    *rows, failure = csv_rows(exploration)
    assert [(row["name"], int(row["cycles"])) for row in rows] == [(p.name, p.cycles) for p in exploration.variants]
    assert [row["name"] for row in rows if row["best"] == "true"] == [exploration.best]
    assert rows[-1]["same_as"] == "asm-0"
    assert rows[-2]["cflags"] == "'-O2 -flto"
    assert (failure["spec"], failure["unroll"], failure["cycles"]) == ("sample", "24", "")
    assert failure["error"] == "a branch is out of range"


def test_the_csv_has_no_formula_and_no_column_twice():
    first, second, failure = csv_rows(awkward())
    assert first["spec"] == first["name"] == first["'" + AWKWARD] == failure["error"] == "'" + AWKWARD
    assert (second["name"], second["'" + AWKWARD], failure["'" + AWKWARD]) == ("'@other", "'+1", "' -O2")
    assert (first["cycles"], first["cycles_2"]) == ("900", "-1")


def test_the_picture_names_the_presets_the_winner_and_the_limit():
    words = " ".join(svg_words(sweep()))
    for expected in ["Sample cipher on stm32f103", "small", "balanced", "best", "limit 4,096 B", "modelled"]:
        assert expected in words


def test_the_picture_keeps_awkward_words_as_text():
    assert f"{AWKWARD} on stm32f103" in svg_words(replace(sweep(), title=AWKWARD))


def test_characters_that_a_file_cannot_hold_are_spelt_out():
    exploration = replace(sweep(), title="a\x1b\udcff", failures=[Failed("c", {}, "one\r\ntwo\0")])
    assert rb"a\x1b\udcff" in report_files(exploration)["report.html"].encode()
    assert r"a\x1b\udcff on stm32f103" in svg_words(exploration)
    assert csv_rows(exploration)[-1]["error"] == "one\ntwo\\x00"


def test_failures_alone_still_make_a_report():
    exploration = explored([], failures=[Failed("c", {"cflags": "-O9"}, "no such level")], curve_of=None)
    page = report_files(exploration)["report.html"]
    assert "No variant could be measured" in page
    assert "no such level" in page
    assert "No variant could be measured." in svg_words(exploration)
    assert [row["error"] for row in csv_rows(exploration)] == ["no such level"]


def test_a_duplicate_is_shown_once_under_the_name_that_won():
    points = [point("first", 10, 10), point("second", 10, 10, same_as="first", presets=["fast"])]
    points.append(point("third", 10, 10, same_as="second", presets=["small"]))
    [shown] = distinct_variants(explored(points))
    assert (shown.name, shown.presets, shown.on_front) == ("second", ["fast", "small"], True)


def test_a_knob_is_judged_by_pairs_that_differ_in_it_alone():
    points = [
        point("searched", 1, 1, {"unroll": 2, "mode": "a"}, schedule="found.json"),
        point("a2", 50, 300, {"unroll": 2, "mode": "a"}),
        point("a1", 100, 100, {"unroll": 1, "mode": "a"}),
        point("b1", 200, 100, {"unroll": 1, "mode": "b"}),
        point("b2", 200, 100, {"unroll": 2, "mode": "b"}, same_as="b1"),
        point("c1", 100, 100, {"unroll": 1, "mode": "c"}),
        point("c2", 90, 150, {"unroll": 2, "mode": "c"}),
        point("other code", 7, 7, {"unroll": 4, "mode": "a"}, "c"),
        point("no partner", 7, 7, {"unroll": 4, "mode": "d"}),
    ]
    [effect] = knob_effects(explored(points))["unroll"]
    assert (effect.code, effect.before, effect.after, effect.pairs) == ("assembly", 1, 2, 3)
    assert effect.cycles == Change(median=-10, low=-50, high=0, median_amount=-10)
    assert effect.flash == Change(median=50, low=0, high=200, median_amount=50)


def test_the_compiler_and_its_flags_count_as_knobs():
    effects = knob_effects(sweep())
    assert [(e.code, e.before, e.after, e.pairs) for e in effects["cflags"]] == [("c", "-Os", "-O2 -flto", 2)]


def test_pairs_grow_only_as_fast_as_variants():
    exploration = explored([point(f"v{n}", 9000 - n, 100 + n, {"size": n}) for n in range(3000)])
    assert sum(effect.pairs for effect in knob_effects(exploration)["size"]) == 2999


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which(require("chromium"))
    flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    flags += " --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1400,1200"
    flags += " --no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in [*flags.split(), f"--user-data-dir={tmp_path_factory.mktemp('profile')}"]:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which(require("chromedriver")))) as driver:
        yield driver


@pytest.fixture
def open_report(browser, tmp_path):
    """Afterwards, checks that the page neither complained nor asked for anything but itself."""
    path = tmp_path / "report.html"

    def open_report(exploration):
        path.write_text(report_files(exploration)["report.html"], encoding="utf-8")
        browser.get(path.as_uri())
        WebDriverWait(browser, 60, 0.05).until(lambda _: find(browser, "body.drawn"))
        return browser

    yield open_report
    complaints = browser.get_log("browser")
    events = [json.loads(entry["message"])["message"] for entry in browser.get_log("performance")]
    requests = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
    assert complaints == []
    assert [each["request"]["url"] for each in requests if each["documentURL"] == path.as_uri()] == [path.as_uri()]


def find(page, selector):
    return page.find_elements(By.CSS_SELECTOR, selector)


def texts(page, selector):
    return page.execute_script("return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector)


def dots(page, plot="front"):
    """In each plot, the last layer is the one to click on."""
    return find(find(page, f"#{plot} .mark-symbol.role-mark")[-1], "path")


def selected_name(page):
    [name] = texts(page, "#variants tr[aria-current] button")
    assert texts(page, "#selected-name")[0].startswith(name)
    assert texts(page, "#selected-command") == [f"make {name}"]
    return name


def test_the_page_draws_sorts_and_selects(open_report):
    exploration = sweep()
    page = open_report(exploration)
    distinct = [each for each in exploration.variants if not each.same_as]
    assert len(dots(page)) == len(find(page, "#variants tbody tr")) == len(distinct)
    assert sum(dot.get_attribute("opacity") == "0.3" for dot in dots(page)) == sum(not p.fits for p in distinct)
    assert len(dots(page, "curves")) == 5 * len(exploration.front)
    assert selected_name(page) == exploration.best
    assert texts(page, "#winner pre") == [exploration.command, exploration.project_entry.strip()]

    def flash_column():
        return [int(text.replace(",", "")) for text in texts(page, "#variants td:nth-child(3)")]

    [heading] = find(page, "#variants th:nth-child(3) button")
    heading.click()
    assert flash_column() == sorted(each.flash_bytes for each in distinct)
    heading.send_keys(Keys.ENTER)
    assert flash_column() == sorted((each.flash_bytes for each in distinct), reverse=True)

    largest = max(distinct, key=lambda each: each.flash_bytes)
    find(page, "#variants td:nth-child(2)")[0].click()
    assert selected_name(page) == largest.name
    assert texts(page, "#steps td:nth-child(-n+2)")[:2] == ["mix", f"{largest.steps['mix']:,}"]

    leftmost = min(dots(page), key=lambda dot: dot.rect["x"])
    leftmost.click()
    assert selected_name(page) == exploration.front[0]

    before = leftmost.rect["x"]
    wheel = ActionChains(page).key_down(Keys.CONTROL)
    wheel.scroll_from_origin(ScrollOrigin.from_element(find(page, "#front")[0]), 0, -100).key_up(Keys.CONTROL).perform()
    assert WebDriverWait(page, 10, 0.05).until(lambda _: leftmost.rect["x"] < before)


def test_the_page_keeps_awkward_words_as_text(open_report):
    page = open_report(awkward())
    assert selected_name(page) == AWKWARD
    assert texts(page, "h1") == [f"{AWKWARD} on {AWKWARD}"]
    assert texts(page, "#steps td:first-child") == [AWKWARD, "__proto__"]
    assert texts(page, "#failures .error") == [AWKWARD]
    assert AWKWARD in texts(page, "#curves text")
    ActionChains(page).move_to_element(max(dots(page), key=lambda dot: dot.rect["x"])).perform()
    assert f"{AWKWARD} = {AWKWARD}" in find(page, "#tooltip")[0].text
    assert find(page, "#injected") == []


@pytest.mark.parametrize("case", EDGE_CASES)
def test_the_page_draws_an_edge_case(open_report, case):
    exploration = EDGE_CASES[case]()
    page = open_report(exploration)
    assert len(dots(page)) == sum(not each.same_as for each in exploration.variants)
    assert selected_name(page) == (exploration.best or exploration.closest)
    assert ("Nothing fits" in texts(page, "#winner")[0]) == (exploration.best is None)
    assert bool(find(page, "#curves svg")) == (exploration.curve_of is not None)
    assert "NaN" not in "".join(plot.get_attribute("innerHTML") for plot in find(page, ".plot"))
