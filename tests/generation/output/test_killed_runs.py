"""A run that is killed, or that meets another, leaves one whole result and nothing else."""

import json
import os
import shutil
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

import kernloom
from kernloom.exploration.ownership import refuse_to_overwrite
from kernloom.generation.output.folder import Update, apply_updates, locked
from support.tools import snapshot

needs_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="it kills a forked copy of itself")


def is_killed_at(step, work):
    """Runs `work` in a child, which gets SIGKILL just before its `step`th change to the file system."""
    if not (child := os.fork()):
        steps = count(1)

        def hook(event, _):
            if event in ("os.rename", "os.remove", "os.mkdir", "os.rmdir") and next(steps) == step:
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(hook)
        try:
            work()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return status != 0


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def generate(tiny_spec, out):
    return lambda **options: kernloom.generate(tiny_spec, out, verify=False, **options)


@needs_fork
@pytest.mark.parametrize("is_new", [False, True], ids=["over a kernel", "into a new folder"])
def test_the_next_run_mends_the_folder_wherever_one_was_killed(generate, out, is_new):
    generate(packages="zephyr")
    whole = snapshot(out)
    for step in count(1):
        if is_new:
            shutil.rmtree(out)
        if not is_killed_at(step, lambda: generate(prefix="other", cpu="c")):
            break
        generate(packages="zephyr")
        assert snapshot(out) == whole, step
    assert step > 10


@needs_fork
@pytest.mark.parametrize("name", ["tiny.h", "tiny_thumb2.S"], ids=["replaced", "removed"])
@pytest.mark.parametrize("step", [6, 12, 18])
def test_an_edit_after_the_kill_is_lost_only_by_force(generate, out, name, step):
    generate()
    whole = snapshot(out)
    assert is_killed_at(step, lambda: generate(cpu="c", settings={"distance": 9}))
    (out / name).write_text("mine")
    with pytest.raises(kernloom.KernloomError, match=f"{name} was (edited|not written by Kernloom)") as raised:
        generate()
    assert (out / name).read_text() == "mine"
    if "not written" in str(raised.value):
        (out / name).unlink()
    generate(force=True)
    assert snapshot(out) == whole


@needs_fork
def test_a_killed_exploration_or_image_is_finished_too(out):
    def write(text):
        results = json.dumps({"format": 1, "variants": [], "cpu": text})
        apply_updates([Update(out, {"results.json": results}, []), Update(out, {"report.html": text}, [])])

    write("new")
    new = snapshot(out)
    for step in count(1):
        write("old")
        old = snapshot(out)
        if not is_killed_at(step, lambda: write("new")):
            break
        refuse_to_overwrite(out, force=False)
        assert snapshot(out) in (old, new)
    assert step > 6


@pytest.mark.parametrize("name", ["../tiny.py", "/tiny.py", "..\\tiny.py", 3])
def test_a_journal_cannot_reach_outside_its_folder(generate, out, tmp_path, name):
    (out / ".kernloom-staging").mkdir(parents=True)
    (out / ".kernloom-staging/journal.json").write_text(json.dumps([[name, False, None]]))
    before = snapshot(tmp_path)
    with pytest.raises(kernloom.KernloomError, match=r"journal\.json is damaged"):
        generate(force=True)
    assert snapshot(tmp_path) == before


def test_a_second_run_waits_and_then_sees_what_the_first_wrote(generate, out, monkeypatch):
    generate(prefix="second")
    whole = snapshot(out)
    shutil.rmtree(out)
    is_waiting, sleep = threading.Event(), time.sleep
    monkeypatch.setattr("time.sleep", lambda seconds: (is_waiting.set(), sleep(seconds)))
    with ThreadPoolExecutor() as pool:
        with locked([out]):
            second = pool.submit(generate, prefix="second")
            assert is_waiting.wait(60) and not second.done()
            generate(prefix="first", cpu="rv32i")
        second.result()
    assert snapshot(out) == whole


def test_a_waiting_run_goes_on_if_the_first_removes_its_empty_folder(generate, out, monkeypatch):
    is_waiting, may_go_on = threading.Event(), threading.Event()
    monkeypatch.setattr("time.sleep", lambda _: (is_waiting.set(), may_go_on.wait(60)))
    with ThreadPoolExecutor() as pool:
        with locked([out]):
            second = pool.submit(generate)
            assert is_waiting.wait(60)
        was_removed = not out.exists()
        may_go_on.set()
        assert was_removed and "tiny.h" in second.result().changed
