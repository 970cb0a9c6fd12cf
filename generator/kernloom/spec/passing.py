"""Flattens a routine's arguments and results into words, and rebuilds them."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from kernloom.base.errors import SourceError
from kernloom.ir.nodes import Node
from kernloom.spec.memory import READONLY, WRITABLE, Pointer
from kernloom.spec.words import Condition, State, Var, Word, WordType


@dataclass(frozen=True)
class Shape:
    """The part of a value that is known at generation time. A routine is compiled once for each shape."""

    kind: type
    detail: Any = None
    parts: tuple[Shape, ...] = ()

    def types(self) -> list[WordType]:
        return [self.detail] if self.kind in (Word, Var) else [t for p in self.parts for t in p.types()]

    def retyped(self, types: Iterator[WordType]) -> Shape:
        if self.kind in (Word, Var):
            return Shape(self.kind, next(types))
        return Shape(self.kind, self.detail, tuple(part.retyped(types) for part in self.parts))

    def writable(self) -> Shape:
        """Returns the same shape with no pointer read-only."""
        return self.retyped(WRITABLE if type is READONLY else type for type in self.types())

    def build(self, nodes: Iterator[Any], name: str = "") -> Any:
        if self.kind in (Word, Var):
            node = next(nodes)
            if isinstance(node, Node):
                name = node.name = node.name or (name if name.isascii() else "")
            return Word(self.detail, node) if self.kind is Word else Var(Word(self.detail, node), name)
        if self.kind is Pointer:
            address = self.parts[0].build(nodes, name)
            return Pointer(address, self.detail, address.name)
        if self.kind is State:
            return State(self.detail, [part.build(nodes) for part in self.parts])
        if self.kind in (tuple, list):
            return self.kind(part.build(nodes, name and f"{name}{i}") for i, part in enumerate(self.parts))
        return self.detail


def common_shape(shapes: Sequence[Shape]) -> Shape:
    """Merges shapes that differ only in write access. A pointer is read-only if it is so in any of them."""
    columns = zip(*(shape.types() for shape in shapes), strict=True)
    return shapes[0].retyped(READONLY if READONLY in types else types[0] for types in columns)


def flatten(value: Any) -> tuple[Shape, list[Word]]:
    words: list[Word] = []

    def visit(item: Any) -> Shape:
        if isinstance(item, Word):
            words.append(item)
            return Shape(type(item), item.type)
        if isinstance(item, Pointer):
            return Shape(Pointer, item.element, (visit(item.address),))
        if isinstance(item, State):
            return Shape(State, item.name, tuple(map(visit, item.cells)))
        if type(item) in (tuple, list):
            return Shape(type(item), None, tuple(map(visit, item)))
        if isinstance(item, Condition) or not isinstance(item, Hashable):
            raise SourceError(f"a routine cannot take or return a {type(item).__name__}")
        return Shape(type(item), item)

    return visit(value), words
