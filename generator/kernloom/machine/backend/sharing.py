"""Finds the specs of a folder that have a routine in common, and makes one program of them."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

from kernloom.ir.nodes import Function, Node, Table, calls_in, reachable, walk
from kernloom.ir.text import show
from kernloom.machine.backend.variant import Variant
from kernloom.spec.tracer import trace


def _identity(routine: Function) -> Hashable:
    """Returns a key that is equal for routines that compile alike. Their text only hashes a table, so it adds those."""
    functions = reachable([routine])
    nodes = [statement for f in functions for statement in walk(f.body) if isinstance(statement, Node)]
    traits = [(f.may_inline, f.stand_in, *(param.type for param in f.params)) for f in functions]
    return show([routine]), *traits, *(node.attr for node in nodes if isinstance(node.attr, Table))


def groups_of(variants: Sequence[Variant]) -> list[list[Variant]]:
    """Groups the variants that have a routine in common and the same options, and so can be one program."""
    groups: list[tuple[list[Variant], set[Hashable]]] = []
    for variant in variants:
        functions = reachable(trace(variant.spec)) if len(variants) > 1 else []
        routines = {_identity(function) for function in functions if not function.exported}
        alike = (group for group in groups if group[0][0].options == variant.options and group[1] & routines)
        if not (group := next(alike, None)):
            groups.append(group := ([], set()))
        group[0].append(variant)
        group[1].update(routines)
    return [members for members, _ in groups]


def trace_together(group: Sequence[Variant]) -> list[Function]:
    """Traces a group's exports, and leads every call of a shared routine to the first spec's copy."""
    exports = []
    for variant in group:
        for export in trace(variant.spec):
            export.owner = variant.prefix
            exports.append(export)
    firsts: dict[Hashable, Function] = {}
    routines = [function for function in reachable(exports) if not function.exported and len(group) > 1]
    copies = {routine: firsts.setdefault(_identity(routine), routine) for routine in routines}
    for call in (call for function in reachable(exports) for call in calls_in(function)):
        call.callee = copies.get(call.callee, call.callee)
    return exports
