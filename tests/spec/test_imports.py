import shutil
import sys
from types import ModuleType

import pytest

from kernloom.base.resources import SPECS
from kernloom.spec.loader import built_in_specs, load_spec

USES_A_HELPER = """
    from specs.helper import SIZE

    @export(out=Output(SIZE))
    def clear(out):
        out.write(u32(0))
"""


def test_every_built_in_file_is_a_spec_or_is_imported_by_one():
    loaded = [load_spec(path, purpose="list") for path in built_in_specs().values()]
    loaded.append(load_spec(built_in_specs()["gost28147"], {"sbox": "runtime"}, "list"))
    assert {path for spec in loaded for path in spec.sources} == set(SPECS.rglob("*.py"))


@pytest.mark.parametrize("name", ["ascon-aead128", "magma", "bubble-sort"])
def test_a_copy_of_a_built_in_spec_loads_from_any_folder(name, tmp_path):
    original = built_in_specs()[name]
    (tmp_path / "specs").mkdir()
    copy = shutil.copyfile(original, tmp_path / "mine.py")
    assert list(load_spec(copy).exports) == list(load_spec(original).exports)


@pytest.mark.parametrize("folder", [".", "installed"])
@pytest.mark.parametrize("has_init", [False, True])
def test_a_user_s_own_package_may_be_named_specs(folder, has_init, write_spec, tmp_path, monkeypatch):
    (package := tmp_path / folder / "specs").mkdir(parents=True)
    (package / "helper.py").write_text("SIZE = 4\n")
    if has_init:
        (package / "__init__.py").touch()
    monkeypatch.syspath_prepend(tmp_path / "installed")
    monkeypatch.setitem(sys.modules, "specs", imported := ModuleType("specs"))
    assert "clear" in load_spec(write_spec(USES_A_HELPER)).exports
    assert "sort" in load_spec(built_in_specs()["bubble-sort"]).exports
    assert sys.modules["specs"] is imported
