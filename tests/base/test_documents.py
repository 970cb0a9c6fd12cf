"""The readers of kernloom.toml and kernloom.json."""

import json
import os
import re
from dataclasses import replace
from random import Random

import pytest

import kernloom
from kernloom.base.positions import json_line
from kernloom.generation.output.manifest import read_manifest
from kernloom.generation.project import read_project
from kernloom.generation.variant import Request
from support.tools import replace_once

PROJECT = """\
# spec = "in a comment"
format = 1

[[kernel]]
spec = "tiny.py"
output = "first"
cpu = "c"

[[kernel]]
spec = [
    "tiny.py",
]
output = "gen/second"
cpu = "cortex-m4"
preset = "fast"
prefix = "p"
package = ["rust"]

[kernel.set]
goal = "size"
distance = 9
"""
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16"]


def line_with(text, part):
    return text[: text.rindex(part)].count("\n") + 1


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("format = 1", 'format = "1"', "not a whole number"),
        ("format = 1", "format = 2", "newer Kernloom"),
        ("[kernel.set]", "[set]", "unknown key 'set'"),
        ('preset = "fast"', 'pretes = "fast"', "kernel 2: unknown key 'pretes'"),
        ('preset = "fast"', 'preset = "huge"', "unknown preset 'huge'"),
        ('preset = "fast"', "preset = fast", "not valid TOML"),
        ('preset = "fast"', "preset = 3", "preset must be given as a string"),
        ('preset = "fast"', 'api = "ebacs"', "no eBACS interface"),
        ('preset = "fast"', 'board = "stm32f103"', "either --board or --cpu"),
        ('cpu = "cortex-m4"', 'cpu = "z80"', "unknown CPU"),
        ('prefix = "p"', 'prefix = "a-b"', "not a C name"),
        ('prefix = "p"', 'prefix = "Aux"', "Windows allows no file named Aux.h"),
        ('prefix = "p"', 'prefix = "stdint"', "would hide a header"),
        ('package = ["rust"]', 'package = "npm"', "unknown package 'npm'"),
        ('package = ["rust"]', 'package = ["supercop"]', "no eBACS interface"),
        ('spec = [\n    "tiny.py",', 'spec = [\n    "gone.py",', "no such spec file"),
        ('spec = [\n    "tiny.py",', "spec = [\n    7,", "a list of strings"),
        ('output = "gen/second"', 'output = "./First"', "an earlier kernel"),
        ('output = "gen/second"', 'output = "gen\\second"', "write paths with /"),
        ('output = "gen/second"', 'output = "gen\\third"', "write paths with /"),
        ("distance = 9", "distance = 8", "unknown value for distance: 8"),
        ("distance = 9", "distance = 9.0", "a whole number or a string"),
        ("distance = 9", "distance = [9", "not valid TOML"),
        ('goal = "size"', 'goal = "fame"', "unknown value for goal"),
        ('goal = "size"', 'aim = "size"', "unknown setting 'aim'"),
    ],
)
def test_a_mistake_in_a_project_gets_its_line_and_cause(tiny_spec, tmp_path, old, new, cause):
    (path := tmp_path / "kernloom.toml").write_text(text := PROJECT.replace(old, new))
    with pytest.raises(kernloom.KernloomError, match=rf"kernloom\.toml:{line_with(text, new)}: .*{re.escape(cause)}"):
        kernloom.check_project(path)


def test_a_prefix_may_not_make_a_keyword(write_spec, tmp_path):
    spec = write_spec("@export(out=Output(4))\ndef local(out):\n    out.write(u32(1))", "thread")
    with pytest.raises(kernloom.KernloomError, match="thread_local is a word of C"):
        kernloom.generate(spec, tmp_path / "out")


def test_a_project_is_found_from_below_and_follows_its_packages(tiny_spec, tmp_path, monkeypatch):
    (tmp_path / "kernloom.toml").write_text(PROJECT.replace('"gen/second"', r"'gen\second'"))
    (below := tmp_path / "src/deep").mkdir(parents=True)
    monkeypatch.chdir(below)
    assert [made.output for made in kernloom.generate_project(verify=False)] == ["../../first", "../../gen/second"]
    assert "--package rust" in (tmp_path / "gen/second/p.h").read_text().replace("\n *", "")
    monkeypatch.chdir(tmp_path)
    assert kernloom.check_project() == []
    (tmp_path / "gen/second/rust/lib.rs").unlink()
    assert [stale.files for stale in kernloom.check_project()] == [["rust/lib.rs"]]


def test_a_spec_on_another_drive_is_named_in_full(tiny_spec, tmp_path, monkeypatch):
    def relpath(path, start):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    monkeypatch.setattr(os.path, "relpath", relpath)
    assert Request((), tmp_path / "out").locator(str(tiny_spec), ".py") == tiny_spec.resolve().as_posix()


def save(path, text, random):
    path.write_bytes(text.replace("\n", random.choice(["\n", "\r\n"])).encode(random.choice(ENCODINGS)))


