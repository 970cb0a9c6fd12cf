"""The forms that the selector chooses from. Each expands to a few real instructions once its registers are known.

A form names its result apart from its sources, and holds a whole carry chain. So no flag is alive between two of them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from kernloom.machine.code import Instruction, Register, Slot
from kernloom.machine.forms import Form, Role, Short
from kernloom.machine.table import RESULT, SOURCE
from kernloom.passes.chains import Chain
from kernloom.targets.msp430.table import CLEAR_CARRY, Operand, Operation, memory, number, register

VALUE = Role("a number or a symbol", lambda operand: True)
_UPDATED = replace(RESULT, reads=True)
_IN_PLACE, _IN_THE_OTHERS_PLACE = Short(same=(0, 1)), Short(same=(0, 2))
_COMMUTATIVE = ("add", "and", "bis", "xor")
Expansion = Callable[..., list[Operation]]  # takes the operands of a form
_FORMS: dict[tuple[str, tuple[Role, ...]], Form] = {}
_EXPANSIONS: dict[Form, Expansion] = {}


def _instruction(
    mnemonic: str, written: Sequence[Role], operands: Sequence[Any], expand: Expansion, syntax: str = "", **fields: Any
) -> Instruction:
    """Makes an instruction whose results come first. All with the same mnemonic and roles share one form."""
    roles = (*written, *(SOURCE if isinstance(x, Register) else VALUE for x in operands[len(written) :]))
    if not (form := _FORMS.get((mnemonic, roles))):
        syntax = syntax or ", ".join(f"{{{position}}}" for position in range(len(roles)))
        form = _FORMS[mnemonic, roles] = Form(mnemonic, syntax, roles, **fields)
        _EXPANSIONS[form] = expand
    return Instruction(form, tuple(operands))


def _operation(mnemonic: str, source: Operand, destination: Operand | None = None) -> Operation:
    return Operation(mnemonic.removesuffix(".b"), source, destination, mnemonic.endswith(".b"))


def _copy(source: Operand, destination: Operand) -> list[Operation]:
    return [Operation("mov", source, destination)] * (source != destination)


def operations_of(instruction: Instruction) -> list[Operation]:
    operands = (register(x.number or 0) if isinstance(x, Register) else number(x) for x in instruction.operands)
    return _EXPANSIONS[instruction.form](*operands)


def move(d: Register, source: Any, is_byte: bool = False) -> Instruction:
    mnemonic = "mov.b" if is_byte else "mov"
    return _instruction(mnemonic, [RESULT], (d, source), lambda d, x: [_operation(mnemonic, x, d)])


def access(kind: str, data: Any, base: Register, offset: Any, width: int, region: Slot | None = None) -> Instruction:
    """Makes a "load" or a "store". A store can also take a number as its data."""

    def expand(x: Operand, base: Operand, offset: Operand) -> list[Operation]:
        place = memory(base.register, offset.value, kind == "load")
        return [Operation("mov", *((place, x) if kind == "load" else (x, place)), is_byte=width == 1)]

    mnemonic, written = f"{kind}.b" if width == 1 else kind, [RESULT] if kind == "load" else []
    made = _instruction(mnemonic, written, (data, base, offset), expand, "{0}, {2}({1})", kind=kind, width=width)
    made.region = region
    return made


def binary(mnemonic: str, d: Register, x: Register, y: Any) -> Instruction:
    """Computes `d = x op y`. Unless `y` is a number, the operation must be commutative."""
    assert mnemonic.removesuffix(".b") in _COMMUTATIVE or not isinstance(y, Register)

    def expand(d: Operand, x: Operand, y: Operand) -> list[Operation]:
        x, y = (y, x) if d == y else (x, y)
        return [*_copy(x, d), _operation(mnemonic, y, d)]

    shorts = (_IN_PLACE, _IN_THE_OTHERS_PLACE) if isinstance(y, Register) else (_IN_PLACE,)
    return _instruction(mnemonic, [RESULT], (d, x, y), expand, shorts=shorts)


def with_memory(mnemonic: str, d: Register, x: Register, base: Register, offset: Any) -> Instruction:
    def expand(d: Operand, x: Operand, base: Operand, offset: Operand) -> list[Operation]:
        place = memory(base.register, offset.value)
        return [Operation(mnemonic, place, d)] if d == x else [Operation("mov", place, d), Operation(mnemonic, x, d)]

    operands, syntax = (d, x, base, offset), "{0}, {1}, {3}({2})"
    return _instruction(mnemonic, [RESULT], operands, expand, syntax, kind="load", width=2, shorts=(_IN_PLACE,))


def update(mnemonic: str, d: Register, y: Register) -> Instruction:
    return _instruction(mnemonic, [_UPDATED], (d, y), lambda d, y: [Operation(mnemonic, y, d)])


def stepped(steps: Sequence[str], d: Register, x: Register) -> Instruction:
    """Copies `x` to `d`, and applies a series of one-operand instructions to that."""

    def step(name: str, d: Operand) -> Operation:
        doubles = {"clrc": CLEAR_CARRY, "rla": Operation("add", d, d), "mov.b": _operation("mov.b", d, d)}
        return doubles.get(name) or Operation(name, d)

    def expand(d: Operand, x: Operand) -> list[Operation]:
        first = [_operation("mov.b", x, d)] if steps[0] == "mov.b" else [*_copy(x, d), step(steps[0], d)]
        return [*first, *(step(name, d) for name in steps[1:])]

    return _instruction("+".join(steps), [RESULT], (d, x), expand, shorts=() if steps[0] == "mov.b" else (_IN_PLACE,))


def _added(op: str, words: Sequence[Operand], others: Sequence[Operand]) -> list[Operation]:
    return [Operation(op + "c" * bool(i), y, x) for i, (x, y) in enumerate(zip(words, others, strict=True))]


def _shifted(chain: Chain, words: Sequence[Operand]) -> list[Operation]:
    left, right = _added("add", words, words), [Operation("rrc", word) for word in reversed(words)]
    if chain.op == "shl":
        return left * chain.distance
    if chain.op == "shr":
        return [CLEAR_CARRY, *right, *[Operation("rra", words[-1]), *right[1:]] * (chain.distance - 1)]
    if (to_the_left := chain.bits * chain.words - chain.distance) < chain.distance:
        return [*left, Operation("addc", number(0), words[0])] * to_the_left
    return [Operation("bit", number(1), words[0]), *right] * chain.distance


def chained(chain: Chain, words: Sequence[Register], others: Sequence[Any]) -> Instruction:
    """Adds, subtracts, shifts or rotates a multi-word number in place, through the carry."""

    def expand(*operands: Operand) -> list[Operation]:
        words, others = operands[: chain.words], operands[chain.words :]
        return _added(chain.op, words, others) if others else _shifted(chain, words)

    return _instruction(str(chain), [_UPDATED] * chain.words, (*words, *others), expand, writes_early=bool(others))


def test(mnemonic: str, x: Register, y: Any) -> Instruction:
    return _instruction(mnemonic, [], (x, y), lambda x, y: [Operation(mnemonic, y, x)], kind="test")
