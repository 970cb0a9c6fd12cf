import json
import os
import signal
from pathlib import Path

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
    generate(packages=["rust", "zephyr"])
    for path in filter(Path.is_file, out.rglob("*")):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert generate(packages=["zephyr", "rust", "rust"]).changed == []
    assert "tiny_thumb2.S" in generate(settings={"distance": 9}).changed


def test_old_files_go_and_other_peoples_stay(generate, out):
    (out / "notes.txt").write_text("mine")
    generate(prefix="other", cpu="c")
    always = {"kernloom.json", "kernloom.mk", "CMakeLists.txt"}
    assert set(os.listdir(out)) == always | {"notes.txt", "other.h", "other_portable.c", "other_selftest.c"}


def test_a_package_goes_with_its_folder_unless_that_holds_more(generate, out):
    before = snapshot(out)
    generate(packages=["rust", "zephyr"])
    (out / "rust/mine.rs").write_text("mine")
    replace_once(out / "zephyr/Kconfig", "default y", "default n")
    with pytest.raises(kernloom.KernloomError, match="Kconfig was edited"):
        generate()
    generate(force=True)
    assert snapshot(out) == before | {"rust": False, "rust/mine.rs": b"mine"}


@pytest.mark.parametrize("make", [Path.touch, lambda path: path.symlink_to("..")], ids=["file", "link"])
def test_nothing_else_passes_for_a_subfolder(generate, out, make):
    make(out / "zephyr")
    with pytest.raises(kernloom.KernloomError, match="zephyr is not a plain folder"):
        generate(packages="zephyr", force=True)


def test_a_kernel_is_checked_without_its_build_files(generate, out):
    assert generate(packages=["rust", "zephyr"], verify=True).verified
    (out / "CMakeLists.txt").unlink()
    assert kernloom.verify(out, quick=True).ok


def test_a_prefix_may_change_its_case_where_two_names_are_one_file(generate, out):
    (out / "Tiny.h").hardlink_to(out / "tiny.h")
    generate(prefix="Tiny")
    assert "Tiny_turn" in (out / "Tiny.h").read_text() and not (out / "tiny.h").exists()


def test_a_signal_waits_until_the_folder_is_whole(generate, out, monkeypatch):
    def replace(source, target, real=os.replace):
        signal.raise_signal(signal.SIGINT)
        real(source, target)

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "replace", replace)
        generate(packages="rust")
    signal.signal(signal.SIGINT, before)
    assert generate(packages="rust").changed == [] and not list(out.glob(".kernloom*"))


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


@pytest.mark.parametrize("failing_call", [1, 4, 7, 10, 16, 20])
@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()], ids=["full", "ctrl-c"])
def test_a_failure_while_writing_leaves_the_folder_as_it_was(generate, out, monkeypatch, failing_call, error):
    generate(packages="zephyr")
    before, real, calls = snapshot(out), os.replace, []

    def replace(source, target):
        calls.append(source)
        if len(calls) == failing_call:
            raise error
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)
    with pytest.raises((kernloom.KernloomError, KeyboardInterrupt)):
        generate(prefix="other", packages=["rust", "platformio"])
    assert snapshot(out) == before


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"files": {"../tiny.py": ""}}, "not the name of a generated file"),
        ({"files": {"rust/../../tiny.py": ""}}, "not the name of a generated file"),
        ({"files": {"C:tiny.py": ""}}, "not the name of a generated file"),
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
