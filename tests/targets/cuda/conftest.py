import shutil

import pytest

from support.tools import ROOT, require


@pytest.fixture(autouse=True)
def host_compiler():
    require("g++")


@pytest.fixture
def toy(generated):
    return generated(str(ROOT / "tests/support/toy_cipher.py"), "cuda")


@pytest.fixture
def toy_copy(toy, tmp_path):
    """To damage. It is as deep in the tree as the folder, whose manifest has a path to the spec."""
    yield shutil.copytree(toy, copy := toy.with_name(f"copy-{tmp_path.parent.name}-{tmp_path.name}"))
    shutil.rmtree(copy)
