"""Gives a procedure its frame, its real instructions and its branches."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache

from kernloom.ir.nodes import Origin
from kernloom.machine.assembly_target import Symbols
from kernloom.machine.code import AddressOf, BasicBlock, Instruction, Procedure, Register
from kernloom.machine.family import Decoded
from kernloom.machine.forms import Form, Role
from kernloom.machine.frame.residue import CLEARING, secret_residue
from kernloom.machine.frame.stack import LARGEST_FRAME, pack_frame
from kernloom.machine.listing import Layout, Line, relax
from kernloom.machine.table import RESULT, SOURCE
from kernloom.targets.msp430.forms import VALUE, operations_of
from kernloom.targets.msp430.isa import MSP430
from kernloom.targets.msp430.peephole import Item, improved
from kernloom.targets.msp430.table import NAMES, OPPOSITE, PC, POPPED, SP, Operation, memory, number, register

_SHAPES: dict[Form, Operation] = {}


@cache
def _form(shape: Operation, mnemonic: str, shown: int, registers: tuple[Role, ...]) -> Form:
    """Returns a form for printing operations of one shape.

    Its operands are their numbers and symbols, and then the `registers` that a comment names.
    """
    texts = [shape.syntax(x).format(register=NAMES[x.register], value=f"{{{i}}}") for i, x in enumerate(shape.operands)]
    texts = texts[:1] if mnemonic == "br" else texts[len(texts) - shown :]
    _SHAPES[form := Form(mnemonic, ", ".join(texts), (VALUE,) * len(shape.operands) + registers)] = shape
    return form


def _with_values(operation: Operation, values: tuple[object, ...]) -> Operation:
    source, *rest = (x._replace(value=value) for x, value in zip(operation.operands, values, strict=False))
    return operation._replace(source=source, destination=rest[0] if rest else None)


def operation_of(instruction: Instruction) -> Operation:
    """Returns the operation that a line of a listing stands for."""
    return _with_values(_SHAPES[instruction.form], instruction.operands)


def linked(line: Line, address: int, symbols: Symbols) -> Decoded:
    """Returns the operation and the timing that the decoder would find in a line once it is assembled."""
    keys = (
        x.table if isinstance(x, AddressOf) else x for x in line.instruction.operands if not isinstance(x, Register)
    )
    values = tuple(key if isinstance(key, int) else symbols[key] for key in keys)
    operation = _with_values(_SHAPES[line.instruction.form], values)
    return Decoded("", operation.timed, operation)


def _names_of(instruction: Instruction) -> Iterator[dict[Register, str]]:
    """Yields the names of the registers that an instruction writes, and then of those that it reads."""
    for positions in (instruction.form.written, instruction.form.read):
        yield {instruction.operands[i]: name for i, name in enumerate(instruction.names) if i in positions}


def _line(item: Item) -> Line:
    operation, parent = item.operation, item.parent
    mnemonic, shown = operation.spelling()
    values = tuple(operand.value for operand in operation.operands)
    written, read = (
        [MSP430.registers[n] for n in numbers if n in MSP430.allocatable]
        for numbers in ([item.result], item._replace(passed=frozenset()).reads)
    )
    roles = (RESULT,) * len(written) + (SOURCE,) * len(read)
    form = _form(_with_values(operation, (0,) * len(values)), mnemonic, len(shown), roles)
    results, sources = _names_of(parent) if parent else ({}, {})
    # Within its expansion, the parent's destination may hold either a source or the result.
    names = [*(results.get(r, "") for r in written), *("" if r in results else sources.get(r, "") for r in read)]
    made = Instruction(form, (*values, *written, *read), origin=item.origin, names=("",) * len(values) + tuple(names))
    return Line(made, operation.size)


def _jump(mnemonic: str, label: str, otherwise: list[Line | str] | None = None) -> Line:
    line = _line(Item(Operation(mnemonic, number(label)), Origin()))
    line.otherwise, line.reach = otherwise, range(-1022, 1026)
    return line


class Msp430Layout(Layout):
    opposite = OPPOSITE

    def add_frame(self, procedure: Procedure) -> int:
        """Lays out the frame. A private routine has its own convention, so only an export saves registers."""
        saved = sorted(procedure.clobbers & MSP430.callee_saved) if procedure.exported else []
        above = 2 * len(saved) + 2  # with the return address
        frame = pack_frame(procedure, MSP430, above, 2 * LARGEST_FRAME)
        self._untouched = frozenset(MSP430.allocatable) - procedure.clobbers  # which its callers count on

        def step(name: str, operations: list[Operation]) -> list[Item]:
            return [Item(operation, Origin(step=name)) for operation in operations]

        down, up = ([Operation(op, number(frame.size), register(SP))] * bool(frame.size) for op in ("sub", "add"))
        wiping = [Operation("mov", number(0), memory(SP, offset, is_source=False)) for offset in frame.secret_offsets]
        self._entry = step("save registers", [*(Operation("push", register(n)) for n in saved), *down])
        self._exit = step("wipe the stack", wiping)
        residue = secret_residue(procedure, MSP430)
        self._exit += step(CLEARING, [Operation("mov", number(0), register(r.number or 0)) for r in residue])
        self._exit += step("restore registers", [*up, *(Operation("mov", POPPED, register(n)) for n in saved[::-1])])
        return frame.size + above

    def _items(self, instruction: Instruction) -> list[Item]:
        origin, passed = instruction.origin, frozenset(r.number or 0 for r in instruction.reads)
        if instruction.callee:
            return [Item(Operation("call", number(instruction.callee.name)), origin, passed)]
        if instruction.kind == "return":
            return [*self._exit, Item(Operation("mov", POPPED, register(PC)), Origin(), passed)]
        return [Item(operation, origin, parent=instruction) for operation in operations_of(instruction)]

    def encode(self, block: BasicBlock) -> list[Line]:
        items = [item for instruction in block.instructions for item in self._items(instruction)]
        at_end = frozenset(r.number or 0 for r in self.liveness.at_end[block]) | self._untouched
        return list(map(_line, improved(items, at_end)))

    def branch(self, block: BasicBlock, lines: list[Line], condition: str, label: str) -> Line:
        past = self.new_label()
        return _jump(f"j{condition}", label, [_jump(f"j{OPPOSITE[condition]}", past), self._far(label), past])

    def _far(self, label: str) -> Line:
        return _line(Item(Operation("mov", number(label), register(PC)), Origin()))

    def jump(self, label: str) -> Line:
        return _jump("jmp", label, [self._far(label)])

    def finished(self) -> list[Line | str]:
        return relax([*map(_line, self._entry), *self.lines()])
