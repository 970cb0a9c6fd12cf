"""Runs a recorded spec from one cut point to a later one."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import Any

from kernloom.ir.nodes import Table, Type
from kernloom.proof.deadline import Deadline
from kernloom.proof.induction.arithmetic import Formula
from kernloom.proof.induction.decisions import Offset
from kernloom.proof.induction.forms import ZERO, Form
from kernloom.proof.induction.recording import Action, Jump, Move, Operand, Program, Slot, Test
from kernloom.proof.induction.regions import Overlaps, Region, split_address
from kernloom.proof.induction.states import State
from kernloom.proof.induction.symbolic_path import SymbolicPath
from kernloom.spec.words import Word, usize
from kernloom.symbolic.memory import Cell, OutOfBounds, Unsupported
from kernloom.symbolic.spec_engine import SpecEngine
from kernloom.symbolic.terms import Term, Value

SPACING = 1 << 40  # between the addresses of the spec's buffers
_FIRST_SCRATCH = 1 << 10  # the number of the first scratch buffer, after those of all arguments
_MOST_INSTRUCTIONS = 1 << 22
_SHORT_LOOP = 64  # iterations


def scratch_name(number: int) -> str:
    return f"scratch buffer {number}"


@dataclass
class SpecFunction:
    """An export's program, and what its runs have shown about where to cut it."""

    program: Program
    pointers: Mapping[int, tuple[str, Form]]  # the region and the offset that each pointer argument gives
    overlaps: Overlaps
    has_lengths: bool
    unrolls: bool = False  # short loops, which hand-written code is unlikely to have in the same form
    joins: set[int] = field(default_factory=set)  # where the arms of a symbolic branch meet
    loops: set[int] = field(default_factory=set)  # the tests of the loops whose number of iterations is symbolic

    def __post_init__(self) -> None:
        tests = [(at, step) for at, step in enumerate(self.program.code) if isinstance(step, Test)]
        self._while_loops = [(at, at + test.end) for at, test in tests if test.head is not None and not test.is_counted]

    def note_symbolic(self, at: int, test: Test) -> None:
        around = [start for start, end in self._while_loops if start <= at < end]
        self.loops.update(around, [] if test.head is None else [at])
        self.joins.add(at + test.end)


