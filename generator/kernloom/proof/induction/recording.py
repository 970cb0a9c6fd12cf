"""Records an export as a flat program, which a proof can stop and resume at any loop.

Nothing is simplified, and neither the compiler's tracer nor any of its passes takes part. Routines are inlined.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from kernloom.base.errors import user_line
from kernloom.ir.nodes import FLAG, POINTER, Access, Compound, Table, Type
from kernloom.spec.engine import Engine, Scope
from kernloom.spec.invocation import invoke
from kernloom.spec.model import Export
from kernloom.spec.words import Condition, Var, Word, WordType, usize

_LARGEST_THRESHOLD = 4096


@dataclass(eq=False)
class Slot:
    """A variable of the program."""

    type: Type
    number: int = field(default_factory=count().__next__)  # orders slots in the same way on every run
    is_revealed: bool = False
    is_loaded: bool = False
    loaded_from: int | None = None  # the address, if it is a whole word from a fixed one
    thresholds: Sequence[int] = ()  # the small constants in the comparison or the difference that gives it


Operand = int | Slot


class Action(NamedTuple):
    """A call of one method of an engine. `perform` takes the engine and the operands, and returns the results."""

    results: Sequence[Slot]
    operands: Sequence[Operand]
    types: Sequence[WordType]
    perform: Callable[..., Sequence[Any]]


class Move(NamedTuple):
    results: Sequence[Slot]
    operands: Sequence[Operand]


class Jump(NamedTuple):
    distance: int


class Test(NamedTuple):
    """Jumps forward by `otherwise` unless the flag is set. Distances count from this instruction."""

    flag: Operand
    otherwise: int
    end: int  # the first instruction after the branch or the loop
    head: int | None  # the first instruction of the loop, if this is the test of one
    is_counted: bool
    where: tuple[str, int]


Instruction = Action | Move | Jump | Test


@dataclass
class Program:
    code: list[Instruction]
    result: Operand | None
    revealed: set[int]  # the fixed addresses from which it loads a word to reveal it
    live: dict[int, set[Slot]] = field(default_factory=dict)  # at each instruction that a jump goes to, or past

    def thresholds_in(self, part: range | None) -> set[int]:
        """Returns the constants that may bound a counter, from a part of the program or from all of it."""
        steps = self.code[part.start : part.stop] if part else self.code
        return {n for step in steps if isinstance(step, Action) for slot in step.results for n in slot.thresholds}

    def counter_of(self, loop: range) -> tuple[Operand, Operand] | None:
        """Returns the index of a counted loop and its end."""
        comparison, test = self.code[loop.start : loop.start + 2]
        if isinstance(comparison, Action) and isinstance(test, Test) and test.is_counted:
            return comparison.operands[0], comparison.operands[1]
        return None

    def live_in_a_loop(self, head: int) -> set[Slot]:
        """Returns the slots that are live at the head of a loop whose test will pass."""
        at, test = next((at, self.code[at]) for at in count(head) if isinstance(self.code[at], Test))
        assert isinstance(test, Test)
        live = self.live[at + 1] | _slots([test.flag])
        for step in reversed(self.code[head:at]):
            assert isinstance(step, Action)
            live = live.difference(step.results) | _slots(step.operands)
        return live

    def branches_on(self, secrets: Iterable[Slot]) -> bool:
        """Whether these slots, or any memory, can decide a test without passing through `reveal`."""
        tainted, size = set(secrets), -1
        while size != (size := len(tainted)):
            for step in self.code:
                if isinstance(step, Move):
                    tainted.update(
                        to for to, source in zip(step.results, step.operands, strict=True) if source in tainted
                    )
                elif isinstance(step, Action):
                    is_fed = not tainted.isdisjoint(step.operands)
                    tainted.update(slot for slot in step.results if slot.is_loaded or (is_fed and not slot.is_revealed))
        return any(step.flag in tainted for step in self.code if isinstance(step, Test))

    def find_live_slots(self) -> None:
        labels = {at + step.distance for at, step in enumerate(self.code) if isinstance(step, Jump)}
        labels |= {at + n for at, step in enumerate(self.code) if isinstance(step, Test) for n in (1, step.otherwise)}
        sizes = None
        while sizes != (sizes := {at: len(slots) for at, slots in self.live.items()}):
            live = _slots([self.result])
            self.live[len(self.code)] = live.copy()
            for at in reversed(range(len(self.code))):
                match self.code[at]:
                    case Jump(distance):
                        live = set(self.live.get(at + distance, ()))
                    case Test(flag, otherwise):
                        live |= self.live[at + otherwise] | _slots([flag])
                    case Action(results, operands):
                        live.difference_update(results)
                        live |= _slots(operands)
                    case Move(results, operands):
                        needed = [operand for slot, operand in zip(results, operands, strict=True) if slot in live]
                        live.difference_update(results)
                        live |= _slots(needed)
                if at in labels:
                    self.live[at] = live.copy()


def _slots(operands: Iterable[Operand | None]) -> set[Slot]:
    return {operand for operand in operands if isinstance(operand, Slot)}


def _operand(word: Word) -> Operand:
    return word.value  # type: ignore[return-value]


class _Recorder(Engine):
    def __init__(self) -> None:
        super().__init__()
        self.code: list[Instruction] = []
        self.revealed: set[int] = set()
        self._scratches = 0

    def _record(self, types: Sequence[Type], words: Sequence[Word], perform: Callable[..., Sequence[Any]]) -> list[Any]:
        results = [Slot(type) for type in types]
        self.code.append(Action(results, [_operand(word) for word in words], [word.type for word in words], perform))
        return results

    def operation(self, op: str, operands: tuple[Word, ...], type: Type, attr: Any = None) -> Any:
        values = list(map(_operand, operands))
        if op == "reveal" and isinstance(values[0], Slot) and values[0].loaded_from is not None:
            self.revealed.add(values[0].loaded_from)
        (slot,) = self._record([type], operands, lambda engine, *words: [engine.operation(op, words, type, attr)])
        slot.is_revealed = op == "reveal"
        if op == "sub" or type == FLAG:
            slot.thresholds = [x for x in values if isinstance(x, int) and x <= _LARGEST_THRESHOLD]
        return slot

    def compound(self, whole: Compound, operands: Sequence[Word], type: Type, results: int) -> list[Any]:
        return self._record([type] * results, operands, lambda e, *words: e.compound(whole, words, type, results))

    def lookup(self, table: Table, index: Word) -> Any:
        if isinstance(index.value, int):
            return super().lookup(table, index)
        return self._record([table.type], [index], lambda engine, word: [engine.lookup(table, word)])[0]

    def load(self, type: Type, address: Word, access: Access) -> Any:
        (slot,) = self._record([type], [address], lambda engine, word: [engine.load(type, word, access)])
        slot.is_loaded = True
        if isinstance(address.value, int) and access.size == 4:
            slot.loaded_from = address.value
        return slot

    def store(self, address: Word, word: Word, access: Access) -> None:
        self._record([], [address, word], lambda engine, *words: engine.store(*words, access) or [])

    def scratch(self, size: int) -> Any:
        number = self._scratches = self._scratches + 1
        return self._record([POINTER], [], lambda engine: [engine.numbered_scratch(number, size)])[0]

    def _open(self) -> tuple[Scope, list[Instruction]]:
        outer, self.scope, self.code = (self.scope, self.code), Scope(), []
        return outer

    def _close(self, outer: tuple[Scope, list[Instruction]]) -> tuple[list[Instruction], dict[Var, Operand]]:
        """Ends a block and undoes its changes to outer variables. Returns its code and their final values."""
        code, final = self.code, {variable: _operand(variable) for variable in self.scope.values_on_entry}
        for variable, value in self.scope.values_on_entry.items():
            variable._value = value
        self.scope, self.code = outer
        return code, final

    @staticmethod
    def _assign(slots: Mapping[Var, Slot]) -> None:
        for variable, slot in slots.items():
            variable.set(Word(variable.type, slot))  # type: ignore[arg-type]

    def branch(self, condition: Condition) -> Iterator[bool]:
        if isinstance(flag := _operand(condition.flag), int):
            yield bool(flag)
            return
        where, arms = user_line(), []
        for holds in (True, False):
            outer = self._open()
            yield holds
            arms.append(self._close(outer))
        slots = {variable: Slot(variable.type.ir) for variable in arms[0][1] | arms[1][1]}
        yes, no = ([*code, Move([*slots.values()], [final.get(v, _operand(v)) for v in slots])] for code, final in arms)
        test = Test(flag, len(yes) + 2, len(yes) + len(no) + 2, None, False, where)
        self.code += [test, *yes, Jump(len(no) + 1), *no]
        self._assign(slots)

    def _loop(self, condition: Callable[[], Condition], index: Var | None) -> Iterator[None]:
        """Records the body again until all the variables that it changes are known."""
        where, slots = user_line(), {} if index is None else {index: Slot(usize.ir)}
        while True:
            outer = self._open()
            self._assign(slots)
            flag, split = _operand(condition().flag), len(self.code)
            yield None
            if index is not None:
                index.set(index + 1)
            code, final = self._close(outer)
            if len(final) == len(slots):
                break
            slots = {variable: Slot(variable.type.ir) for variable in final}
        end, carried = len(code) - split + 3, list(slots.values())
        self.code.append(Move(carried, [_operand(variable) for variable in slots]))
        self.code += [*code[:split], Test(flag, end, end, -split, index is not None, where), *code[split:]]
        self.code += [Move(carried, [final[variable] for variable in slots]), Jump(-len(code) - 2)]
        self._assign(slots)

    def loop_while(self, condition: Callable[[], Condition]) -> Iterator[None]:
        return self._loop(condition, None)

    def count(self, start: Word, stop: Word, unroll: int, interleave: int) -> Iterator[Word]:
        index, end = Var(start), Word(usize, stop.value)
        return (Word(usize, index.value) for _ in self._loop(lambda: index < end, index))


def record(export: Export, arguments: Sequence[Operand]) -> Program:
    recorder = _Recorder()
    returned = invoke(recorder, export, arguments)  # type: ignore[arg-type]
    program = Program(recorder.code, None if returned is None else _operand(returned), recorder.revealed)
    program.find_live_slots()
    return program
