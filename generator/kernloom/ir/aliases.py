"""Alias analysis: finds the buffers that each pointer may point into. They overlap only as an export declares."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Hashable, Iterable, Mapping

from kernloom.base.graphs import closure
from kernloom.ir.nodes import Block, Call, Function, Node, Statement, operands_of, walk, walk_program
from kernloom.ir.secrecy import data_flow


def accesses_in(statement: Statement, op: str) -> list[Node]:
    """Returns the loads, or the stores, that a statement makes or calls for."""
    own = list(walk(Block([statement])))
    called = walk_program([part.callee for part in own if isinstance(part, Call)])
    return [part for part in (*own, *called) if isinstance(part, Node) and part.op == op]


def _operands(exports: list[Function], *ops: str) -> list[Node]:
    return [operand for statement in walk_program(exports) for operand in operands_of(statement) if operand.op in ops]


def _pointer_flow(exports: list[Function]) -> Mapping[Node, Iterable[Node]]:
    return data_flow(exports, lambda node: node.type.is_pointer)


def pointers_into_fixed_memory(exports: list[Function]) -> Container[Node]:
    """Finds the pointers that may lead into memory whose size does not depend on the call, such as a context."""
    fixed = [export.params[at] for export in exports for at, size in export.extents.items() if size.length is None]
    return closure([*fixed, *_operands(exports, "scratch")], _pointer_flow(exports))


class Aliases:
    def __init__(self, exports: list[Function]) -> None:
        roots: dict[Node, Hashable] = {
            param: (export, export.may_equal.get(position, position))
            for export in exports
            for position, param in enumerate(export.params)
            if param.type.is_pointer
        }
        roots |= {operand: operand.attr for operand in _operands(exports, "scratch", "table")}
        users = _pointer_flow(exports)
        self._buffers: dict[Node, set[Hashable]] = defaultdict(set)
        for root, buffer in roots.items():
            for pointer in closure([root], users):
                self._buffers[pointer].add(buffer)

    def may_overlap(self, access: Node, other: Node) -> bool:
        """Tells whether two loads or stores may touch the same buffer."""
        first, second = self._buffers[access.args[0]], self._buffers[other.args[0]]
        return not (first and second and first.isdisjoint(second))
