"""The commands without a GPU, and the host functions."""

import json
import re
import shutil
import sys

import pytest

import kernloom
from kernloom.base.errors import KernloomError
from kernloom.run.device import HostFunctions
from kernloom.targets.cuda.library import Simulated
from kernloom.targets.cuda.toolkit import compile_cubin, resources_in
from support.mock_cuda import code_in, has_a_gpu, require_nvrtc
from support.tools import ROOT, cli, replace_once, run

SPEC = ROOT / "tests/support/toy_cipher.py"
WITHOUT = """
import sys
for name in ("unicorn capstone elftools bitwuzla ziglang pebble loky serial intelhex vl_convert tomlkit platformdirs "
             "cuda").split():
    sys.modules[name] = None
import kernloom.commands.bench, kernloom.commands.explore
from kernloom.cli import main
main()
"""


@pytest.fixture
def no_gpu():
    if has_a_gpu():
        pytest.skip("this computer has a GPU")


@pytest.mark.slow
def test_it_generates_and_verifies_without_the_emulator_and_without_the_extra(tmp_path):
    (vectors := tmp_path / "toy.vec").write_text("Key = 0100000002\nIn = 01000000\nOut = ae000000\n")
    command = [sys.executable, "-c", WITHOUT]
    assert "equal to the spec" in run(*command, "generate", SPEC, "--cpu", "cuda", "-o", tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "kernloom.json",
        "toy_cipher.h",
        "toy_cipher_cuda.cu",
    }
    report = json.loads(run(*command, "verify", tmp_path / "out", "--vectors", vectors, "--json"))
    assert [check["name"] for check in report["checks"]] == ["vectors", "known answers", "ecb", "ctr", "search"]
    assert report["vectors"][0]["passed"] == 1 and "kernloom[cuda]" in report["notes"][0]
    run("gcc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", tmp_path / "out/toy_cipher.h")


def test_without_a_gpu_each_command_says_so(toy, tmp_path, no_gpu):
    require_nvrtc()
    report = kernloom.verify(toy)
    assert report.ok and report.ran == "on the host" and report.notes[0].startswith("no GPU was found")
    assert sum(check.covered.endswith("nothing spills") for check in report.checks) == 4
    for command in (lambda: kernloom.bench(toy), lambda: kernloom.explore(SPEC, tmp_path / "out", cpu="cuda")):
        with pytest.raises(KernloomError, match=r"^no GPU was found"):
            command()
    assert not (tmp_path / "out").exists()


def test_size_refuses_a_cubin(tmp_path):
    require_nvrtc()
    (tmp_path / "f.cubin").write_bytes(compile_cubin("__global__ void f() {}", "f.cu", "sm_86"))
    with pytest.raises(KernloomError, match="cuda does not support size"):
        kernloom.size(tmp_path / "f.cubin")


def test_a_spill_is_seen():
    require_nvrtc()
    source = 'extern "C" __global__ void f(int *p) { int a[999]; '
    source += "for (int i = 0; i < *p; i++) a[i] = p[i]; *p = a[*p / 2]; }"
    assert resources_in(compile_cubin(source, "f.cu", "sm_86"))["f"].spill_bytes >= 3996
    with pytest.raises(KernloomError, match=r"NVRTC refused f.cu:\nf.cu\(1\): error"):
        compile_cubin(source.replace("a[999]", "b"), "f.cu", "sm_86")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (", 0x96, ", ", 0x69, ", r"ecb_encrypt \(on the host\): out is wrong at byte"),
        ("        wait(status);\n        if (data)", "        if (data)", "out is wrong"),
        ("keep_first(status, cudaFree(data))", "(void)0", "leaves memory or a stream behind"),
        ("until_carry < room ? until_carry : room", "room", "cuda_search .*misses the key"),
        ("place < job.end", "place <= job.end", "not the first in the range"),
    ],
)
def test_a_fault_in_the_source_is_found(toy_copy, old, new, cause):
    replace_once(toy_copy / "toy_cipher_cuda.cu", old, new)
    report = kernloom.verify(toy_copy, quick=True)
    assert not report.ok and re.search(cause, report.failure.message)


class Watched(Simulated):
    """Its call at `failing` fails."""

    def __init__(self, run, failing=None):
        super().__init__(run)
        self.calls, self.failing = [], failing

    def __getattribute__(self, name):
        if name in ("allocate", "open_stream", "send", "launch", "fetch"):
            self.calls.append(name)
            if len(self.calls) == self.failing:
                raise MemoryError
        return super().__getattribute__(name)


def test_transfers_overlap_and_any_error_leaves_nothing_behind(toy):
    kernel = code_in(toy, launch_warps=1)
    built, data = kernel.library, bytes(4 * 4096)
    HostFunctions(kernel, device := Watched(built.simulate)).on_bytes("ecb_encrypt", bytes(5), data)
    work = [call for call in device.calls if call in ("send", "launch", "fetch")]
    assert (
        work == ["send", "launch", *["send", "launch", "fetch"] * 3, "fetch"] and device.calls.count("open_stream") == 3
    )
    for failing in range(1, len(device.calls) + 1):
        with pytest.raises(MemoryError):
            HostFunctions(kernel, device := Watched(built.simulate, failing)).on_bytes("ecb_encrypt", bytes(5), data)
        assert device.is_idle and len(device.calls) == failing


@pytest.mark.thorough
def test_the_bundled_compiler_serves_where_there_is_no_other(toy, monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda name: None)
    assert (report := kernloom.verify(toy, quick=True)).ok and report.toolchain == "ziglang"


@pytest.mark.parametrize(
    "request_",
    [
        lambda toy, out: kernloom.prove(toy),
        lambda toy, out: kernloom.image(toy, out / "x.elf", board="stm32f103"),
        lambda toy, out: kernloom.show(SPEC, cpu="cuda"),
        lambda toy, out: kernloom.verify(toy, constant_time=True),
        lambda toy, out: kernloom.verify(kernloom.Sources(spec=str(SPEC), files=["x.c"], cpu="cuda")),
        lambda toy, out: kernloom.bench(toy, board="stm32f103"),
        lambda toy, out: kernloom.explore(SPEC, out, cpu="cuda", max_flash=0),
        lambda toy, out: kernloom.generate(SPEC, out, cpu="cuda", packages="rust"),
        lambda toy, out: kernloom.generate(SPEC, out, cpu="cuda", api="ebacs"),
        lambda toy, out: kernloom.generate(SPEC, out, cpu="cuda", schedule="x.json"),
    ],
)
def test_what_is_not_supported_says_so_in_one_line(toy, tmp_path, request_):
    with pytest.raises(KernloomError, match=r"(?i)^(?=.*cuda).*does not support.*\Z") as caught:
        request_(toy, tmp_path / "out")
    assert caught.value.exit_status == 2 and not (tmp_path / "out").exists()


def test_list_shows_its_own_functions_and_knobs():
    listed = cli("list", SPEC, "--cpu", "cuda").stdout
    assert "int toy_cipher_cuda_search(" in listed and "threads = 64 | 128 | 256" in listed and "schedule" not in listed
