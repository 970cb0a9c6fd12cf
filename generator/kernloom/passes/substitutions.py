"""Finds substitution layers: XORs of look-ups, each indexed by its own field of one word."""

from __future__ import annotations

from typing import NamedTuple

from kernloom.ir.nodes import U32, Function, Node, operands_of, reachable, walk
from kernloom.ir.ops import MEANINGS
from kernloom.ir.simplify import amount_of, constant_of


class Box(NamedTuple):
    """What the bits from `start` up contribute. Shifts and rotations of the look-up are part of the values."""

    start: int
    values: tuple[int, ...]

    @property
    def width(self) -> int:
        return len(self.values).bit_length() - 1


class Layer(NamedTuple):
    name: str
    source: Node
    boxes: tuple[Box, ...]
    others: tuple[Node, ...] = ()  # plain words that are XORed in as well


def _box(lookup: Node) -> Layer | None:
    index, table = lookup.args[0], lookup.attr
    field = index.args[0] if index.op == "convert" else index
    mask = len(table.values) - 1
    if field.type != U32 or table.bits > 32 or len(table.values).bit_count() != 1 or field.possible_bits != mask:
        return None
    field = field.args[0] if constant_of(field, "and") == mask else field
    start = amount_of(field, "shr")
    return Layer(table.name, field.args[0] if start else field, (Box(start or 0, table.values),))


def _layer(node: Node, known: dict[Node, Layer]) -> Layer | None:
    if node.op == "lookup":
        return _box(node)
    first, second = known.get(node.args[0]), known.get(node.args[-1])
    if node.type != U32 or not (layer := first or second):
        return None
    if node.op == "convert":
        return layer
    if first and (distance := amount_of(node, "shl", "shr", "ror")) and not first.others:
        moved = [tuple(MEANINGS[node.op](32, value, distance) for value in box.values) for box in first.boxes]
        return first._replace(boxes=tuple(Box(box.start, v) for box, v in zip(first.boxes, moved, strict=True)))
    if node.op == "xor" or (node.op in ("or", "add") and not node.args[0].possible_bits & node.args[1].possible_bits):
        if first and second and first.source is second.source:
            return Layer(first.name, first.source, first.boxes + second.boxes, first.others + second.others)
        layer = max((found for found in (second, first) if found), key=lambda found: len(found.boxes))
        return layer._replace(others=(*layer.others, node.args[layer is first]))
    return None


def find_layers(program: list[Function], fewest_boxes: int = 2) -> dict[Node, Layer]:
    """Each value that is a whole layer, and not just part of a larger one."""
    known: dict[Node, Layer] = {}
    needed: list[Node] = []
    for function in reachable(program):
        needed += function.body.yields
        for statement in walk(function.body):
            if isinstance(statement, Node) and (layer := _layer(statement, known)):
                known[statement] = layer
                needed += layer.others
            else:
                needed += operands_of(statement)
    return {node: known[node] for node in needed if node in known and len(known[node].boxes) >= fewest_boxes}
