"""Which registers hold a value that is still needed, and what follows from that."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kernloom.machine.code import FLAGS, BasicBlock, Instruction, Procedure, Register, pairs_of

Live = frozenset[Register]
LOOP_EXIT = 1 << 20  # a use beyond the end of a loop is further off than any use inside it


def live_before(instruction: Instruction, after: Live) -> Live:
    return after.difference(instruction.writes).union(instruction.reads)


def live_after_each(instructions: Sequence[Instruction], at_end: Live) -> list[Live]:
    lives = [at_end]
    for instruction in reversed(instructions[1:]):
        lives.append(live_before(instruction, lives[-1]))
    return lives[::-1][: len(instructions)]


class Liveness:
    """For the two ends of each block: every live register, with the distance to its next use."""

    def __init__(self, procedure: Procedure) -> None:
        self._procedure = procedure
        self.at_start: dict[BasicBlock, dict[Register, int]] = {block: {} for block in procedure.blocks}
        self.at_end: dict[BasicBlock, dict[Register, int]] = {}
        summaries = {block: self._summary(block) for block in procedure.blocks}
        has_changed = True
        while has_changed:
            has_changed = False
            for block in reversed(procedure.blocks):
                end = self.at_end[block] = self._merge_successors(block)
                first_uses, written = summaries[block]
                length = len(block.instructions)
                start = {r: distance + length for r, distance in end.items() if r not in written} | first_uses
                has_changed |= start != self.at_start[block]
                self.at_start[block] = start

    @staticmethod
    def _summary(block: BasicBlock) -> tuple[dict[Register, int], set[Register]]:
        first_uses: dict[Register, int] = {}
        written: set[Register] = set()
        for position, instruction in enumerate(block.instructions):
            for register in instruction.reads:
                if register not in written:
                    first_uses.setdefault(register, position)
            written.update(instruction.writes)
        return first_uses, written

    def _merge_successors(self, block: BasicBlock) -> dict[Register, int]:
        merged = {FLAGS: 0} if block.condition else {}
        for successor in block.successors:
            penalty = LOOP_EXIT if successor.loop_depth < block.loop_depth else 1
            for register, distance in self.at_start[successor].items():
                merged[register] = min(merged.get(register, distance + penalty), distance + penalty)
        return merged

    def after_each(self, block: BasicBlock) -> list[Live]:
        return live_after_each(block.instructions, frozenset(self.at_end[block]))

    def walk(self) -> Iterator[tuple[Instruction, Live]]:
        for block in self._procedure.blocks:
            yield from zip(block.instructions, self.after_each(block), strict=True)


def interference(procedure: Procedure, copies_may_share: bool = False) -> dict[Register, set[Register]]:
    """Which registers are needed at the same time. The order within each set means nothing."""
    liveness, edges = Liveness(procedure), defaultdict[Register, set[Register]](set)

    def connect(register: Register, others: Live) -> None:
        for other in others - {register, FLAGS} if register is not FLAGS else ():
            edges[register].add(other)
            edges[other].add(register)

    on_entry = frozenset(liveness.at_start[procedure.blocks[0]]).union(procedure.params)
    for register in on_entry:
        connect(register, on_entry)
    for instruction, live in liveness.walk():
        sources = dict(pairs_of(instruction)) if copies_may_share else {}
        for register in instruction.writes:
            connect(
                register,
                live.union(instruction.writes, instruction.reads * instruction.writes_early)
                - {sources.get(register, register)},
            )
    return edges


def remove_dead_code(procedure: Procedure) -> None:
    has_changed = True
    while has_changed:
        has_changed, liveness = False, Liveness(procedure)
        for block in procedure.blocks:
            live, kept = frozenset(liveness.at_end[block]), []
            for instruction in reversed(block.instructions):
                if instruction.kind in ("alu", "load", "moves") and live.isdisjoint(instruction.writes):
                    has_changed = True
                else:
                    live = live_before(instruction, live)
                    kept.append(instruction)
            block.instructions = kept[::-1]
