"""Finds which registers hold a value that is still needed, and from that interference and dead code."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kernloom.machine.code import FLAGS, BasicBlock, Instruction, Procedure, Register, pairs_of

Live = frozenset[Register]
LOOP_EXIT = 1 << 20  # a use beyond the end of a loop is further off than any use inside it


def live_before(instruction: Instruction, after: Live) -> Live:
    return after.difference(instruction.writes).union(instruction.reads)


def live_after_each(instructions: Sequence[Instruction], at_end: Live) -> list[Live]:
    """Returns what is live after each instruction of straight-line code."""
    lives = [at_end]
    for instruction in reversed(instructions[1:]):
        lives.append(live_before(instruction, lives[-1]))
    return lives[::-1][: len(instructions)]


class Liveness:
    """The live registers at the two ends of each block, each with the distance to its next use."""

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
        """Returns where a block first reads each register that it has not written yet, and all that it writes."""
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
                if register not in merged or distance + penalty < merged[register]:
                    merged[register] = distance + penalty
        return merged

    def after_each(self, block: BasicBlock) -> list[Live]:
        return live_after_each(block.instructions, frozenset(self.at_end[block]))

    def walk(self) -> Iterator[tuple[Instruction, Live]]:
        """Yields every instruction with what is live after it."""
        for block in self._procedure.blocks:
            yield from zip(block.instructions, self.after_each(block), strict=True)

    def calls(self) -> Iterator[tuple[Instruction, Procedure, Live]]:
        """Yields every call, with its callee and the registers that must survive it."""
        return ((i, i.callee, live.difference(i.writes)) for i, live in self.walk() if i.callee)

    def interference(self, copies_may_share: bool = False) -> dict[Register, set[Register]]:
        """Returns for each register the others that are needed at the same time. A set's order means nothing."""
        on_entry = {*self.at_start[self._procedure.blocks[0]], *self._procedure.params}
        edges = defaultdict(set, {register: set(on_entry) for register in on_entry})
        for instruction, live in self.walk():
            busy = live.union(instruction.writes, instruction.reads if instruction.writes_early else ())
            sources = dict(pairs_of(instruction)) if copies_may_share else {}
            for register in instruction.writes:
                edges[register] |= busy - {sources[register]} if register in sources else busy
        edges.pop(FLAGS, None)
        for register, others in list(edges.items()):
            others -= {register, FLAGS}
            for other in others:
                edges[other].add(register)
        return edges


def remove_dead_code(procedure: Procedure) -> None:
    """Removes the instructions whose only effect is to write registers that nothing reads."""
    has_changed = True
    while has_changed:
        has_changed, liveness = False, Liveness(procedure)
        for block in procedure.blocks:
            live, kept = set(liveness.at_end[block]), []
            for instruction in reversed(block.instructions):
                if instruction.kind not in ("alu", "load", "moves") or not live.isdisjoint(instruction.writes):
                    live.difference_update(instruction.writes)
                    live.update(instruction.reads)
                    kept.append(instruction)
            has_changed |= len(kept) < len(block.instructions)
            block.instructions = kept[::-1]
