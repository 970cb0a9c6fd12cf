"""The C prototype of an export."""

from __future__ import annotations

import textwrap

from kernloom.spec.arguments import Argument, Buffer, Length
from kernloom.spec.model import Export
from kernloom.spec.words import WordType
from kernloom.targets.c.names import identifier


def element_type(element: WordType) -> str:
    return f"{'' if element.signed else 'u'}int{element.ir.bits}_t"


def _type(kind: Argument) -> str:
    if isinstance(kind, Buffer):
        return f"{'' if kind.is_written else 'const '}{element_type(kind.element)} *"
    return "size_t" if isinstance(kind, Length) else "unsigned"


def c_name(name: str) -> str:
    """A spec writes `in_` only because Python has taken `in`."""
    return identifier(name.rstrip("_") or name)


def arguments_of(export: Export) -> list[tuple[str, str]]:
    return [(c_name(name), _type(kind)) for name, kind in export.arguments.items()]


def prototype(export: Export, prefix: str) -> str:
    # A no-break space keeps each argument on one line.
    arguments = [f"{type} {name}".replace("* ", "*").replace(" ", "\xa0") for name, type in arguments_of(export)]
    head = f"{'int' if export.returns_status else 'void'}\xa0{prefix}_{export.name}("
    text = head + (", ".join(arguments) or "void") + ")"
    lines = textwrap.wrap(text, 100, subsequent_indent=" " * min(len(head), 40), break_long_words=False)
    return "\n".join(lines).replace("\xa0", " ")