def damaged(text, random):
    """A few characters go or come, a line is doubled, or a value becomes one of another type."""
    at, lines = random.randrange(len(text)), text.splitlines(keepends=True)
    start, end = random.choice([match.span() for match in re.finditer(r'"[^"\n]*"|\d+|null', text)])
    other = random.choice(["1", "-1", "1.5", "true", '""', '"\\u0000"', "[]", "[[]]", "[1]", "{}", "null", "9" * 5000])
    return random.choice(
        [
            text[:at] + text[at + random.randint(1, 9) :],
            text[:at] + random.choice("\"'[]{},=:.\\\n#x0 \xe9") + text[at:],
            text[:at],
            "".join([*lines, random.choice(lines)]),
            *[text[:start] + other + text[end:]] * 3,
        ]
    )


def assert_reads_or_names_a_line(read, path, text, seed):
    random, refusals = Random(seed), 0
    for _ in range(150):
        save(path, changed := damaged(text, random), random)
        try:
            read()
        except kernloom.KernloomError as error:
            refusals += 1
            place = re.fullmatch(rf"{re.escape(str(path))}:(?:(\d+): .+| .*too long.*)", str(error))
            assert place and 1 <= int(place[1] or 1) <= changed.count("\n") + 1, (error, changed)
    assert refusals > 75


@pytest.mark.parametrize("seed", range(2))
def test_any_damage_to_a_project_is_read_or_gets_a_line(tmp_path, seed):
    path = tmp_path / "kernloom.toml"
    assert_reads_or_names_a_line(lambda: read_project(path), path, PROJECT, seed)


@pytest.mark.parametrize("seed", range(20))
def test_a_project_reads_the_same_however_it_is_saved(tmp_path, seed):
    random, path = Random(seed), tmp_path / "kernloom.toml"
    pairs = ['spec = "a/b.py"', random.choice(['output = "x/y"', r"output = 'x\y'", r'"output"="x\\y"'])]
    pairs += [
        random.choice(["set = { n = 4 }", "set.n = 4"]),
        random.choice(['package = "rust"', 'package = ["rust"]']),
    ]
    pairs += ["# caf\xe9", "", "\t"]
    random.shuffle(pairs)
    save(path, text := "\n".join(["format = 1", "[[kernel]]", *pairs]), random)
    assert read_project(path) == [
        Request(("a/b.py",), tmp_path / "x/y", settings={"n": 4}, folder=tmp_path, packages=("rust",))
    ]
    save(path, text := text.replace("4", "true"), random)
    with pytest.raises(kernloom.KernloomError, match=rf"toml:{line_with(text, 'true')}: "):
        read_project(path)


@pytest.fixture
def manifest(tiny_spec, tmp_path):
    kernloom.generate(tiny_spec, tmp_path / "out", packages="zephyr", verify=False)
    return tmp_path / "out/kernloom.json"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"api"', '<<<<<<< HEAD\n"api"', "not valid JSON"),
        ('"preset"', '"pretes"', "unknown key 'pretes'"),
        ('"balanced"', '"huge"', "unknown preset 'huge'"),
        ('"cpu": "cortex-m3"', '"cpu": 3', "cpu must be given as a string"),
        ('"prefix": "tiny"', '"prefix": "../x"', "not a C name"),
        ('"../tiny.py"', '"../gone.py"', "no such spec file"),
        ('"distance": 7', '"distance": 8', "unknown value for distance"),
        ('"distance": 7', '"distance": null', "a whole number or a string"),
        ('"distance": 7', '"distnace": 7', "unknown setting 'distnace'"),
        ('"goal": "speed"', '"goal": "fame"', "unknown value for goal"),
        ('"zephyr/Kconfig": "', '"zephyr/Kconfig": "x', "not a SHA-256"),
    ],
)
def test_a_mistake_in_a_manifest_gets_its_line_and_cause(manifest, old, new, cause):
    replace_once(manifest, old, new)
    with pytest.raises(
        kernloom.KernloomError, match=rf"kernloom\.json:{line_with(manifest.read_text(), new)}: .*{cause}"
    ):
        kernloom.verify(manifest.parent)


def test_another_versions_manifest_may_have_more_or_fewer_keys(manifest):
    expected, document = read_manifest(manifest.parent), json.loads(manifest.read_text())
    del document["packages"]
    manifest.write_text(json.dumps(document | {"version": "9", "cpu": "z80", "novelty": 1}))
    assert read_manifest(manifest.parent) == replace(expected, version="9", cpu="z80", packages=())


@pytest.mark.parametrize("seed", range(2))
def test_any_damage_to_a_manifest_is_read_or_gets_a_line(manifest, seed):
    assert_reads_or_names_a_line(lambda: read_manifest(manifest.parent), manifest, manifest.read_text(), seed)


def test_the_line_of_any_value_in_any_json():
    random, places = Random(0), []

    def value(keys):
        if len(keys) > 3 or random.random() < 0.2:
            places.append(keys)
            return f'<{len(places)}>"]: {{,\\'
        if random.random() < 0.5:
            return [value((*keys, index)) for index in range(random.randrange(4))]
        return {key: value((*keys, key)) for key in random.sample(["a", "", '":', "\\", "[\xe9"], random.randrange(4))}

    text = json.dumps([value((index,)) for index in range(20)], indent=1)
    assert len(places) > 20
    assert [json_line(text, keys) for keys in places] == [line_with(text, f"<{n + 1}>") for n in range(len(places))]
