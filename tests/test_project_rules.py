import re
import sys
import zipfile

import pytest

import kernloom
from support.tools import ROOT, run


def test_only_the_specs_know_an_algorithm():
    names = {name.split("-")[0].rstrip("0123456789") for name in kernloom.catalogue().specs} - {"network"} | {"bitonic"}
    pattern = re.compile(rf"(?<![a-z])({'|'.join(names)})", re.IGNORECASE)
    files = [*(ROOT / "generator").rglob("*.py"), *(ROOT / "templates").rglob("*.j2"), *(ROOT / "runtime").rglob("*.*")]
    assert [path for path in files if pattern.search(path.read_text())] == []


@pytest.mark.slow
def test_a_wheel_carries_its_specs_templates_and_runtime(tmp_path):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=ROOT)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    script = (
        "import sys; sys.path.insert(0, 'site'); import kernloom; print(kernloom.__file__);"
        "kernloom.generate('ascon-aead128', 'out', preset='small', verify=False);"
        "kernloom.image('out', 'test.elf', board='stm32f103')"
    )
    assert "site" in run(sys.executable, "-c", script, cwd=tmp_path)
    ready = ROOT / "generated/ascon-aead128-m3-small/kernloom.json"
    assert (tmp_path / "out/kernloom.json").read_text() == ready.read_text()


def test_the_example_in_the_spec_manual(tmp_path):
    source = re.search(r"```python\n(.*?)```", (ROOT / "docs/specs.md").read_text(), re.DOTALL)[1]
    (tmp_path / "example.py").write_text(source)
    assert kernloom.generate(tmp_path / "example.py", tmp_path / "out").verified
