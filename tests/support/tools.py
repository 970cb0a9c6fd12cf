import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


def sample(values, *everyday):
    """Returns a test's parameters. Those at these positions always run, and the others only under --all."""
    return [
        value if position in everyday else thorough(*value if isinstance(value, tuple) else [value])
        for position, value in enumerate(values)
    ]


def thorough(*values):
    return pytest.param(*values, marks=pytest.mark.thorough)


def unavailable(tool):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool} is not installed")


def require(tool):
    if not shutil.which(tool):
        unavailable(tool)
    return tool


def vector_file(name):
    folder = os.environ.get("KERNLOOM_VECTORS")
    if not folder:
        pytest.skip(f"KERNLOOM_VECTORS does not name the folder that holds {name}")
    return Path(folder, name)


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cli(*arguments, **options):
    command = [sys.executable, "-m", "kernloom", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, **options)


def replace_once(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def snapshot(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}
