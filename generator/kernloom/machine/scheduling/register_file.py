"""A model of the register file, which tells the schedulers what an order of instructions costs in spills."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Sequence

from kernloom.machine.code import Instruction, Register

STORE, RELOAD = 2, 3  # their costs, in half cycles


class RegisterFile:
    """Adds up the cost of spills as instructions run. It evicts the value whose next reader is furthest off."""

    def __init__(self, code: Sequence[Instruction], at_end: Collection[Register], size: int) -> None:
        self._size, self._at_end, self._end, self.cost = size, at_end, len(code), 0
        self._reads = [[r for r in dict.fromkeys(i.reads) if not r.is_pinned] for i in code]
        self._writes = [[r for r in i.writes if not r.is_pinned] for i in code]
        self._readers: dict[Register, deque[int]] = defaultdict(deque)
        arriving, written = dict[Register, bool](), set[Register]()
        for position, (reads, writes) in enumerate(zip(self._reads, self._writes, strict=True)):
            for value in reads:
                self._readers[value].append(position)
                if value not in written and not value.rematerialise:
                    arriving[value] = True
            written.update(writes)
        self._held = dict(list(arriving.items())[:size])  # each with whether evicting it takes a store

    def _is_dead(self, value: Register) -> bool:
        return not self._readers[value] and value not in self._at_end

    def growth(self, position: int) -> float:
        """Returns how many values an instruction adds to the live ones, if each reader frees its share of a value."""
        reads = (value for value in self._reads[position] if not value.rematerialise)
        return round(
            len(self._writes[position]) - sum(1 / (len(self._readers[v]) + (v in self._at_end)) for v in reads), 2
        )

    def operands_of(self, positions: Iterable[int]) -> tuple[int, float]:
        """Counts the values that some instructions must reload, and the shares of registers that they free."""
        missing, made, freed = set[Register](), set[Register](), 0.0
        for position in positions:
            for value in self._reads[position]:
                if value in self._held:
                    freed += 1 / (len(self._readers[value]) + (value in self._at_end))
                elif value not in made and not value.rematerialise:
                    missing.add(value)
            made.update(self._writes[position])
        return len(missing), round(freed, 2)

    def _admit(self, value: Register, needs_a_store: bool, keeping: Sequence[Register]) -> None:
        if value not in self._held and len(self._held) >= self._size:
            others = (other for other in self._held if other not in keeping)
            victim = max(others, key=lambda other: next(iter(self._readers[other]), self._end))
            self.cost += STORE * self._held.pop(victim)
        self._held[value] = needs_a_store

    def run(self, position: int) -> None:
        reads, writes = self._reads[position], self._writes[position]
        for value in reads:
            if value not in self._held:
                self.cost += RELOAD
                self._admit(value, False, reads)
            self._readers[value].remove(position)
        for value in filter(self._is_dead, reads):
            del self._held[value]
        for value in writes:
            if not self._is_dead(value):
                self._admit(value, True, writes)


def spill_cost(code: Sequence[Instruction], at_end: Collection[Register], registers: int) -> int:
    file = RegisterFile(code, at_end, registers)
    for position in range(len(code)):
        file.run(position)
    return file.cost
