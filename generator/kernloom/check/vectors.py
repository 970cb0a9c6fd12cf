"""Reads known answers in the text format of NIST's lightweight cryptography competition."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from kernloom.errors import KernloomError
from kernloom.files import read_text
from kernloom.spec.model import Case, Export, Spec, Values
from kernloom.spec.records import case_of

Record = dict[str, tuple[int, str]]  # for each field, in lower case: its line and its value


def _records(path: Path) -> Iterator[Record]:
    """A record ends where one of its fields comes again, so blank lines may be missing or doubled."""
    record: Record = {}
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not (text := line.partition("#")[0].strip()) or (text[0], text[-1]) == ("[", "]"):
            continue
        name, equals, value = text.partition("=")
        if not equals:
            raise KernloomError(f"{path}:{number}: expected `Field = hex`, as in the LWC format, not {text[:40]!r}")
        if (name := name.strip().lower()) in record:
            yield record
            record = {}
        record[name] = number, value.strip()
    if record:
        yield record


def _field(record: Record, field: str, path: Path) -> bytes:
    line, text = record[field.lower()]
    try:
        return bytes.fromhex("".join(text.split()).removeprefix("0x"))
    except ValueError:
        raise KernloomError(f"{path}:{line}: {field} is not whole bytes in hex") from None


def _case(export: Export, record: Record, path: Path) -> Case:
    where = f"{path}:{min(line for line, _ in record.values())}"
    values: dict[str, bytes] = {}
    for field, names in export.vector_fields.items():
        if field.lower() not in record:
            raise KernloomError(f"{where}: this record has no {field}; it needs {', '.join(export.vector_fields)}")
        data = _field(record, field, path)
        # Only the first part may vary in length, so the others come off the end, unless they stand apart.
        for name in reversed(names[1:]):
            cut = max(len(data) - export.buffers[name].size({}), 0)
            data, values[name] = (data, _field(record, name, path)) if name in record else (data[:cut], data[cut:])
        values[names[0]] = data
    inputs: Values = {name: data for name, data in values.items() if name in export.inputs}
    try:
        return case_of(export, inputs, {name: data for name, data in values.items() if name not in inputs}, where)
    except KernloomError as error:
        raise KernloomError(f"{where}: {error}") from None


def read_vectors(path: Path, spec: Spec) -> list[Case]:
    exports = [export for export in spec.exports.values() if export.vector_fields]
    if not exports:
        raise KernloomError(f"{spec.name} declares no vector format, so it cannot use {path}")
    if not (cases := [_case(export, record, path) for record in _records(path) for export in exports]):
        raise KernloomError(f"{path}: there are no records in it")
    return cases
