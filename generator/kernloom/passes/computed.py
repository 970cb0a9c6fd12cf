"""Expands the S-boxes that `tables=none` computes.

Each stays a single operation until after inlining and unrolling, which reveal the words that can share one circuit.
"""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial, reduce
from operator import xor
from zlib import crc32

from kernloom.ir.builder import Values
from kernloom.ir.nodes import U32, Block, Function, Node, Statement, walk_program
from kernloom.ir.rewrite import Rewriter
from kernloom.passes.byte_boxes import BATCH, HALF_BATCH, substitute_bytes
from kernloom.passes.options import WordMachine
from kernloom.passes.scans import substitute_in_place


@dataclass(frozen=True, eq=False)
class FieldSubstitution:
    """Substitutes fields of a word. Each box is a field's lowest bit, and its values shifted into that field."""

    name: str
    boxes: tuple[tuple[int, tuple[int, ...]], ...]

    def __call__(self, *operands: int) -> list[int]:
        return [reduce(xor, (values[operands[0] >> start & len(values) - 1] for start, values in self.boxes))]

    def __str__(self) -> str:
        return f"fields through {self.name}[crc {crc32(repr(self.boxes).encode()):08x}]"


class ByteSubstitution(FieldSubstitution):
    """Substitutes all four bytes, with S-boxes that are a field inversion between two affine maps."""


# Interned, so that equal substitutions compare by identity.
field_substitution, byte_substitution = cache(FieldSubstitution), cache(ByteSubstitution)


def _substitution_of(statement: Statement) -> FieldSubstitution | None:
    whole = statement.attr.whole if isinstance(statement, Node) and statement.op == "part" else None
    return whole if isinstance(whole, FieldSubstitution) else None


def _batched(block: Block) -> list[Statement | list[Node]]:
    """Reorders a block so that independent byte substitutions are adjacent, and groups each such batch in a list."""
    order, batch = list[Statement | list[Node]](), list[Node]()
    waiting: dict[Node, None] = {}  # the other nodes since the batch began, in order
    dependent = set[Node]()

    def finish() -> None:
        order.extend([list(batch), *waiting] if batch else [])
        for each in (batch, waiting, dependent):
            each.clear()

    def bring_forward(node: Node) -> None:
        needed = set(node.args)
        for earlier in reversed(waiting):
            needed.update(earlier.args if earlier in needed else ())
        for earlier in [earlier for earlier in waiting if earlier in needed]:
            order.append(earlier)
            del waiting[earlier]

    for statement in block.statements:
        if not isinstance(statement, Node) or statement.op == "store":
            finish()
            order.append(statement)
        elif isinstance(_substitution_of(statement), ByteSubstitution):
            if len(batch) == BATCH or statement.args[0] in dependent:
                finish()
            bring_forward(statement)
            batch.append(statement)
            dependent.add(statement)
        elif batch:
            waiting[statement] = None
            dependent.update([] if dependent.isdisjoint(statement.args) else [statement])
        else:
            order.append(statement)
    finish()
    return order


class _Computing(Rewriter):
    def __init__(self, machine: WordMachine) -> None:
        super().__init__()
        self._machine = machine

    def node(self, old: Node) -> Values:
        if not (whole := _substitution_of(old)):
            return super().node(old)
        return [substitute_in_place(self.b, self.one(old.args[0]), whole.boxes, whole.name, self._machine)]

    def _together(self, whole: FieldSubstitution, olds: list[Node]) -> None:
        self.b.origin, size = olds[0].origin, HALF_BATCH if len(olds) <= HALF_BATCH else BATCH
        boxes = tuple(tuple(value >> start for value in values) for start, values in whole.boxes)
        words = [self.one(old.args[0]) for old in olds] + [self.b.const(U32, 0)] * (size - len(olds))
        name, args = f"compute_{whole.name}_x{size}", {f"word{number}": word for number, word in enumerate(words)}
        self.bind(olds, self.call_shared((boxes, size), name, partial(substitute_bytes, boxes), args, may_inline=False))

    def replay(self, block: Block) -> Values:
        for item in _batched(block):
            if not isinstance(item, list):
                super().replay(Block([item]))
                continue
            alike = defaultdict[FieldSubstitution, list[Node]](list)
            for old in item:
                alike[old.attr.whole].append(old)
            for whole, olds in alike.items():
                self._together(whole, olds)
        return self.get_all(block.yields)


def compute_substitutions(program: list[Function], machine: WordMachine) -> list[Function]:
    is_needed = any(map(_substitution_of, walk_program(program)))
    return _Computing(machine).run(program) if is_needed else program
