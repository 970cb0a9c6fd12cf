"""Bytes become the same text however they were saved, and whichever tool wrote them."""

import sys

import pytest

from kernloom import KernloomError
from kernloom.base.files import decode, read_text
from kernloom.base.shell import run_tool


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "text", ["", "1\n", 'output = "résultats"\n', "# \u201cµs\u201d ±1 ©\n" + "1 2 3\n" * 2000], ids=len
)
def test_each_encoding_and_line_end_gives_the_same_text(text, newline, encoding):
    assert decode(text.replace("\n", newline).encode(encoding)) == text


def test_only_the_first_lines_can_declare_an_encoding():
    text = "# café\n" + "x = 1\n" * 40 + 'open(name, encoding="cp1252")\n'
    assert decode(text.encode(), may_declare=True) == text


def test_a_file_that_is_no_text_gets_its_line_and_a_remedy(tmp_path):
    (tmp_path / "f").write_bytes(b"a\n\x81\0")
    with pytest.raises(KernloomError, match=r"f:2: .*null character.*UTF-8"):
        read_text(tmp_path / "f")


def test_a_tools_complaint_survives_bytes_that_are_no_text():
    script = r"import sys; sys.stderr.buffer.write(b'\x81\x8d bad\r\nfile'); sys.exit(1)"
    with pytest.raises(KernloomError, match=r"the tool failed:\n.. bad\nfile"):
        run_tool([sys.executable, "-c", script], "the tool")


@pytest.mark.parametrize(
    ("command", "complaint"),
    [(["no-such-tool"], "cannot run no-such-tool"), ([sys.executable, "-c", "input()"], "failed")],
)
def test_a_tool_that_is_missing_or_fails_gets_a_message(command, complaint):
    with pytest.raises(KernloomError, match=complaint):
        run_tool(command, input=b"")
