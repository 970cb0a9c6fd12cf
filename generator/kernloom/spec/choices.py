"""Knobs and parameters: a spec declares each one, and gets back the value that the user chose."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar, cast

from kernloom.base.errors import KernloomError, SourceError
from kernloom.base.number_tables import TableShape
from kernloom.base.settings import Choice, Setting, spelt
from kernloom.spec.declarations import check_name, spec_being_loaded
from kernloom.spec.words import require_text

C = TypeVar("C", bound=Choice)


def _given(setting: Setting) -> Choice:
    spec = spec_being_loaded()
    require_text(setting.name, "a setting's name")
    require_text(setting.help, "a setting's help")
    check_name(setting.name)
    if not setting.choices or not all(isinstance(choice, int | float | str) for choice in setting.choices):
        raise SourceError(f"{setting.name} needs one choice or more, each an int or a string")
    if setting.default not in setting.choices and (setting.default is not None or setting.kind == "knob"):
        raise SourceError(f"the default of {setting.name}, {setting.default!r}, is not among its choices")
    if spec.settings.setdefault(setting.name, setting) != setting:
        raise SourceError(f"{setting.name} is already declared differently")
    given = spec.chosen.get(setting.name) if setting.kind == "parameter" or spec.purpose == "compile" else None
    given = setting.default if given is None else given
    if given is None and spec.purpose != "list":
        choices = ", ".join(spelt(setting.choices, setting.takes_file))
        raise KernloomError(
            f"{spec.name} needs --set {setting.name}=VALUE, which has no default; choose from {choices}"
        )
    return setting.choices[0] if given is None else given


def _value(setting: Setting) -> Choice:
    value = spec_being_loaded().values[setting.name] = setting.parse(_given(setting))
    return value


def knob(name: str, choices: Iterable[C], *, default: C, help: str) -> C:
    """Declares a setting that changes the cost but no result, and returns its value. Users give it with `--set`."""
    return cast(C, _value(Setting(name, tuple(choices), default, help)))


def parameter(name: str, choices: Iterable[C], *, default: C | None = None, help: str) -> C:
    """Declares a setting that changes results or signatures, and returns its value. With no default it is required."""
    return cast(C, _value(Setting(name, tuple(choices), default, help, "parameter")))


def uses_tables() -> bool:
    """Returns False under `tables=none`, so that a spec can replace its tables by something faster than a scan."""
    spec = spec_being_loaded()
    return spec.purpose != "compile" or spec.chosen.get("tables") != "none"


def table_parameter(
    name: str,
    tables: Mapping[str, Sequence[Sequence[int]]],
    *,
    others: Iterable[str] = (),
    default: str | None = None,
    help: str,
) -> Sequence[Sequence[int]] | str:
    """Declares a parameter that selects a set of S-boxes: a name in `tables`, or a file with a set of that shape.

    Returns the set's rows. For a name in `others`, returns the name itself.
    """
    if not tables or not all(rows and isinstance(rows[0], Sequence) for rows in tables.values()):
        raise SourceError('tables= names one set or more, each a list of rows, as in {"usual": [[1, 0, 3, 2]]}')
    spec, setting = spec_being_loaded(), Setting(name, (*tables, *others), default, help, "parameter", takes_file=True)
    given, known = str(_given(setting)), {key: tuple(map(tuple, rows)) for key, rows in tables.items()}
    shape = next(TableShape(len(rows), len(rows[0])) for rows in known.values())
    path = spec.folder / given.replace("\\", "/")
    if setting.find(given) is None and shape.is_spelt(given):
        rows = shape.parse(given, name)
    elif setting.find(given) is None and (path.suffix or "/" in given or path.is_file()):
        rows = shape.read(path, known)
    else:
        return known.get(choice := str(_value(setting)), choice)
    spec.values[name] = shape.spell(rows)
    return rows
