"""Each reader refuses a file past its limit with one message, and without filling the memory."""

import gzip
import lzma
import re
import sys
from pathlib import Path

import pytest

import kernloom
from kernloom import KernloomError
from kernloom.base import files
from kernloom.base.documents import read_json
from kernloom.base.number_tables import TableShape
from kernloom.check.vectors.reading import read_files
from kernloom.generation.board import find_board
from kernloom.generation.output.manifest import read_manifest
from kernloom.generation.output.schedule import Schedule
from kernloom.generation.project import read_project
from kernloom.spec.loader import load_spec
from support.tools import ROOT, cli

READERS = {
    "sbox.txt": (lambda path: TableShape(8, 16).read(path, {}), files.SBOX_FILE),
    "kernloom.toml": (read_project, files.TOML_FILE),
    "board.toml": (find_board, files.TOML_FILE),
    "spec.py": (load_spec, files.SPEC_FILE),
    "kernloom.json": (lambda path: read_manifest(path.parent), files.JSON_FILE),
    "schedule.json": (Schedule, files.JSON_FILE),
    "results.json": (read_json, files.JSON_FILE),
    "vectors.rsp": (lambda path: read_files([path]), files.VECTOR_FILE),
    "kernel.c": (files.read_text, files.SOURCE),
    "firmware.elf": (kernloom.size, files.ELF_FILE),
}
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/zero and a cap on memory")


def cap_memory():
    import resource

    resource.setrlimit(resource.RLIMIT_AS, (10**9, 10**9))


@pytest.mark.parametrize("name", READERS)
def test_one_byte_too_many_is_refused_with_the_limit_that_the_manual_states(name, tmp_path):
    read, limit = READERS[name]
    with (tmp_path / name).open("wb") as file:
        file.truncate(limit.size + 1)
    with pytest.raises(KernloomError, match=f"{name}: it is larger than .*the limit for {limit.kind}") as raised:
        read(tmp_path / name)
    size = re.search(r"\d+ [KM]B", str(raised.value))[0]
    assert re.search(rf"(?im)^\| {limit.kind.split(' ', 1)[1]}.*\| {size}", (ROOT / "docs/limits.md").read_text())


@pytest.mark.parametrize("pack", [bytes, gzip.compress, lzma.compress])
def test_a_file_at_its_limit_is_read_and_a_compressed_one_counts_as_it_expands(pack, tmp_path):
    path, limit = tmp_path / "f", files.SBOX_FILE
    path.write_bytes(pack(b"1" * limit.size))
    assert len(files.read_text(path, limit)) == limit.size
    path.write_bytes(pack(b"1" * (limit.size + 1)))
    with pytest.raises(KernloomError, match="128 KB, which is the limit"):
        files.read_text(path, limit)


@on_linux
@pytest.mark.parametrize("pack", [gzip.compress, lzma.compress])
def test_a_vector_file_that_expands_past_the_memory_is_refused(pack, tmp_path):
    (tmp_path / "bomb").write_bytes(pack(b"0" * 2**20) * 1500)
    folder = ROOT / "generated/ascon-aead128-m3-small"
    done = cli("verify", folder, "--vectors", tmp_path / "bomb", preexec_fn=cap_memory)
    assert (done.returncode, done.stderr.count("\n"), "expands to more than 32 MB" in done.stderr) == (2, 1, True)


@on_linux
def test_an_endless_file_is_refused():
    done = cli("size", Path("/dev/zero"), preexec_fn=cap_memory)
    assert (done.returncode, done.stderr.count("\n"), "larger than 128 MB" in done.stderr) == (2, 1, True)


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("vectors.rsp", "Out=\n" * 400_001, "more than 400,000 lines or values"),
        ("vectors.rsp", "[" + "[]," * 200_001 + "1]", "more than 400,000 lines or values"),
        ("vectors.rsp", "".join(f"x{i} = 00\n" for i in range(99)) + "Count = 1\nOut = 00\n", "more than 64 fields"),
        ("kernloom.toml", "a." * 100_000 + "a = 1", "nested too deeply"),
    ],
    ids=["lines", "values", "fields", "dotted key"],
)
def test_many_small_parts_are_refused_too(name, text, complaint, tmp_path):
    (tmp_path / name).write_text(text)
    with pytest.raises(KernloomError, match=complaint):
        READERS[name][0](tmp_path / name)


def test_a_source_is_refused_before_a_compiler_sees_it(tiny_spec, tmp_path):
    with (tmp_path / "mine.c").open("wb") as file:
        file.truncate(files.SOURCE.size + 1)
    with pytest.raises(KernloomError, match="the limit for a source file"):
        kernloom.verify(kernloom.Sources(spec=str(tiny_spec), files=[tmp_path / "mine.c"]))
