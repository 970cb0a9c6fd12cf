"""Thumb-2 in the assembler DSL: finds the table's row for a mnemonic and its operands, or says why none fits."""

from __future__ import annotations

from collections.abc import Sequence
from difflib import get_close_matches
from typing import Any

from kernloom.base.errors import SourceError, user_line
from kernloom.ir.nodes import Origin
from kernloom.machine.assembly_target import Dialect
from kernloom.machine.code import Instruction, Register, moves
from kernloom.machine.core import Core
from kernloom.machine.forms import Form
from kernloom.targets.arm.isa import load_constant
from kernloom.targets.arm.meaning import SETTING_EVERY_FLAG
from kernloom.targets.arm.operands import CONDITIONS, After
from kernloom.targets.arm.table import FORMS, NEW_STACK, STACK

_SYNONYMS = {"cs": "hs", "cc": "lo"}
_OFFERED = {
    name: forms
    for name, forms in FORMS.items()
    if forms[0].kind not in ("branch", "padding") and forms[0].feature != "fpu"
}


def _condition_of(name: str) -> str:
    if _SYNONYMS.get(name, name) not in CONDITIONS:
        raise SourceError(f"unknown condition {name!r}; choose from {', '.join(CONDITIONS)}")
    return _SYNONYMS.get(name, name)


def _parse_mnemonic(spelling: str) -> tuple[str, bool, str]:
    """Splits `addseq` into `add`, whether it sets the flags, and `eq`. A keyword has an underscore, as in `and_`."""
    text = spelling.rstrip("_")
    for condition in ("", *CONDITIONS, *_SYNONYMS):
        for suffix in (condition, "s" + condition):
            name, sets_flags = text.removesuffix(suffix), suffix != condition
            if text.endswith(suffix) and name in _OFFERED and (not sets_flags or _OFFERED[name][0].flags == "optional"):
                return name, sets_flags, _SYNONYMS.get(condition, condition)
    close = get_close_matches(text, _OFFERED, n=3)
    hint = (
        "use Loop or When"
        if text.startswith(("b", "cb", "it")) and not close
        else f"try {', '.join(close or _OFFERED)}"
    )
    raise SourceError(f"there is no instruction {text}; {hint}")


def _flattened(operands: Sequence[Any], is_access: bool) -> list[Any]:
    """Turns `[base]`, `[base, offset]` and `[base], increment` into the table's flat operands."""
    place = next((i for i, operand in enumerate(operands) if isinstance(operand, list)), None)
    if (place is None) == is_access:
        raise SourceError("a load or a store, and nothing else, takes its address as a list, as in [base, 4]")
    if place is None:
        return [x + (1 << 32) if type(x) is int and -(1 << 31) <= x < 0 else x for x in operands]
    address, rest = operands[place], operands[place + 1 :]
    after = [After(x) if type(x) is int else x for x in rest]
    return [*operands[:place], *address, *(after or [0] * (len(address) == 1))]


def _describe(operand: Any) -> str:
    if isinstance(operand, Register):
        return operand.name or "a register"
    return hex(operand) if type(operand) is int and operand > 4096 else str(operand)


def _mismatch(mnemonic: str, forms: Sequence[Form], operands: Sequence[Any]) -> SourceError:
    fitting = [form for form in forms if len(form.roles) == len(operands)]
    if not fitting:
        counts = " or ".join(sorted({str(len(form.roles)) for form in forms}))
        return SourceError(f"{mnemonic} takes {counts} operands, counting a shift as one, not {len(operands)}")
    wrong = [next(i for i, role in enumerate(form.roles) if not role.accepts(operands[i])) for form in fitting]
    position = max(wrong)
    expected = dict.fromkeys(
        form.roles[position].expects for form, i in zip(fitting, wrong, strict=True) if i == position
    )
    return SourceError(f"{mnemonic} cannot encode {_describe(operands[position])}; it takes {', or '.join(expected)}")


def _check_together(instruction: Instruction) -> None:
    mnemonic, operands = instruction.form.mnemonic, instruction.operands
    if mnemonic in ("ubfx", "sbfx", "bfi", "bfc") and sum(operands[-2:]) > 32:
        raise SourceError(f"{mnemonic} cannot encode {operands[-1]} bits from bit {operands[-2]}; a word has 32")
    registers = instruction.registers
    if instruction.kind == "alu" and len(instruction.form.written) == 2 and operands[0] is operands[1]:
        raise SourceError(f"{mnemonic} needs two different registers for its result")
    if (mnemonic == "ldrd" or isinstance(operands[-1], After)) and len(set(registers)) < len(registers):
        raise SourceError(f"this {mnemonic} cannot use one register twice")


def _instruction_of(core: Core, spelling: str, given: Sequence[Any]) -> Instruction:
    mnemonic, sets_flags, condition = _parse_mnemonic(spelling)
    forms = [form for form in _OFFERED[mnemonic] if STACK not in form.roles and NEW_STACK not in form.roles]
    operands = _flattened(given, is_access=bool(forms[0].width))
    if forms[0].feature not in ("", *core.features):
        raise SourceError(f"{core.name} has no {mnemonic}")
    if not (form := next((form for form in forms if form.accepts(operands)), None)):
        raise _mismatch(mnemonic, forms, operands)
    if spelling == "mov" and all(isinstance(operand, Register) for operand in operands):
        return moves([(operands[0], operands[1])], Origin(*user_line()))
    keeps_some_flags = (sets_flags or form.flags == "always") and form.mnemonic not in SETTING_EVERY_FLAG
    instruction = Instruction(
        form, tuple(operands), sets_flags, condition, keeps_some_flags=keeps_some_flags, origin=Origin(*user_line())
    )
    _check_together(instruction)
    return instruction


DIALECT = Dialect(_parse_mnemonic, _instruction_of, _condition_of, load_constant)
