"""Rebuilds each substitution layer in the form that the `tables` knob asks for."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain

from kernloom.ir.builder import Values
from kernloom.ir.nodes import SIZE, U32, Function, Node, Table
from kernloom.ir.ops import mask
from kernloom.ir.rewrite import Rewriter
from kernloom.passes.options import Options
from kernloom.passes.prune import prune
from kernloom.passes.substitutions import Box, Layer, boxes_of, collapse_layers, find_layers
from kernloom.passes.tableless import without_tables

_WIDEST_INDEX = 8


def _only_copies(box: Box) -> bool:
    """Whether each value consists of one byte, possibly repeated, and zeros."""
    return all(len(set(value.to_bytes(4, "little")) - {0}) <= 1 for value in box.values)


def _in_order(boxes: Sequence[Box]) -> list[Box]:
    """Sorts boxes by their source word, and within a word from the lowest field up."""
    sources = [box.source for box in boxes]
    return sorted(boxes, key=lambda box: (sources.index(box.source), box.start, box.values))


def _fused(boxes: Sequence[Box]) -> list[Box]:
    """Merges the boxes of adjacent fields into larger tables."""
    fused = [boxes[0]]
    for box in boxes[1:]:
        last = fused[-1]
        is_adjacent = box.source is last.source and box.start == last.start + last.width
        if is_adjacent and last.width + box.width <= _WIDEST_INDEX:
            fused[-1] = last._replace(values=tuple(high ^ low for high in box.values for low in last.values))
        else:
            fused.append(box)
    return fused


class _Fusion(Rewriter):
    def __init__(self, style: str, layers: Iterable[Layer], has_shifter: bool, shifts_slowly: bool) -> None:
        super().__init__()
        self._shifts_slowly = shifts_slowly
        self._style, self._distances = style, range(32 if has_shifter else 1)
        self._folded = {box.table for layer in layers if layer.is_folded for box in layer.boxes}
        self._tables: dict[tuple[int, ...], Table] = {}

    def _table(self, box: Box, is_compact: bool) -> tuple[Table, int]:
        """Returns a box's table, and how far its values are rotated right. Rotating them back is often free."""
        narrowest = box.narrowest if is_compact else 0
        for distance in [narrowest] if is_compact else self._distances:
            if table := self._tables.get(box.rotated(distance)):
                return table, distance
        values = box.rotated(narrowest)
        name = box.table.name if values == box.table.values else f"{box.table.name.rstrip('0123456789_')}_{box.start}"
        return self._tables.setdefault(values, Table(name.lstrip("_"), 32, values)), narrowest

    def _looked_up(self, box: Box, is_folded: bool, pending: int = 0) -> Node:
        # Where a last round lacks the diffusion, a byte table saves a second set of word tables.
        table, distance = self._table(box, self._style != "4k" or (not is_folded and box.table in self._folded))
        index = self.b.convert(self.b.op("and", self.b.op("shr", box.source, box.start), mask(box.width)), SIZE)
        return self.b.op("ror", self.b.op("lookup", index, type=U32, attr=table), (pending - distance) % 32)

    def _by_bytes(self, boxes: Sequence[Box]) -> Node:
        """Sums look-ups with only whole-byte rotations, which are cheap, and rotates by the common remainder once."""
        pending = self._table(boxes[0], is_compact=True)[1] % 8
        terms = (self._looked_up(box, False, pending) for box in boxes)
        return self.b.op("ror", self.b.fold("xor", terms), -pending % 32)

    def node(self, old: Node) -> Values:
        if old.op != "layer":
            return super().node(old)
        (boxes, others), layer = boxes_of(old, self.get_all(old.args)), old.attr
        boxes = _in_order(boxes) if self._style == "128" else _fused(_in_order(boxes))
        if self._shifts_slowly and self._style != "4k":
            return [self.b.fold("xor", [*others, self._by_bytes(boxes)])]
        return [self.b.fold("xor", chain(others, (self._looked_up(box, layer.is_folded) for box in boxes)))]


def fuse_tables(
    program: list[Function], options: Options, has_shifter: bool = True, shifts_slowly: bool = False
) -> list[Function]:
    if options.tables == "none":
        return without_tables(program)
    layers = find_layers(program, folds=options.tables == "4k")
    if shifts_slowly and options.tables == "4k" and all(_only_copies(box) for x in layers.values() for box in x.boxes):
        layers = find_layers(program)  # on such a machine, copying a byte is faster than a second load
    collapse_layers(layers)
    return prune(_Fusion(options.tables, layers.values(), has_shifter, shifts_slowly).run(prune(program)))