class SpecRun(SpecEngine):
    def __init__(self, function: SpecFunction, start: State, path: SymbolicPath, arrays: Mapping[str, Region]) -> None:
        super().__init__(path)
        self._function, self.path, self._depth = function, path, start.depth
        self.pc, self.loop, self.slots = start.pc, start.loop, start.slots.copy()
        self.memory = {name: region.copy() for name, region in (start.spec_memory | dict(arrays)).items()}
        self.instructions, self._cuts, self._names_on_entry = 0, 0, set(self.memory)
        self.made: dict[Term, None] = {}  # the terms that it holds or has computed, oldest first
        self.where = "", 0  # the line of the latest test

    @property
    def has_returned(self) -> bool:
        return self.pc == len(self._function.program.code)

    @property
    def is_at_a_test(self) -> bool:
        return isinstance(self._function.program.code[self.pc], Test)

    def assuming(self, fact: Formula) -> SpecRun:
        """Returns a copy that can go on from the test at which this run has forked."""
        other = copy(self)
        other.path = other._path = self.path.extended((fact,))
        other.slots, other.made = self.slots.copy(), self.made.copy()
        other.memory = {name: region.copy() for name, region in self.memory.items()}
        return other

    def value(self, operand: Operand) -> Any:
        return operand if isinstance(operand, int) else self.slots[operand]

    def operation(self, op: str, operands: tuple[Word, ...], type: Type, attr: Any = None) -> Any:
        values = [word.value for word in operands]
        if (prepared := self.path.operands(op, operands[0].type.ir.bits, values)) is not values:
            operands = tuple(Word(word.type, value) for word, value in zip(operands, prepared, strict=True))
        return super().operation(op, operands, type, attr)

    def lookup(self, table: Table, index: Word) -> Any:
        if isinstance(value := index.value, Term) and not value.is_secret:
            index = Word(usize, self.path.number(value))
        return super().lookup(table, index)

    def numbered_scratch(self, number: int, size: int) -> int:
        name, depth = scratch_name(number), self._depth
        allocation = self.instructions

        def undefined(offset: Offset) -> Cell:
            return self.path.symbols.data((name, depth, allocation, offset), 8), 0

        self.memory[name] = Region(name, Form(size), True, undefined)
        return (_FIRST_SCRATCH + number) * SPACING

    def _place(self, address: Value) -> tuple[str, Form]:
        form = self.path.residue(address, 64)
        number = (form.constant + SPACING // 2) // SPACING
        name, start = self._function.pointers.get(number) or (scratch_name(number - _FIRST_SCRATCH), ZERO)
        return name, form - number * SPACING + start

    def _region(self, address: Value) -> tuple[Region, Form]:
        name, offset = self._place(address)
        if name not in self.memory:
            raise OutOfBounds("uses a pointer that is null, or whose buffer is not known")
        return self.memory[name], offset

    def _read(self, address: Value, size: int) -> Value:
        control, data = split_address(self.path, address, 64)
        region, offset = self._region(control)
        if data != 0:
            return region.look_up(self.path, offset, data, size)
        value = region.load(self.path, offset, size)
        self._function.overlaps.note_load(self.path, self.memory, region.name, offset, size)
        return value

    def _write(self, address: Value, size: int, value: Value) -> None:
        if isinstance(address, Term) and address.is_secret:
            raise Unsupported("the address of a store depends on data")
        region, offset = self._region(address)
        region.store(self.path, offset, size, value)

    def _ends_soon(self, flag: Value) -> bool:
        """Whether the test of a counted loop compares a known index with a small number."""
        comparison = self._terms.unnegated(flag)[0] if isinstance(flag, Term) else flag
        if isinstance(comparison, int):
            return True
        numbers = (self.path.number_of(arg) for arg in comparison.args)
        return all(self.path.implies(self.path.arithmetic.is_between(number, 0, _SHORT_LOOP)) for number in numbers)

    def _tested(self, test: Test) -> bool:
        """Runs a test, and returns whether it is a cut point at the head of a loop."""
        at, flag, was_known, self.where = self.pc, self.value(test.flag), self.loop is not None, test.where
        is_unrolled = self._function.unrolls and test.is_counted and not was_known and self._ends_soon(flag)
        if isinstance(flag, Term) and not is_unrolled:
            self._function.note_symbolic(at, test)
        holds, self.loop = was_known or self.path.holds(flag), None
        if isinstance(flag, Term):  # Even an implied outcome is recorded, for a weaker invariant would not imply it.
            self.path.assume(self._terms.op("xor", 1, flag, int(not holds)))
        self.pc += 1 if holds else test.otherwise
        return holds and not (was_known or is_unrolled) and at in self._function.loops

    def _is_the_last_cut(self, cuts: int) -> bool:
        self._cuts += 1
        return self._cuts == cuts

    def run_on(self, cuts: int, deadline: Deadline) -> None:
        """Runs until it has come to so many cut points since its start, or to the end. Raises Fork."""
        if self.has_returned or self._cuts == cuts:
            return
        code, slots = self._function.program.code, self.slots
        while self.pc < len(code):
            self.instructions += 1
            match step := code[self.pc]:
                case Action(results, operands, types, perform):
                    words = [Word(type, self.value(x)) for type, x in zip(types, operands, strict=True)]
                    slots.update(zip(results, perform(self, *words), strict=True))
                    self.pc += 1
                case Move(results, operands):  # A slot that is missing is dead.
                    slots.update(zip(results, [slots.get(x, x) for x in operands], strict=True))  # type: ignore[arg-type]
                    self.pc += 1
                case Jump(distance):
                    deadline.check()
                    if self.instructions > _MOST_INSTRUCTIONS:
                        raise Unsupported("a loop of the spec does not end")
                    self.pc += distance
                case Test(head=head):
                    if self._tested(step) and self._is_the_last_cut(cuts):
                        assert head is not None
                        self.loop = range(self.pc - 1 + head, self.pc - 1 + step.end)
                        self.pc = self.loop.start
                        break
            if self.pc in self._function.joins and self._may_cut_here() and self._is_the_last_cut(cuts):
                break
        self.slots, self.memory = self._what_is_live()

    def _may_cut_here(self) -> bool:
        """Code whose short loops differ from the spec's will not have its scratch buffers either."""
        if self._function.unrolls and not self._function.has_lengths:  # Its paths can then be proved one by one.
            return False
        return not self._function.unrolls or self._what_is_live()[1].keys() <= self._names_on_entry

    def _what_is_live(self) -> tuple[dict[Slot, Any], dict[str, Region]]:
        program = self._function.program
        live = program.live_in_a_loop(self.pc) if self.loop else program.live[self.pc]
        slots = {slot: self.path.resolved(self.slots[slot]) for slot in sorted(live, key=lambda slot: slot.number)}
        pointers = (value for slot, value in slots.items() if slot.type.is_pointer)
        kept = {self._place(split_address(self.path, pointer, 64)[0])[0] for pointer in pointers}
        kept |= {name for name, _ in self._function.pointers.values()}
        return slots, {name: region for name, region in self.memory.items() if name in kept}
