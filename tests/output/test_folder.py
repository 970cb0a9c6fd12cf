import json
import os

import pytest

import kernloom
from support.tools import replace_once, snapshot


@pytest.fixture
def generate(tiny_spec, tmp_path):
    return lambda **options: kernloom.generate(tiny_spec, tmp_path / "out", **{"verify": False, **options})


@pytest.fixture
def out(tmp_path, generate):
    generate()
    return tmp_path / "out"


def test_the_bytes_do_not_depend_on_the_check_or_the_toolchain(generate, out, toolchain):
    assert generate(verify=True, toolchain=toolchain).changed == []


def test_windows_line_ends_are_no_edit(generate, out):
    for path in out.iterdir():
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert generate().changed == []
    assert "tiny_thumb2.S" in generate(settings={"distance": 9}).changed


def test_old_files_go_and_other_peoples_stay(generate, out):
    (out / "notes.txt").write_text("mine")
    generate(prefix="other", cpu="c")
    assert set(os.listdir(out)) == {"kernloom.json", "notes.txt", "other.h", "other_portable.c", "other_selftest.c"}


@pytest.mark.parametrize("options", [{"settings": {"distance": 9}}, {"prefix": "other"}], ids=["overwrite", "remove"])
def test_an_edit_is_lost_only_by_force(generate, out, options):
    replace_once(out / "tiny_thumb2.S", ".thumb", ".thumb /* mine */")
    before = snapshot(out)
    with pytest.raises(kernloom.KernloomError, match=r"tiny_thumb2\.S was edited"):
        generate(**options)
    assert snapshot(out) == before
    assert "tiny_thumb2.S" in generate(**options, force=True).changed


def test_a_foreign_file_survives_even_force(generate, out):
    (out / "other.h").write_text("mine")
    with pytest.raises(kernloom.KernloomError, match="not written by Kernloom"):
        generate(prefix="other", force=True)
    assert (out / "other.h").read_text() == "mine"


@pytest.mark.parametrize("failing_call", range(1, 14, 3))
@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()], ids=["full", "ctrl-c"])
def test_a_failure_while_writing_leaves_the_folder_as_it_was(generate, out, monkeypatch, failing_call, error):
    before, real, calls = snapshot(out), os.replace, []

    def replace(source, target):
        calls.append(source)
        if len(calls) == min(failing_call, 10):
            raise error
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises((kernloom.KernloomError, KeyboardInterrupt)):
        generate(prefix="other")
    assert snapshot(out) == before


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"files": {"../tiny.py": ""}}, "not the name of a generated file"),
        ({"format": 99}, "needs a newer Kernloom"),
        ({"specs": 3}, "damaged"),
    ],
)
def test_a_manifest_that_cannot_be_trusted_stops_everything(generate, out, tmp_path, change, complaint):
    (out / "kernloom.json").write_text(json.dumps(json.loads((out / "kernloom.json").read_text()) | change))
    before = snapshot(tmp_path)
    with pytest.raises(kernloom.KernloomError, match=complaint):
        generate(force=True)
    assert snapshot(tmp_path) == before
