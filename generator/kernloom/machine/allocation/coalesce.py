"""Gives the two ends of a copy one virtual register, wherever their live ranges do not overlap."""

from __future__ import annotations

from kernloom.base.graphs import DisjointSets
from kernloom.machine.code import Procedure, Register, pairs_of
from kernloom.machine.liveness import Liveness


def _may_merge(a: Register, b: Register) -> bool:
    if a.rematerialise or b.rematerialise or a.is_pinned or b.is_pinned or (a.argument_slot and b.argument_slot):
        return False
    return not (a.argument_slot or b.argument_slot) or a.is_secret == b.is_secret  # an argument's slot is never wiped


def coalesce(procedure: Procedure) -> None:
    """Merges the ends of copies, starting in the blocks that run most often, and removes those copies."""
    conflicts = Liveness(procedure).interference(copies_may_share=True)
    merged = DisjointSets[Register]()
    for block in sorted(procedure.blocks, key=lambda block: -block.weight):
        for pair in (pair for instruction in block.instructions for pair in pairs_of(instruction)):
            kept, dropped = map(merged.find, pair)
            if kept is not dropped and dropped not in conflicts[kept] and _may_merge(kept, dropped):
                merged.join(dropped, kept)
                kept.name, kept.argument_slot = kept.name or dropped.name, kept.argument_slot or dropped.argument_slot
                kept.is_secret |= dropped.is_secret
                for other in conflicts.pop(dropped, ()):
                    conflicts[other].add(kept)
                    conflicts[kept].add(other)
    procedure.params = list(map(merged.find, procedure.params))
    procedure.rewrite(lambda i: i if merged.keys().isdisjoint(i.reads + i.writes) else i.renamed(merged.find))
    for block in procedure.blocks:
        block.instructions = [i for i in block.instructions if i.kind != "moves" or i.reads != i.writes]
