"""Ctrl-C and SIGTERM end a command cleanly, wherever they strike."""

import ctypes
import os
import signal
import subprocess
import sys
import time

import pytest

from kernloom.run.calls import MachineCall
from kernloom.run.emulator import Emulator
from kernloom.run.toolchain import find_toolchain
from support.builds import build_image
from support.tools import cli, snapshot


def heed_ctrl_c():
    """A background job inherits "ignore"."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


@pytest.mark.parametrize("interrupt", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_during_the_check_leaves_nothing_behind(small_kernel, tmp_path, interrupt):
    before, temporary = snapshot(small_kernel), tmp_path / "tmp"
    temporary.mkdir()
    command = [sys.executable, "-m", "kernloom", "generate", "ascon-aead128", "-o", small_kernel]
    environment = {**os.environ, "TMPDIR": str(temporary)}
    process = subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True, preexec_fn=heed_ctrl_c)
    while process.poll() is None and not list(temporary.glob("*/*.S")):
        time.sleep(0.01)
    process.send_signal(interrupt)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 128 + interrupt
    assert snapshot(small_kernel) == before


@pytest.fixture
def interrupting_spec(tiny_spec):
    tiny_spec.write_text(tiny_spec.read_text() + "exec('import signal; signal.raise_signal(signal.SIGINT)')\n")
    return tiny_spec


def test_ctrl_c_inside_an_exec_gives_the_same_status(interrupting_spec):
    done = cli("show", interrupting_spec, preexec_fn=heed_ctrl_c)
    assert (done.returncode, done.stderr.strip()) == (130, "kernloom: interrupted")


def test_a_background_job_ignores_ctrl_c(interrupting_spec):
    assert (
        cli("show", interrupting_spec, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN)).returncode == 0
    )


def test_an_interrupt_that_python_drops_in_a_hook_stops_the_emulator(tmp_path, monkeypatch):
    steps = []

    @ctypes.CFUNCTYPE(None)
    def interrupted_callback():
        steps.append(None)
        if len(steps) == 3:
            raise KeyboardInterrupt

    (source := tmp_path / "f.s").write_text(".syntax unified; .thumb; .global f; .type f, %function\nf: nop; b f\n")
    monkeypatch.setattr(Emulator, "_on_instruction", lambda *details: interrupted_callback())
    emulator = Emulator(build_image(find_toolchain(), "cortex-m3", [source], [], ["f"]), "cortex-m3", traces=True)
    hook = sys.unraisablehook
    with pytest.raises(KeyboardInterrupt):
        emulator.run(MachineCall("f", []))
    assert len(steps) == 3 and sys.unraisablehook is hook
