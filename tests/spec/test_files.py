"""A spec loads as people really save, name and place it."""

import sys

import pytest

import kernloom
from kernloom.generation.output.manifest import read_manifest
from kernloom.spec.loader import load_spec
from support.tools import ROOT

SPEC = '''"""Müller's café cipher."""
from kernloom.spec import *
@export(out=Output(1))
def f(out):
    out[0] = 1
'''
KOI8_SPEC = "# coding: koi8-r\n" + SPEC.replace("Müller's café", "Шифр")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_encodings_and_line_ends(encoding, newline, tmp_path):
    path = tmp_path / "mine.py"
    path.write_text(SPEC + "import part\n", encoding, newline=newline)
    (tmp_path / "part.py").write_text("# größer als ein Wort\n", encoding, newline=newline)
    assert load_spec(path).title == "Müller's café cipher"
    (tmp_path / "part.py").write_text("# größer als ein Wort\n1 / 0\n", encoding, newline=newline)
    with pytest.raises(kernloom.KernloomError, match=r"part\.py:2: ZeroDivisionError"):
        load_spec(path)


def test_a_declared_encoding_is_followed(tmp_path):
    (tmp_path / "mine.py").write_text(KOI8_SPEC, "koi8-r")
    assert load_spec(tmp_path / "mine.py").title == "Шифр cipher"


def test_what_release_0_1_0_stored_for_a_declared_encoding_still_fits(tmp_path):
    spec, schedule = tmp_path / "mine.py", ROOT / "tests/stored/koi8-r-schedule-0.1.0.json"
    spec.write_text(KOI8_SPEC, "koi8-r")
    kernloom.generate(spec, tmp_path / "out", schedule=schedule, verify=False)
    (entry,) = read_manifest(tmp_path / "out").specs
    assert entry.sha256 == "370c42f2afcab7f47307a33fbfa4fefdd327b884577720f97b4257f7e55ea1fd"  # as 0.1.0 wrote it
    spec.write_text(KOI8_SPEC.replace("Шифр", "Ключ"), "koi8-r")
    with pytest.raises(kernloom.KernloomError, match="mine has changed since"):
        kernloom.generate(spec, tmp_path / "out", schedule=schedule, verify=False)


def test_a_spec_does_not_hide_the_standard_library(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    (tmp_path / "colorsys.py").write_text(SPEC + "from colorsys import ONE_THIRD\n", "utf-8")
    assert load_spec(tmp_path / "colorsys.py").sources == [tmp_path / "colorsys.py"]


def test_parts_may_lie_in_a_plain_folder_which_hides_no_package(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "intelhex", raising=False)
    (tmp_path / "intelhex").mkdir()
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/part.py").write_text("N = 1\n")
    (tmp_path / "mine.py").write_text(SPEC + "from lib.part import N\nfrom intelhex import IntelHex\n", "utf-8")
    assert [path.name for path in load_spec(tmp_path / "mine.py").sources] == ["mine.py", "part.py"]
    assert "lib" not in sys.modules


def test_a_forgotten_suffix_and_a_spec_left_behind(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(SPEC, "utf-8")
    with pytest.raises(kernloom.KernloomError, match=r"write mine\.py"):
        kernloom.generate("mine", "out")
    kernloom.generate("mine.py", "out", verify=False)
    (tmp_path / "mine.py").unlink()
    with pytest.raises(kernloom.KernloomError, match=r" mine\.py: no such spec file; out was generated from it"):
        kernloom.verify("out")
