"""A target's instruction table, and the kinds of operand that most tables have."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from itertools import chain
from typing import Any

from kernloom.ir.nodes import Node
from kernloom.machine.code import CONSTANTS, Instruction, Register, Slot
from kernloom.machine.forms import Form, Role

RESULT = Role("a register", lambda x: isinstance(x, Register), writes=True)
SOURCE = Role("a register", lambda x: isinstance(x, Register), reads=True)
LABEL = Role("a label", lambda x: isinstance(x, str))


def number(first: int, last: int, step: int = 1, later: tuple[type, ...] = (), noun: str = "a number") -> Role:
    """Returns the role of an immediate. It also takes the types in `later`, which become numbers in the end."""
    expects = f"{noun} from {first} to {last}" + (f" in steps of {step}" if step > 1 else "")
    return Role(expects, lambda x: isinstance(x, later) or (type(x) is int and x in range(first, last + 1, step)))


def opposites(conditions: Collection[str]) -> dict[str, str]:
    """Maps each condition to its negation, given that they are listed in such pairs."""
    return {name: list(conditions)[position ^ 1] for position, name in enumerate(conditions)}


def region_of(access: Node) -> Slot | None:
    """Returns the region of a load or a store, which is known only if it reads a table."""
    return CONSTANTS if access.args[0].type.kind == "constant" else None


class InstructionTable(dict[str, list[Form]]):
    """The forms of each mnemonic, in order of preference."""

    def __init__(self, *groups: Iterable[Form]) -> None:
        for form in chain(*groups):
            self.setdefault(form.mnemonic, []).append(form)
        self._accesses = {(form.kind, form.width, form.signed): name for name, (form, *_) in self.items()}

    def try_make(self, mnemonic: str, *operands: Any, **fields: Any) -> Instruction | None:
        form = next((form for form in self.get(mnemonic, ()) if form.accepts(operands)), None)
        return Instruction(form, operands, **fields) if form else None

    def make(self, mnemonic: str, *operands: Any, **fields: Any) -> Instruction:
        instruction = self.try_make(mnemonic, *operands, **fields)
        assert instruction, f"no form of {mnemonic} takes {operands}"
        return instruction

    def mnemonic_of(self, access: Node) -> str:
        """Returns the mnemonic for a load or a store of the IR. Only a load of part of a word extends a sign."""
        size, is_load = access.attr.size, access.op == "load"
        plain = self._accesses["load" if is_load else "store", size, False]
        return self._accesses.get(("load", size, True), plain) if is_load and access.attr.signed else plain
