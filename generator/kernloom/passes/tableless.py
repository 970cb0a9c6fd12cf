"""Replaces every look-up at a secret index, for `tables=none`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import pairwise

from kernloom.ir.builder import Values
from kernloom.ir.nodes import U32, Count, Function, Node, Part, Statement, walk
from kernloom.ir.ops import mask
from kernloom.ir.rewrite import Rewriter
from kernloom.ir.secrecy import secret_values
from kernloom.passes.computed import FieldSubstitution, byte_substitution, field_substitution
from kernloom.passes.prune import prune
from kernloom.passes.scans import scan
from kernloom.passes.secret_offsets import scan_secret_offsets
from kernloom.passes.slicing.inversion import is_inversion
from kernloom.passes.substitutions import Box, boxes_of, collapse_layers, find_layers

_WIDEST_POLYNOMIAL = 5
_MOST_UNROLLED = 4  # a body that computes its S-boxes is so long that more would gain little and cost much flash


def _rotation_in_place(boxes: Sequence[Box]) -> int | None:
    """Finds the rotation to the right that puts each box's result in the place of its own field."""
    width = boxes[0].width
    are_apart = all(a.start + width <= b.start and a.width == b.width for a, b in pairwise(boxes))
    if len(boxes) < 2 or not 0 < width <= _WIDEST_POLYNOMIAL or not are_apart or boxes[-1].start + width > 32:
        return None
    fitting = (d for d in range(32) if all(not box.rotated_bits(d) & ~(mask(width) << box.start) for box in boxes))
    return next(fitting, None)


def _is_inversion(box: Box) -> bool:
    return box.width == 8 and box.start <= 24 and is_inversion(box.rotated(box.narrowest))


class _Tableless(Rewriter):
    def __init__(self, secrets: set[Node]) -> None:
        super().__init__()
        self._secrets = secrets

    def _moved(self, pieces: Iterable[tuple[Node, int, int]], is_masked: bool = True) -> Node:
        """XORs pieces, each a word, a mask and a rotation to the right. Pieces that rotate alike are merged."""
        masks = defaultdict[tuple[Node, int], int](int)
        for word, bits, distance in pieces:
            masks[word, distance % 32] |= bits
        is_masked = is_masked or len(masks) > 1
        b = self.b
        terms = (b.op("ror", b.op("and", word, bits) if is_masked else word, by) for (word, by), bits in masks.items())
        return b.fold("xor", terms)

    def _substituted(self, whole: FieldSubstitution, boxes: dict[int, Box]) -> Node:
        """Gathers the boxes' fields into one word, each at the bit position that is its key, and substitutes them."""
        pieces = ((box.source, mask(box.width) << box.start, box.start - at) for at, box in boxes.items())
        return self.b.op("part", self._moved(pieces, is_masked=False), type=U32, attr=Part(whole, 0))

    def _in_place(self, boxes: Sequence[Box], distance: int) -> Node:
        whole = field_substitution(boxes[0].name, tuple((box.start, box.rotated(distance)) for box in boxes))
        return self.b.op("ror", self._substituted(whole, {box.start: box for box in boxes}), -distance % 32)

    def _inverted(self, boxes: Sequence[Box]) -> Node:
        """Computes up to four boxes as the bytes of one word. An unused byte repeats the first box."""
        tables = [box.rotated(box.narrowest) for box in (*boxes, *[boxes[0]] * (4 - len(boxes)))]
        placed = tuple((8 * i, tuple(value << 8 * i for value in table)) for i, table in enumerate(tables))
        places = {8 * i: box for i, box in enumerate(boxes)}
        word = self._substituted(byte_substitution(boxes[0].name, placed), places)
        return self._moved((word, 0xFF << at, at - box.narrowest) for at, box in places.items())

    def _scanned(self, box: Box) -> Node:
        index = self.b.op("and", self.b.op("shr", box.source, box.start), mask(box.width))
        entry = scan(self, box.name, box.rotated(box.narrowest), index, U32)
        return self.b.op("ror", entry, -box.narrowest % 32)

    def _terms(self, boxes: Sequence[Box]) -> list[Node]:
        boxes = sorted(boxes, key=lambda box: box.start)
        if (distance := _rotation_in_place(boxes)) is not None:
            return [self._in_place(boxes, distance)]
        inversions = [box for box in boxes if _is_inversion(box)]
        words = [self._inverted(inversions[first : first + 4]) for first in range(0, len(inversions), 4)]
        return words + [self._scanned(box) for box in boxes if box not in inversions]

    def _is_replaced(self, old: Statement) -> bool:
        return isinstance(old, Node) and (old.op == "layer" or (old.op == "lookup" and old.args[0] in self._secrets))

    def count(self, old: Count) -> Values:
        is_long = any(map(self._is_replaced, walk(old.body)))
        return super().count(replace(old, unroll=min(old.unroll, _MOST_UNROLLED)) if is_long else old)

    def node(self, old: Node) -> Values:
        if not self._is_replaced(old):
            return super().node(old)
        if old.op == "layer":
            boxes, others = boxes_of(old, self.get_all(old.args))
            return [self.b.fold("xor", [*others, *self._terms(boxes)])]
        b, table, index = self.b, old.attr, self.one(old.args[0])
        if len(table.values) == 256 and table.bits <= 32 and not table.is_of_rows:
            return [b.convert(self._terms([Box(b.convert(index, U32), 0, table.values, table)])[0], old.type)]
        return [scan(self, table.name, table.values, index, old.type)]


def without_tables(program: list[Function]) -> list[Function]:
    secrets = secret_values(program)
    layers = find_layers(program, fewest_boxes=1)
    collapse_layers({node: layer for node, layer in layers.items() if any(b.source in secrets for b in layer.boxes)})
    return scan_secret_offsets(prune(_Tableless(secrets).run(prune(program))))
