"""Turns a finished program into plain data, and back. Saved schedules hold that data, so its spelling is fixed."""

from __future__ import annotations

import re
from typing import Any

from kernloom.base.documents import field_of
from kernloom.base.errors import KernloomError, reworded
from kernloom.ir.nodes import Origin, Table
from kernloom.machine.assembly_target import Target
from kernloom.machine.code import AddressOf, Register
from kernloom.machine.listing import Line, Listing
from kernloom.machine.program import Program

_PARTS: dict[Any, str] = {"lower": "lower16", "upper": "upper16", "whole": "address"}


def _unprefixed(symbol: str, program: Program) -> str:
    return symbol.removeprefix(f"{program.prefix}_")


def _spelt(operand: Any, program: Program) -> int | str:
    match operand:
        case Register():
            return operand.name
        case AddressOf(table, part):
            return f"{_PARTS[part]} {_unprefixed(program.tables[table], program)}"
        case (*_, number):
            kinds = program.core.target.own_operands
            return next(f"{word} {number}" for word, make in kinds.items() if make(number) == operand)
        case str() if operand in program.listings:
            return f"function {_unprefixed(operand, program)}"
        case str():
            is_condition = operand in program.core.target.conditions
            return f"if {operand}" if is_condition else f"label {operand.rpartition('_')[2]}"
    return int(operand)


def _saved_line(line: Line | str, program: Program) -> dict[str, Any]:
    if isinstance(line, str):
        return {"label": int(line.rpartition("_")[2])}
    instruction = line.instruction
    optional = {
        "sets_flags": instruction.sets_flags,
        "if": instruction.condition,
        "names": list(instruction.names) if any(instruction.names) else None,
        "step": instruction.origin.step,
        "public": instruction.is_public,
    }
    operands = [_spelt(operand, program) for operand in instruction.operands]
    required = {"op": instruction.form.mnemonic, "operands": operands, "bytes": line.size}
    return required | {key: value for key, value in optional.items() if value}


def saved_program(program: Program) -> dict[str, Any]:
    """Returns a program's tables and functions, with the prefix taken off their names."""
    tables = [
        {"name": _unprefixed(symbol, program), "bits": table.bits, "values": table.values}
        for table, symbol in program.tables.items()
    ]
    functions = [
        {
            "name": _unprefixed(name, program),
            "exported": listing.exported,
            "frame_bytes": listing.frame_bytes,
            "alignment": listing.alignment,
            "lines": [_saved_line(line, program) for line in listing.lines],
        }
        for name, listing in program.listings.items()
    ]
    return {"tables": tables, "functions": functions}


def _name_of(entry: Any) -> str:
    if not re.fullmatch(r"\w+", name := field_of(entry, "name", str), re.ASCII):
        raise KernloomError(f"{name!r} is not a C name")
    return str(name)


def _table(entry: Any) -> Table:
    table = Table(_name_of(entry), field_of(entry, "bits", int), tuple(field_of(entry, "values", list)))
    if table.bits not in (8, 16, 32) or any(type(value) is not int or value >> table.bits for value in table.values):
        raise KernloomError(f"the table {table.name} must hold numbers of 8, 16 or 32 bits")
    return table


def _operand(spelling: Any, known: dict[str, Any], target: Target) -> Any:
    if type(spelling) is int:
        return spelling
    if (match := re.fullmatch(r"(\w+) (-?[0-9]{1,4})", str(spelling))) and match[1] in target.own_operands:
        return target.own_operands[match[1]](int(match[2]))
    if str(spelling) not in known:
        raise KernloomError(f"{spelling!r} is not an operand here")
    return known[spelling]


def _line(entry: Any, known: dict[str, Any], target: Target) -> Line:
    mnemonic = field_of(entry, "op", str)
    operands = [_operand(spelling, known, target) for spelling in field_of(entry, "operands", list)]
    fields = {
        "sets_flags": field_of(entry, "sets_flags", bool, False),
        "condition": field_of(entry, "if", str, ""),
        "names": tuple(map(str, field_of(entry, "names", list, []))),
        "is_public": field_of(entry, "public", bool, False),
        "origin": Origin(step=field_of(entry, "step", str, "")),
    }
    made = target.restored(mnemonic, *operands, **fields)
    if not made or made.condition not in ("", *target.conditions) or field_of(entry, "bytes", int) not in (0, 2, 4, 8):
        raise KernloomError(f"there is no such {mnemonic!r} instruction")
    return Line(made, entry["bytes"])


def _listing(entry: Any, symbol: str, known: dict[str, Any], target: Target) -> Listing:
    entries, lines = field_of(entry, "lines", list), list[Line | str]()
    labels = [field_of(line, "label", int, None) for line in entries]
    known = known | {f"label {label}": f".L{symbol}_{label}" for label in labels if label is not None}
    for position, (line, label) in enumerate(zip(entries, labels, strict=True), 1):
        with reworded(f"entry {position} of {entry['name']}: "):
            lines.append(_line(line, known, target) if label is None else known[f"label {label}"])
    if (alignment := field_of(entry, "alignment", int)) not in [2 << i for i in range(8)]:
        raise KernloomError(f"the alignment of {entry['name']} must be a power of two from 2 to 256")
    return Listing(symbol, field_of(entry, "exported", bool), lines, field_of(entry, "frame_bytes", int), alignment)


def restored_listings(document: Any, prefix: str, target: Target) -> list[Listing]:
    """Reads the functions of a saved program. Each must come after those that it calls."""
    known: dict[str, Any] = {register.name: register for register in target.registers}
    known |= {f"if {condition}": condition for condition in target.conditions}
    for table in map(_table, field_of(document, "tables", list)):
        known |= {f"{spelling} {table.name}": AddressOf(table, part) for part, spelling in _PARTS.items()}
    listings = []
    for entry in field_of(document, "functions", list):
        listings.append(_listing(entry, f"{prefix}_{_name_of(entry)}", known, target))
        known[f"function {entry['name']}"] = listings[-1].name
    return listings
