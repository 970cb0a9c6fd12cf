"""A circuit on single bits. A gate is any function of up to three, so inversions and moves cost nothing."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from kernloom.base.errors import KernloomError
from kernloom.ir.slicing.circuits import Circuit, variables

Signal = int  # twice the number of a node, plus 1 if it is inverted. Node 0 is zero, and the inputs follow.
ZERO, ONE = 0, 1

# Bit r of a table is the result for the operands whose bits make r, the first lowest.
TABLES = {"not": 0b01, "and": 0b1000, "or": 0b1110, "xor": 0b0110}
XOR3, MAJORITY, CHOICE = 0x96, 0xE8, 0xCA  # a choice takes its second operand if the third is 1, or else its first

MOST_GATES = 60_000


class TooLarge(KernloomError):
    pass


class Rom(NamedTuple):
    """An S-box or a table."""

    values: tuple[int, ...]
    bits: int
    supplied: Circuit | None = None


class Gate3(NamedTuple):
    """A gate of up to three inputs, given by its truth table."""

    table: int
    operands: tuple[Signal, ...]  # none is inverted


class Lookup(NamedTuple):
    """One bit of a table's entry. It is a placeholder until gates are chosen for the table."""

    box: Rom
    operands: tuple[Signal, ...]
    bit: int


def cells_of(columns: Iterable[int], ones: int) -> list[int]:
    """Returns, for each combination of values of some truth tables, the set of rows that have it."""
    cells = [ones]
    for column in columns:
        cells = [cell & ~column for cell in cells] + [cell & column for cell in cells]
    return cells


def evaluate(table: int, columns: Iterable[int], ones: int) -> int:
    return sum(cell for row, cell in enumerate(cells_of(columns, ones)) if table >> row & 1)


@cache
def _normal(table: int, operands: tuple[Signal, ...], nodes: int) -> tuple[int, list[int], int]:
    """Normalises a gate on nodes 1 to `nodes`.

    Returns a table that gives zero for all zeros, the nodes that it depends on, and whether to invert its result.
    """
    columns, ones = variables(nodes)
    whole = evaluate(table, ([0, *columns][signal >> 1] ^ -(signal & 1) for signal in operands), ones)
    needed = [i for i, column in enumerate(columns) if (whole & column) >> (1 << i) != whole & ~column]
    columns, ones = variables(len(needed))
    table = evaluate(whole, (columns[needed.index(i)] if i in needed else 0 for i in range(nodes)), ones)
    return table ^ ones * (table & 1), needed, table & 1


class Netlist:
    def __init__(self, inputs: int) -> None:
        self.inputs = [2 * (1 + i) for i in range(inputs)]
        self.outputs: list[Signal] = []
        self.nodes: dict[Signal, Gate3 | Lookup] = {}  # each after its operands
        self.steps: dict[Signal, str] = {}  # the step of the spec that made each node
        self.step = ""
        self._known: dict[Gate3 | Lookup, Signal] = {}

    def add(self, node: Gate3 | Lookup) -> Signal:
        if (signal := self._known.get(node)) is None:
            if len(self.nodes) == MOST_GATES:
                raise TooLarge(f"it takes over {MOST_GATES:,} gates")
            signal = self._known[node] = 2 * (1 + len(self.inputs) + len(self.nodes))
            self.nodes[signal], self.steps[signal] = node, self.step
        return signal

    def gate(self, table: int, *operands: Signal) -> Signal:
        nodes = sorted({ZERO, *(operand & ~1 for operand in operands)})
        shape = tuple(2 * nodes.index(operand & ~1) | operand & 1 for operand in operands)
        table, needed, inverted = _normal(table, shape, len(nodes) - 1)
        kept = tuple(nodes[1 + i] for i in needed)
        return inverted ^ (self.add(Gate3(table, kept)) if len(kept) > 1 else kept[0] if kept else ZERO)

    def needed(self, outputs: Iterable[Signal], given: Iterable[Signal] = ()) -> dict[Signal, Gate3 | Lookup]:
        wanted, known = {output & ~1 for output in outputs}, set(given)
        for signal, node in reversed(self.nodes.items()):
            if signal in wanted and signal not in known:
                wanted.update(operand & ~1 for operand in node.operands)
        return {signal: node for signal, node in self.nodes.items() if signal in wanted and signal not in known}

    def gates(self) -> dict[Signal, Gate3]:
        """Returns the gates that the outputs need. No look-up may be left."""
        return {signal: node for signal, node in self.needed(self.outputs).items() if isinstance(node, Gate3)}

    def depending_only_on(self, inputs: Iterable[Signal]) -> set[Signal]:
        found = set(inputs)
        for signal, gate in self.gates().items():
            if found.issuperset(gate.operands):
                found.add(signal)
        return found

    def copy_into(
        self,
        other: Netlist,
        given: Mapping[Signal, Signal],
        outputs: Sequence[Signal],
        look_up: Callable[[Lookup], Signal] | None = None,
    ) -> list[Signal]:
        """Copies the logic behind `outputs` to `other`, where `given` maps its inputs, and returns the copies."""
        copies = {ZERO: ZERO, **given}
        for signal, node in self.needed(outputs, given).items():
            operands = tuple(copies[operand & ~1] ^ operand & 1 for operand in node.operands)
            other.step = self.steps[signal] or other.step
            if isinstance(node, Gate3):
                copies[signal] = other.gate(node.table, *operands)
            else:
                copies[signal] = (look_up or other.add)(node._replace(operands=operands))
        return [copies[output & ~1] ^ output & 1 for output in outputs]

    def part(self, inputs: Sequence[Signal], outputs: Sequence[Signal]) -> Netlist:
        """Returns the netlist that lies between the given signals."""
        part = Netlist(len(inputs))
        part.outputs = self.copy_into(part, dict(zip(inputs, part.inputs, strict=True)), outputs)
        return part

    def merged(self) -> Netlist:
        """Returns a netlist in which each gate that fits into all its readers has been merged into them."""
        gates, outputs = self.gates(), {output & ~1 for output in self.outputs}
        readers: dict[Signal, list[Signal]] = {signal: [] for signal in (*self.inputs, *gates)}
        for signal, gate in gates.items():
            for operand in gate.operands:
                readers[operand].append(signal)
        for signal in [signal for signal in gates if signal not in outputs]:
            inner = gates[signal]
            if all(len({*inner.operands, *gates[reader].operands}) <= 4 for reader in readers[signal]):
                gates |= {reader: _joined(gates[reader], signal, inner) for reader in readers[signal]}
        draft = Netlist(len(self.inputs))
        draft.nodes, draft.steps = {**gates}, self.steps
        return draft.part(self.inputs, self.outputs)


def _joined(outer: Gate3, signal: Signal, inner: Gate3) -> Gate3:
    """Returns the gate `outer` with `inner` substituted for its operand `signal`."""
    operands = sorted({*inner.operands, *outer.operands} - {signal})
    columns, ones = variables(len(operands))
    values = dict(zip(operands, columns, strict=True))
    values[signal] = evaluate(inner.table, map(values.__getitem__, inner.operands), ones)
    return Gate3(evaluate(outer.table, map(values.__getitem__, outer.operands), ones), tuple(operands))
