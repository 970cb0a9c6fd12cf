import shutil
import textwrap

import pytest

from support.tools import ROOT, require


@pytest.fixture(params=["gcc", "clang"])
def toolchain(request):
    if request.param == "gcc":
        require("arm-none-eabi-gcc")
    return request.param


@pytest.fixture
def write_spec(tmp_path):
    """The text's first line is line 2 of the file."""

    def write(text, name="sample"):
        path = tmp_path / f"{name}.py"
        path.write_text("from kernloom.spec import *\n" + textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    return write


@pytest.fixture
def tiny_spec(write_spec):
    return write_spec(
        """
        @export(out=Output(4), x=Input(4))
        def turn(out, x):
            out.write(x.read(u32).ror(DISTANCE) + 1)
        DISTANCE = parameter("distance", [7, 9], default=7, help="of the rotation")
        """,
        "tiny",
    )


@pytest.fixture
def small_kernel(tmp_path):
    """A copy to damage."""
    return shutil.copytree(ROOT / "generated/ascon-aead128-m3-small", tmp_path / "kernel")
