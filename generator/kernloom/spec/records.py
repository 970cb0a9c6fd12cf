"""Makes a call out of the values in a known answer."""

from __future__ import annotations

from kernloom.errors import KernloomError
from kernloom.spec.model import Case, Export, Values


def case_of(export: Export, given: Values, outputs: dict[str, bytes], source: str) -> Case:
    """Lengths that are not given follow from the buffers."""
    values = dict(given)
    buffers = [(name, data) for name, data in (*given.items(), *outputs.items()) if isinstance(data, bytes)]
    for name, data in buffers:
        kind = export.buffers[name]
        if isinstance(kind.length, str):
            values.setdefault(kind.length, len(data) // kind.size({kind.length: 1}))
    if missing := [n for n in export.inputs if n not in values] + [n for n in export.outputs if n not in outputs]:
        raise KernloomError(f"{export.name} also needs {', '.join(missing)}")
    case = Case(export, {name: values[name] for name in export.inputs}, outputs, source=source)
    case.status = 0 if export.returns_status else None
    for name, data in buffers:
        if len(data) != (size := export.buffers[name].size(case.numbers)):
            raise KernloomError(f"{name.rstrip('_')} has {len(data)} bytes, but {export.name} takes {size}")
    return case
