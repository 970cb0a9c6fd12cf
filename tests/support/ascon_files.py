"""Maps each folder of the designers' and NIST's vector files to its spec and parameters."""

from kernloom.spec.loader import built_in_specs
from support.tools import vector_file

_NAMES = [name for name in built_in_specs() if name.startswith("ascon-") and name != "ascon-permutation"]
ASCON_FOLDERS = {name.replace("-", ""): (name, {}) for name in _NAMES} | {
    f"ascon{name}bi32v12": (f"ascon-{name}-v12", {"interface": "bi32"}) for name in ("128", "128a", "hash", "hasha")
}


def files_in(folder):
    paths = sorted(vector_file(folder).iterdir())
    assert paths
    return paths
