"""Moves stack slots into parking registers, which only moves reach. A move is quicker than a load or a store."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from kernloom.machine.code import CONSTANTS, Instruction, Procedure, Register, Slot, call, return_
from kernloom.machine.liveness import Liveness, remove_dead_code
from kernloom.machine.target import InstructionSet
from kernloom.machine.validation import validated

_CYCLES_TO_SAVE = 4  # what it costs to save and restore one more register
Numbers = dict[Register, int]
Places = dict[Slot | None, Register]


def _through(instruction: Instruction, place: Register | None, isa: InstructionSet) -> Instruction:
    """Turns a spill or a reload into a move to or from `place`, if there is one."""
    if not place:
        return instruction
    value = instruction.operands[0]
    made = isa.move(value, place) if instruction.kind == "load" else isa.move(place, value)
    return replace(made, names=2 * instruction.names[:1], origin=instruction.origin)


def _park_arguments(procedure: Procedure, isa: InstructionSet) -> None:
    """Passes the first stack arguments of private routines in parking registers, of which one stays free."""
    registers = [isa.registers[number] for number in isa.parking[:-1]]
    private = [slot for slot in procedure.slots if slot.kind == "outgoing" or not procedure.exported]
    places: Places = {slot: registers[slot.offset // 4] for slot in private if slot.offset < 4 * len(registers)}
    for slot in private:
        slot.offset -= 4 * len(registers)
    procedure.slots = [slot for slot in procedure.slots if slot not in places]
    procedure.parked_results = [register for slot, register in places.items() if slot and slot.holds_result]

    def parked(instruction: Instruction) -> Instruction:
        if callee := instruction.callee:
            results = [*instruction.writes[: len(callee.results)], *callee.parked_results]
            return call(callee, results, [*instruction.reads, *callee.parked_params], instruction.origin)
        if instruction.kind == "return":
            return return_([*instruction.reads, *procedure.parked_results], instruction.origin)
        return _through(instruction, places.get(instruction.region), isa)

    procedure.rewrite(parked)
    arriving = Liveness(procedure).at_start[procedure.blocks[0]]
    procedure.parked_params = [register for register in registers if register in arriving]


class _Spills:
    """The conflicts and savings of the spill slots, from a shadow procedure in which each slot is a register."""

    def __init__(self, procedure: Procedure, isa: InstructionSet) -> None:
        self.shadows: dict[Slot, Register] = defaultdict(Register)
        self.savings: dict[Register, float] = defaultdict(float)
        self._partners: dict[Register, list[Register]] = defaultdict(list)
        shadow, moving = procedure.copy(), isa.move(*isa.registers[:2]).form
        for block in shadow.blocks:
            came_from: dict[Register, Register] = {}
            for position, instruction in enumerate(block.instructions):
                if (slot := instruction.region) and slot.kind == "spill" and slot is not CONSTANTS:
                    self.savings[self.shadows[slot]] += block.weight
                    instruction = block.instructions[position] = _through(instruction, self.shadows[slot], isa)
                came_from = {r: source for r, source in came_from.items() if r not in instruction.writes}
                if instruction.form is moving:
                    destination, source = instruction.operands
                    came_from[destination] = origin = came_from.get(source, source)
                    self._partners[destination].append(origin)
                    self._partners[origin].append(destination)
        liveness = Liveness(shadow)
        self._conflicts = liveness.interference()
        for _, callee, survivors in liveness.calls():
            for value in survivors:
                self._conflicts[value].update(isa.registers[n] for n in callee.clobbers | isa.lost_in_a_call)

    def coloured(self, order: Sequence[Register], numbers: Sequence[int]) -> Numbers:
        """Gives each slot in turn a free register, if possible one that it is copied to or from."""
        chosen: Numbers = {}
        for value in order:
            taken = {chosen.get(other, other.number) for other in self._conflicts[value]}
            wanted = [chosen.get(partner, partner.number) for partner in self._partners[value]]
            if free := [n for n in (*wanted, *numbers) if n is not None and n in numbers and n not in taken]:
                chosen[value] = free[0]
        return chosen

    def best(self, numbers: Sequence[int], costs: Mapping[int, int]) -> Numbers:
        """Returns the better of two colourings.

        Colouring in order of appearance fits all slots if any order does. If they do not all fit, colouring in order
        of savings leaves the least used ones on the stack.
        """

        def paying(chosen: Numbers) -> Numbers:
            """Keeps only the registers whose slots save more than the register costs."""
            gains = {n: sum(self.savings[value] for value in chosen if chosen[value] == n) for n in numbers}
            return {value: n for value, n in chosen.items() if gains[n] > costs[n]}

        values = list(self.shadows.values())
        by_savings = sorted(values, key=lambda value: -self.savings[value] / (1 + len(self._conflicts[value])))
        trials = [paying(self.coloured(order, numbers)) for order in (values, by_savings)]
        return max(trials, key=lambda chosen: sum(self.savings[value] for value in chosen))


def _propagate_copies(procedure: Procedure, isa: InstructionSet) -> None:
    """Propagates copies within each block, and drops a move whose destination holds the value already."""
    moving = isa.move(*isa.registers[:2]).form
    for block in procedure.blocks:
        first_held: dict[Register, Register] = {}
        kept = []
        for instruction in block.instructions:
            if is_move := instruction.form is moving:
                destination, source = instruction.operands
                source = first_held.get(source, source)
                if first_held.get(destination, destination) is source:
                    continue
                instruction = instruction.with_operands((destination, source))
            if instruction.callee:
                first_held.clear()
            first_held = {r: s for r, s in first_held.items() if {r, s}.isdisjoint(instruction.writes)}
            if is_move:
                first_held[destination] = source
            kept.append(instruction)
        block.instructions = kept
    remove_dead_code(procedure)


def park_spills(procedure: Procedure, isa: InstructionSet, costs: Mapping[int, int]) -> bool:
    """Parks spill slots in the registers of `costs`, which has the cycles of using each. Tells whether any moved."""
    spills = _Spills(procedure, isa)
    chosen = spills.best(sorted(costs, key=costs.__getitem__), costs)
    places: Places = {slot: isa.registers[chosen[value]] for slot, value in spills.shadows.items() if value in chosen}
    with validated("parking", procedure, replace(isa, parking=(*isa.parking, *costs))):
        procedure.rewrite(lambda instruction: _through(instruction, places.get(instruction.region), isa))
    procedure.clobbers.update(chosen.values())
    return bool(chosen)


def park(procedure: Procedure, isa: InstructionSet) -> None:
    """Moves stack arguments and spill slots into parking registers. Run it on callees first."""
    _park_arguments(procedure, isa)
    clobbers = procedure.clobbers
    clobbers.update(*(callee.clobbers for callee in procedure.callees()))
    clobbers.update(r.number or 0 for i in procedure.instructions() for r in i.writes if r.number in isa.parking)
    is_free = {n: n in clobbers or n not in isa.callee_saved for n in isa.parking}
    is_free[isa.link] = isa.link in clobbers or (procedure.exported and bool(clobbers & isa.callee_saved))
    park_spills(procedure, isa, {n: 0 if is_free[n] else _CYCLES_TO_SAVE for n in is_free})
    with validated("copy propagation", procedure, isa):
        _propagate_copies(procedure, isa)
