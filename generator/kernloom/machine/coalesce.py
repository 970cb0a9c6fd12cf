"""Gives the two ends of a copy one virtual register, wherever their lives do not overlap."""

from __future__ import annotations

from kernloom.machine.code import Procedure, Register, pairs_of
from kernloom.machine.liveness import interference


def _may_merge(a: Register, b: Register) -> bool:
    if a.recipe or b.recipe or a.is_pinned or b.is_pinned or (a.home and b.home):
        return False
    return not (a.home or b.home) or a.is_secret == b.is_secret  # nothing wipes an argument's slot


def coalesce(procedure: Procedure) -> None:
    conflicts = interference(procedure, copies_may_share=True)
    merged: dict[Register, Register] = {}

    def find(register: Register) -> Register:
        while register in merged:
            register = merged[register]
        return register

    for block in sorted(procedure.blocks, key=lambda block: -block.weight):
        for pair in (pair for instruction in block.instructions for pair in pairs_of(instruction)):
            kept, dropped = map(find, pair)
            if kept is not dropped and dropped not in conflicts[kept] and _may_merge(kept, dropped):
                merged[dropped] = kept
                kept.name, kept.home = kept.name or dropped.name, kept.home or dropped.home
                kept.is_secret |= dropped.is_secret
                for other in conflicts.pop(dropped, ()):
                    conflicts[other].add(kept)
                    conflicts[kept].add(other)
    procedure.params = [find(param) for param in procedure.params]
    for block in procedure.blocks:
        renamed = [instruction.renamed(find) for instruction in block.instructions]
        block.instructions = [i for i in renamed if i.kind != "moves" or i.reads != i.writes]
