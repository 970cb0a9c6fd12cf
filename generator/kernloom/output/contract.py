"""What the header says of each function, from the spec's declarations."""

from __future__ import annotations

from collections.abc import Iterator
from inspect import getdoc

from kernloom.spec.arguments import Buffer, Number, Output
from kernloom.spec.model import Export
from kernloom.targets.c.prototypes import c_name


def paragraphs_of(text: str) -> list[str]:
    return [part for paragraph in text.split("\n\n") if paragraph for part in (paragraph, "")]


def _buffer(name: str, kind: Buffer) -> str:
    use = "read and written" if kind.is_read and kind.is_written else "read" if kind.is_read else "written"
    length = c_name(kind.length) if isinstance(kind.length, str) else kind.length
    overlap = f"; may equal {c_name(kind.may_equal)}" if isinstance(kind, Output) and kind.may_equal else ""
    return f"{c_name(name)}: {length} {'bytes' if kind.element.size == 1 else 'elements'}, {use}{overlap}"


def contract_of(export: Export) -> Iterator[str]:
    yield from paragraphs_of(getdoc(export.function) or "")
    yield from (_buffer(name, kind) for name, kind in export.buffers.items())
    if export.tag:
        zeroed = " and ".join(map(c_name, export.outputs))
        yield f"Returns 0, or -1 if {c_name(export.tag)} is wrong" + (f"; then {zeroed} is zeroed." if zeroed else ".")
    for name, kind in export.arguments.items():
        if isinstance(kind, Number):
            yield f"Returns 0, or -1 with nothing written unless {c_name(name)} is {kind.valid[0]} to {kind.valid[-1]}."
