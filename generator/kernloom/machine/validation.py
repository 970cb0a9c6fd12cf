"""Checks that a pass over machine code has left every instruction with the values that it read before.

The check knows nothing of what a pass decided. It runs each block twice on symbolic values, as it was and as it is.
Moves, spills and reloads only carry a value to another location; any other instruction makes a term of its form and
its inputs. The new block must make no term that the old one does not, apart from constants, and must have the same
effects. A forward data-flow analysis finds which old and new locations are equal at the start of each block.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count

from kernloom.base.errors import CheckError
from kernloom.machine.code import CONSTANTS, FLAGS, BasicBlock, InFrame, Instruction, Procedure, Register, Slot
from kernloom.machine.liveness import Liveness
from kernloom.machine.target import InstructionSet

# A value is a number, and a negative one is a constant. A location is a register's number, a virtual register, a slot
# or a word of the frame.
State = dict[Hashable, int]

_RESULTS = 256  # a term's number leaves room for this many results
_FIRST_TERM = 1 << 32  # smaller numbers are the values with which a block starts
_UNDEFINED, _IN_USE = 0, -1  # the latter marks a buffer


class _Fault(Exception):
    """An instruction, and what is wrong with it."""


def _location(register: Register) -> Hashable:
    return register if register.number is None else register.number


def _written_by(callee: Procedure) -> set[int | None]:
    """Returns the numbers of the registers that a call may change, by the code of its callees."""
    written: set[int | None] = set()
    for each in callee.with_callees():
        written.update(each.clobbers if each.is_settled else (r.number for i in each.instructions() for r in i.writes))
    return written


def _met(known: tuple[State, State], arriving: tuple[State, State]) -> tuple[State, State]:
    """Returns the equalities between old and new locations that hold in both pairs of states, numbered afresh."""
    old, new = (
        {place: (value, other[place]) for place, value in own.items() if place in other}
        for own, other in zip(known, arriving, strict=True)
    )
    in_new = set(new.values())
    numbers = {pair: number for number, pair in enumerate(dict.fromkeys(p for p in old.values() if p in in_new))}
    numbers |= {(a, b): a for a, b in (*old.values(), *in_new) if a == b < 0}
    old_state, new_state = ({x: numbers[p] for x, p in pairs.items() if p in numbers} for pairs in (old, new))
    return old_state, new_state


class _StoreCounts:
    """Counts the stores of a block, so that an access which has passed one that it may alias gets another term."""

    def __init__(self) -> None:
        self.calls = 0
        self._stores = Counter[Hashable]()

    def access(self, instruction: Instruction, inputs: Sequence[int]) -> tuple[int, int]:
        """Returns how many calls and how many stores that may alias it came before. Two offsets of one base do not."""
        stores, region, is_store = self._stores, instruction.region, instruction.kind == "store"
        touched: list[Hashable] = []
        match instruction.operands[1:]:
            case (_, InFrame(slot, offset)):
                touched = [slot, *((slot, offset + byte) for byte in range(instruction.form.width))]
            case (Register() as base, int(offset)):
                value = inputs[instruction.reads.index(base)]
                touched = [value, *((value, offset + byte) for byte in range(instruction.form.width))]
        earlier = stores[region]
        if touched and not region:
            earlier += sum(stores[byte] for byte in touched[1:]) - stores[touched[0]]
        if is_store:
            stores.update([region] if region else [None, *touched])
        return self.calls, earlier


class _Comparison:
    """Compares two versions of a procedure that have the same blocks."""

    def __init__(self, old: Procedure, new: Procedure, isa: InstructionSet, offsets: Mapping[Slot, int]) -> None:
        self._old, self._new, self._isa, self._offsets = old, new, isa, offsets
        a, b = (isa.registers[number] for number in isa.allocatable[:2])
        parked = isa.registers[isa.parking[-1]] if isa.parking else b
        self._moves = {isa.move(*pair).form for pair in ((a, b), (a, parked), (parked, a))}
        self._xor = isa.exchange(a, b)[0].form
        self._spill, self._reload = isa.spill(a, Slot()).form, isa.reload(a, Slot()).form
        self._numbers = count(_FIRST_TERM, _RESULTS)
        self._constants: dict[Hashable, int] = {}
        self._terms: dict[Hashable, int] = {}  # of the current block
        self._clobbers: dict[Procedure, set[int | None]] = {}
        usable = (*isa.allocatable, *isa.parking)
        self._fixed: State = {n: -2 - n for n in range(len(isa.registers)) if n not in usable}
        self._overlaps = {
            slot: [
                other
                for other, at in offsets.items()
                if other is not slot and "buffer" in (slot.kind, other.kind) and -other.size < at - start < slot.size
            ]
            for slot, start in (offsets.items() if any(slot.kind == "buffer" for slot in offsets) else ())
        }

    def _word(self, slot: Slot, is_new: bool) -> Hashable:
        return ("frame", self._offsets[slot]) if is_new and slot in self._offsets else slot

    def _on_entry(self) -> tuple[State, State]:
        """Returns states in which each argument has a value of its own, and all that is undefined has the same one."""
        arriving = Liveness(self._old).at_start[self._old.blocks[0]]
        slots = [*self._old.slots, *(i.region for p in (self._old, self._new) for i in p.instructions() if i.region)]
        slots += [register.argument_slot for register in arriving if register.argument_slot]
        incoming = {slot: next(self._numbers) for slot in slots if slot.kind == "incoming"}
        arguments = [next(self._numbers) for _ in (*self._new.params, *self._new.parked_params)]

        def state_of(procedure: Procedure) -> State:
            state = dict.fromkeys(map(_location, (FLAGS, *self._isa.registers, *arriving)), _UNDEFINED) | self._fixed
            for values in (dict.fromkeys(slots, _UNDEFINED), incoming):
                state |= {self._word(slot, procedure is self._new): value for slot, value in values.items()}
            for each in (self._new, procedure):
                state.update(zip(map(_location, (*each.params, *each.parked_params)), arguments, strict=True))
            return state

        old = state_of(self._old) | {r: incoming[r.argument_slot] for r in arriving if r.argument_slot}
        old = {x: value for x, value in old.items() if not (isinstance(x, Register) and x.rematerialise)}
        return old, state_of(self._new)

    def _missing(self, register: Register) -> int:
        """Returns the value of a register that no state has: its constant, or else one that equals no other."""
        if not register.rematerialise:
            return next(self._numbers)
        if register not in self._constants:
            self._run(register.rematerialise(made := Register()), state := dict(self._fixed), is_new=False)
            self._constants[register] = state[made]
        return self._constants[register]

    def _term(self, key: Hashable, is_constant: bool = False) -> tuple[int, bool]:
        """Returns the number of a term, and whether the term is new."""
        table = self._constants if is_constant else self._terms
        if key in table:
            return table[key], False
        table[key] = -next(self._numbers) if is_constant else next(self._numbers)
        return table[key], not is_constant

    def _xored(self, a: int, b: int, term: int) -> int:
        """Returns the value of `a ^ b`. It knows that an exclusive or undoes itself, which is how an exchange works."""
        for x, y, result in ((a, b, term), (term, a, b), (term, b, a)):
            table = self._constants if max(x, y) < 0 else self._terms
            if (known := table.setdefault((min(x, y), max(x, y)), result)) != result:
                return known
        return term

    def _use_frame(self, instruction: Instruction, state: State) -> None:
        """Holds each buffer's words for it from its first mention on, since pointers hide its later uses."""
        for slot in self._new.slots_used_by(instruction):
            for other in self._overlaps[slot]:
                if other.kind != "buffer":
                    state.pop(self._word(other, True), None)
                elif state.get(other) == _IN_USE:
                    raise _Fault(instruction, "uses the memory of a buffer")
            if slot.kind == "buffer":
                state[slot] = _IN_USE

    def _transfer(self, instruction: Instruction, state: State, is_new: bool) -> tuple[list[Register], list[Hashable]]:
        """Returns the registers that a call or a return reads, and the locations that it writes, by the convention."""
        procedure, callee = self._new if is_new else self._old, instruction.callee
        is_allocated = is_new or procedure.is_settled
        if not callee:
            return [*procedure.results, *procedure.parked_results] if is_allocated else instruction.reads, []
        state.update(dict.fromkeys(self._isa.lost_in_a_call, self._term("veneer")[0]))
        if not is_allocated:
            return instruction.reads, [*map(_location, instruction.writes)]
        results = (*callee.results, *callee.parked_results, FLAGS)
        return [*callee.params, *callee.parked_params], [*map(_location, results)]

    def _run(self, code: Sequence[Instruction], state: State, is_new: bool) -> dict[int, Instruction]:
        """Updates `state` by the code, and returns the terms of its effects."""
        memory, effects = _StoreCounts(), {}
        for instruction in code:
            form, kind, region, reads = instruction.form, instruction.kind, instruction.region, instruction.reads
            writes: list[Hashable] = [r if r.number is None else r.number for r in instruction.writes]
            if is_transfer := kind in ("call", "return"):
                reads, writes = self._transfer(instruction, state, is_new)
            inputs = [state.get(r if r.number is None else r.number) for r in reads]
            values = [self._missing(r) if value is None else value for r, value in zip(reads, inputs, strict=True)]
            if is_new and self._overlaps:
                self._use_frame(instruction, state)
            is_move = form in self._moves and len(reads) == len(writes) == 1 and not instruction.condition
            if is_move or kind == "moves":
                state.update(zip(writes, values, strict=True))
                continue
            if region and region is not CONSTANTS and form in (self._spill, self._reload) and not instruction.condition:
                if form is self._spill:
                    state[self._word(region, is_new)] = values[0]
                else:
                    state[writes[0]] = state.get(self._word(region, is_new), next(self._numbers))
                continue
            context: Hashable = None
            if is_transfer:
                words = [self._word(slot, is_new) for slot in self._new.slots_used_by(instruction)]
                values += [state.get(word, next(self._numbers)) for word in words]
                writes += words
            if is_transfer or kind == "multiple":
                memory.calls += 1
                context = instruction.callee, memory.calls
            elif kind == "test":
                context = kind
            elif form.width and region is not CONSTANTS:
                context = memory.access(instruction, values)
            literals = [x for x in instruction.operands if type(x) is not Register]
            operation = kind if is_transfer else form
            key = (operation, instruction.sets_flags, instruction.condition, context, *literals, *values)
            term, is_unknown = self._term(key, context is None and max(values, default=-1) < 0)
            is_xor = form is self._xor and len(values) == 2 and not literals
            if is_unknown and is_new and not (is_xor and self._new.is_settled and not self._old.is_settled):
                raise _Fault(instruction, "does not read the values that it read before")
            if context and kind != "load":
                effects[term] = instruction
            if callee := instruction.callee:
                if callee not in self._clobbers:
                    self._clobbers[callee] = _written_by(callee)
                state.update(dict.fromkeys(self._clobbers[callee], term + _RESULTS - 1))
            for position, location in enumerate(writes):
                state[location] = term + position
            if is_xor:
                state[writes[0]] = self._xored(values[0], values[1], term)
        return effects

    def _block(self, blocks: tuple[BasicBlock, BasicBlock], start: tuple[State, State]) -> tuple[State, State]:
        old, new, self._terms = dict(start[0]), dict(start[1]), {}
        effects = self._run(blocks[0].instructions, old, is_new=False)
        for term in effects.keys() - self._run(blocks[1].instructions, new, is_new=True).keys():
            raise _Fault(effects[term], "is missing")
        if blocks[0].condition and (FLAGS.number not in old or old[FLAGS.number] != new.get(FLAGS.number)):
            raise _Fault(None, "does not test the flags that it tested before")
        return old, new

    def run(self, name: str) -> None:
        """Raises an error that blames the pass with this `name`, at the first fault."""
        pairs = list(zip(self._old.blocks, self._new.blocks, strict=True))
        positions = {block: position for position, block in enumerate(self._new.blocks)}
        predecessors, starts, pending = self._new.predecessors(), {0: self._on_entry()}, {0}
        while pending:
            pending.remove(position := min(pending))
            try:
                end = self._block(pairs[position], starts[position])
            except _Fault as fault:
                instruction, complaint = fault.args
                raise CheckError(
                    f"Kernloom's {name} went wrong in {self._new.name}, block {position}: "
                    f"{_described(instruction, self._isa) if instruction else 'the branch'} {complaint}"
                ) from None
            for successor in pairs[position][1].successors:
                known = starts.get(positions[successor])
                start = _met(known or end, end) if len(predecessors[successor]) > 1 else end
                if start != known:
                    starts[positions[successor]] = start
                    pending.add(positions[successor])


def _described(instruction: Instruction, isa: InstructionSet) -> str:
    def spelt(x: object) -> str:
        if isinstance(x, Register):
            return (x.name or "?") if x.number is None else isa.registers[x.number].name
        return str(x) if isinstance(x, int | str) else "..."

    operands = [instruction.callee.name] if instruction.callee else map(spelt, instruction.operands)
    where = f" (from {instruction.origin.file}:{instruction.origin.line})" if instruction.origin.file else ""
    return f"`{instruction.form.mnemonic}{instruction.condition} {', '.join(operands)}`{where}"


def validate(name: str, old: Procedure, new: Procedure, isa: InstructionSet, offsets: Mapping[Slot, int] = {}) -> None:
    """Checks what the pass called `name` has made of `old`. `offsets` has the place in the frame of each new slot."""
    _Comparison(old, new, isa, offsets).run(name)


@contextmanager
def validated(name: str, procedure: Procedure, isa: InstructionSet) -> Iterator[None]:
    """Checks the pass that runs inside it, which must keep the procedure's blocks."""
    old = procedure.copy()
    yield
    if any(a.instructions != b.instructions for a, b in zip(old.blocks, procedure.blocks, strict=True)):
        validate(name, old, procedure, isa)
