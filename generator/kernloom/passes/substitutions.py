"""Finds substitution layers: XORs of look-ups, each indexed by its own field of a word."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from operator import or_
from typing import NamedTuple

from kernloom.ir.nodes import U32, Function, Node, Table, operands_of, reachable, uses_in, walk
from kernloom.ir.ops import MEANINGS
from kernloom.ir.simplify import amount_of, constant_of


class Box(NamedTuple):
    """One look-up of a layer, indexed by the bits of `source` from `start` up. `values` include later linear steps."""

    source: Node
    start: int
    values: tuple[int, ...]
    table: Table  # the spec's original table

    @property
    def width(self) -> int:
        return len(self.values).bit_length() - 1

    @property
    def field(self) -> tuple[Node, int, int]:
        return self.source, self.start, self.width

    @property
    def name(self) -> str:
        """The table's name, without the trailing number that tells it from the others of its layer."""
        return self.table.name.strip("_").rstrip("0123456789_") or "table"

    def rotated(self, distance: int) -> tuple[int, ...]:
        return tuple(MEANINGS["ror"](32, value, distance) for value in self.values)

    def rotated_bits(self, distance: int) -> int:
        """Returns the OR of all values, rotated right."""
        return MEANINGS["ror"](32, reduce(or_, self.values), distance)

    @property
    def narrowest(self) -> int:
        """The rotation to the right that makes the values smallest."""
        return min(range(32), key=partial(MEANINGS["ror"], 32, self.rotated_bits(0)))


class Layer(NamedTuple):
    boxes: tuple[Box, ...]
    others: tuple[Node, ...] = ()  # plain words that are XORed in as well
    is_folded: bool = False  # its values include a diffusion step, and not just a shift

    @property
    def fields(self) -> set[tuple[Node, int, int]]:
        return {box.field for box in self.boxes}

    def mapped(self, linear: Callable[[int], int]) -> Layer:
        return self._replace(boxes=tuple(box._replace(values=tuple(map(linear, box.values))) for box in self.boxes))


def _looked_up(lookup: Node) -> Layer | None:
    index, table = lookup.args[0], lookup.attr
    source = index.args[0] if index.op == "convert" else index
    mask = len(table.values) - 1
    if source.type != U32 or table.bits > 32 or len(table.values).bit_count() != 1 or source.possible_bits != mask:
        return None
    source = source.args[0] if constant_of(source, "and") == mask else source
    source, start = (source.args[0], amount) if (amount := amount_of(source, "shr")) else (source, 0)
    if (amount := amount_of(source, "ror")) and max(start, (start + amount) % 32) + mask.bit_length() <= 32:
        source, start = source.args[0], (start + amount) % 32
    return Layer((Box(source, start, table.values, table),))


def _is_linear(node: Node) -> bool:
    """Whether a node is linear over GF(2) in its first operand. A product is, if none of its terms overlap."""
    if (factor := constant_of(node, "mul")) is not None:
        bits = node.args[0].possible_bits
        return (bits * factor).bit_count() == bits.bit_count() * factor.bit_count()
    return constant_of(node, "and") is not None


def _summed(first: Layer, second: Layer) -> Layer:
    """Returns the XOR of two layers that look up the same fields."""
    theirs = {box.field: box.values for box in second.boxes}
    sums = (
        box._replace(values=tuple(a ^ b for a, b in zip(box.values, theirs[box.field], strict=True)))
        for box in first.boxes
    )
    return Layer(tuple(sums), first.others + second.others, is_folded=True)


class _Finder:
    def __init__(self, program: list[Function], folds: bool) -> None:
        self._folds = folds
        self.known: dict[Node, Layer] = {}
        self._uses = uses_in(program)

    def _extensible(self, node: Node) -> Layer | None:
        """Returns the node's layer if it can be merged into a larger one without duplicating work."""
        layer = self.known.get(node)
        return layer if layer and (self._uses[node] == 1 or (len(layer.boxes) == 1 and not layer.others)) else None

    def _unary(self, node: Node) -> Layer | None:
        layer, constant = (self.known.get if self._folds else self._extensible)(node.args[0]), node.args[1].constant
        if not layer or layer.others or constant is None:
            return None
        if node.op in ("shl", "shr", "ror") or (self._folds and _is_linear(node)):
            return layer.mapped(lambda value: MEANINGS[node.op](32, value, constant))
        return None

    def _binary(self, node: Node) -> Layer | None:
        first, second = map(self.known.get, node.args)
        if first and second and first.fields & second.fields:
            are_alike = first.fields == second.fields and len(first.fields) == len(first.boxes) == len(second.boxes)
            return _summed(first, second) if self._folds and are_alike else None
        first, second = map(self._extensible, node.args)
        if first and second:
            return Layer(first.boxes + second.boxes, first.others + second.others, first.is_folded or second.is_folded)
        layer = first or second
        return layer and layer._replace(others=(*layer.others, node.args[layer is first]))

    def layer(self, node: Node) -> Layer | None:
        if node.op == "lookup":
            return _looked_up(node)
        if node.type != U32 or len(node.args) > 2:
            return None
        if node.op == "convert":
            return self.known.get(node.args[0])
        if node.op == "xor" or (
            node.op in ("or", "add") and not node.args[0].possible_bits & node.args[1].possible_bits
        ):
            return self._binary(node)
        return self._unary(node) if len(node.args) == 2 else None


def find_layers(program: list[Function], fewest_boxes: int = 2, folds: bool = False) -> dict[Node, Layer]:
    """Finds the values that are whole layers, not parts of larger ones. With `folds`, layers absorb diffusion too."""
    finder, needed = _Finder(program, folds), list[Node]()
    for function in reachable(program):
        needed += function.body.yields
        for statement in walk(function.body):
            if isinstance(statement, Node) and (layer := finder.layer(statement)):
                finder.known[statement] = layer
                needed += layer.others
            else:
                needed += operands_of(statement)
    whole = {node: finder.known[node] for node in needed if node in finder.known}
    return {node: layer for node, layer in whole.items() if layer.is_folded or len(layer.boxes) >= fewest_boxes}


def collapse_layers(layers: dict[Node, Layer]) -> None:
    """Mutates each layer's root into a single "layer" node, so that no part of its old form can be reused."""
    for node, layer in layers.items():
        node.op, node.args, node.attr = "layer", (*(box.source for box in layer.boxes), *layer.others), layer


def boxes_of(layer: Node, args: list[Node]) -> tuple[list[Box], list[Node]]:
    """Returns the boxes and the plain words of a collapsed layer, with `args` as their sources."""
    boxes = [box._replace(source=source) for box, source in zip(layer.attr.boxes, args, strict=False)]
    return boxes, args[len(boxes) :]
