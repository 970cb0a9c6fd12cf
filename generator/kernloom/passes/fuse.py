"""Rebuilds each substitution layer in the form that the `tables` knob asks for."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache, reduce
from itertools import pairwise
from operator import or_

from kernloom.ir.builder import Builder, Values
from kernloom.ir.nodes import SIZE, U32, Function, Node, Table
from kernloom.ir.ops import MEANINGS, mask
from kernloom.ir.rewrite import Rewriter
from kernloom.passes.options import Options
from kernloom.passes.prune import prune
from kernloom.passes.substitutions import Box, find_layers

_WIDEST_INDEX = 8


def _ror(value: int, distance: int) -> int:
    return MEANINGS["ror"](32, value, distance)


def _fused(boxes: Sequence[Box]) -> list[Box]:
    """Neighbouring fields share one larger table."""
    fused = [boxes[0]]
    for box in boxes[1:]:
        last = fused[-1]
        if box.start == last.start + last.width and last.width + box.width <= _WIDEST_INDEX:
            fused[-1] = Box(last.start, tuple(high ^ low for high in box.values for low in last.values))
        else:
            fused.append(box)
    return fused


def _looked_up(b: Builder, name: str, source: Node, box: Box, is_narrow: bool) -> Node:
    """A narrow table keeps its values rotated down to bit 0, since rotating them back is often free."""
    used = reduce(or_, box.values)
    distance = min(range(32), key=lambda n: _ror(used, n)) if is_narrow else 0
    table = Table(f"{name}_{box.start}", 32, tuple(_ror(value, distance) for value in box.values))
    index = b.convert(b.op("and", b.op("shr", source, box.start), mask(box.width)), SIZE)
    return b.op("ror", b.op("lookup", index, type=U32, attr=table), -distance % 32)


@cache
def _normal_form(values: tuple[int, ...]) -> list[int]:
    """The algebraic normal form of all output bits at once: a word of coefficients for each monomial."""
    from sympy.logic.boolalg import anf_coeffs  # which takes half a second to import

    columns = {bit: anf_coeffs([v >> bit & 1 for v in values]) for bit in range(32) if reduce(or_, values) >> bit & 1}
    return [sum(int(column[monomial]) << bit for bit, column in columns.items()) for monomial in range(len(values))]


def _polynomial(b: Builder, coefficients: Sequence[int], variables: Sequence[Node]) -> Node:
    """By Horner's rule, one variable at a time."""
    if not variables:
        return b.const(U32, coefficients[0])
    half, (*rest, last) = len(coefficients) // 2, variables
    with_last = b.op("and", _polynomial(b, coefficients[half:], rest), last)
    return b.op("xor", with_last, _polynomial(b, coefficients[:half], rest))


def _computed(b: Builder, source: Node, boxes: Sequence[Box]) -> list[Node]:
    """With no table. Boxes that put their result in place of their field are all computed in one word."""
    width = boxes[0].width
    fields = [mask(width) << box.start for box in boxes]
    are_apart = all(a.start + width <= b.start and b.width == width for a, b in pairwise(boxes))
    for distance in range(32) if are_apart and fields[-1] >> 32 == 0 else ():
        rotated = [tuple(_ror(value, distance) for value in box.values) for box in boxes]
        if all(reduce(or_, values) & ~field == 0 for values, field in zip(rotated, fields, strict=True)):
            lowest = sum(1 << box.start for box in boxes)
            bits = [b.op("and", b.op("shr", source, i), lowest) for i in range(width)]
            coefficients = [sum(column) for column in zip(*map(_normal_form, rotated), strict=True)]
            variables = [b.op("mul", bit, mask(width)) for bit in bits]
            return [b.op("ror", _polynomial(b, coefficients, variables), -distance % 32)]
    terms = []
    for box in boxes:
        variables = [b.op("sar", b.op("shl", source, 31 - box.start - i), 31) for i in range(box.width)]
        terms.append(_polynomial(b, _normal_form(box.values), variables))
    return terms


class _Fusion(Rewriter):
    def __init__(self, style: str) -> None:
        super().__init__()
        self._style = style

    def node(self, old: Node) -> Values:
        if old.op != "layer":
            return super().node(old)
        b, (source, *terms), (name, boxes) = self.b, self.get_all(old.args), old.attr
        total = reduce(lambda x, y: b.op("xor", x, y), terms, b.const(U32, 0))
        if self._style == "none":
            return [reduce(lambda x, y: b.op("xor", x, y), _computed(b, source, boxes), total)]
        for box in boxes if self._style == "128" else _fused(boxes):
            total = b.op("xor", total, _looked_up(b, name, source, box, is_narrow=self._style != "4k"))
        return [total]


def fuse_tables(program: list[Function], options: Options) -> list[Function]:
    """Each layer first shrinks to one node, so that nothing of its old form is left to be reused."""
    for node, layer in find_layers(program, 1 if options.tables == "none" else 2).items():
        name = layer.name.rstrip("0123456789_") or "table"
        node.op, node.args, node.attr = "layer", (layer.source, *layer.others), (name, sorted(layer.boxes))
    return prune(_Fusion(options.tables).run(prune(program)))
