"""Prints a listing in GNU syntax, with the spec's names for registers and its steps as comments."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from typing import Any

from kernloom.ir.nodes import Table
from kernloom.machine.code import Instruction, Register
from kernloom.targets.thumb2.listing import Line, Listing
from kernloom.targets.thumb2.operands import CONDITIONS, SP, HalfAddress
from kernloom.targets.thumb2.table import FORMS
from kernloom.text import comment_text

_FEWEST_USES_FOR_AN_ALIAS = 3
_OTHER_MNEMONICS = "adr bkpt blx cpy dbg it[te]* ldm neg pld pop push rrx sel sev stm svc swp yield"
_CONDITION = "|".join([*CONDITIONS, "cs", "cc", "al"])
# What an assembler or the preprocessor already knows by such a name: registers, mnemonics and macros.
_BUILT_IN = re.compile(
    r"([a-z]|cr|mv[a-z]*|w[a-z]*|acc)\d+|sp|lr|pc|ip|fp|sl|sb|wr|zr|[acs]psr\w*|fp\w+|vpr|linux|unix|_.*"
    rf"|({'|'.join([*FORMS, *_OTHER_MNEMONICS.split()])})s?({_CONDITION})?|{_CONDITION}",
    re.IGNORECASE,
)


def _aliases(listing: Listing) -> dict[str, tuple[str, Register]]:
    """For each of the spec's names: its spelling here, and the register that holds it most often."""
    uses = Counter(
        (name, operand)
        for line in listing.lines
        if isinstance(line, Line)
        for name, operand in zip(line.instruction.names, line.instruction.operands, strict=False)
        if name and name != operand.name
    )
    homes: dict[str, tuple[str, Register]] = {}
    for (name, register), count in uses.most_common():
        spelling = name + "_" * bool(_BUILT_IN.fullmatch(name))
        is_new = all(spelling.lower() != other.lower() for other, _ in homes.values())
        if count >= _FEWEST_USES_FOR_AN_ALIAS and is_new and name.isidentifier() and name.isascii():
            homes[name] = spelling, register
    return dict(sorted(homes.items()))


def instruction_text(
    instruction: Instruction, tables: dict[Table, str], aliases: dict[str, tuple[str, Register]]
) -> str:
    def operand(position: int, value: Any) -> str:
        if isinstance(value, Register):
            spelling, home = aliases.get("".join(instruction.names[position : position + 1]), ("", None))
            return spelling if home is value else value.name
        if isinstance(value, HalfAddress):
            return f":{'upper' if value.is_upper else 'lower'}16:{tables[value.table]}"
        is_bits = instruction.kind == "alu" and SP not in instruction.operands and isinstance(value, int)
        return hex(value) if is_bits and value > 32 else str(value)

    mnemonic = instruction.form.mnemonic + "s" * instruction.sets_flags + instruction.condition
    operands = instruction.form.syntax.format(*(operand(*pair) for pair in enumerate(instruction.operands)))
    return f"{mnemonic:7} {operands.replace(', #0]', ']')}"


def _unwinding(instruction: Instruction) -> Iterator[str]:
    mnemonic, operands = instruction.form.mnemonic, instruction.operands
    if mnemonic == "push":
        yield f".cfi_adjust_cfa_offset {4 * len(operands)}"
        yield "; ".join(f".cfi_rel_offset {register.name}, {4 * i}" for i, register in enumerate(operands))
    elif operands[:1] == (SP,):
        yield f".cfi_adjust_cfa_offset {operands[2] if mnemonic == 'sub' else -operands[2]}"


def _steps(listing: Listing) -> list[str]:
    """The step of each line. One that the scheduler pulled into another step counts as part of that."""
    steps = [line.instruction.origin.step if isinstance(line, Line) else "" for line in listing.lines]
    for position in range(1, len(steps) - 1):
        if steps[position - 1] == steps[position + 1] != "":
            steps[position] = ""
    return steps


def _remark(instruction: Instruction, aliases: dict[str, tuple[str, Register]]) -> str:
    """The name of a result that is not in the register of that name."""
    name = instruction.names[0] if instruction.names and instruction.form.roles[0].writes else ""
    result = instruction.operands[0] if name else None
    if not result or name == result.name or (name in aliases and aliases[name][1] is result):
        return ""
    return f"/* {comment_text(name)} */"


def listing_text(listing: Listing, tables: dict[Table, str]) -> str:
    aliases, current = _aliases(listing), ""
    text = [f"    {spelling:12} .req {register.name}" for spelling, register in aliases.values()]
    for line, step in zip(listing.lines, _steps(listing), strict=True):
        if isinstance(line, str):
            text.append(f"{line}:")
            continue
        if step not in ("", current):
            current = step
            text += ["", f"    /* {comment_text(step)} */"]
        instruction = line.instruction
        text.append(f"    {instruction_text(instruction, tables, aliases):44}{_remark(instruction, aliases)}".rstrip())
        text += ["    " + directive for directive in _unwinding(instruction)]
    text += [f"    .unreq {spelling}" for spelling, _ in aliases.values()]
    return "\n".join(text)
