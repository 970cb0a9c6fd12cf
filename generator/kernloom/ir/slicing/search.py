"""Shrinks a circuit by a random walk, over any set of gates.

Each move computes one gate anew from other signals. The new gate need only be right for the inputs at which it can
change an output, and whatever is no longer used falls away. Moves are seeded and counted, so every machine finds the
same circuit.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from random import Random
from typing import Generic, TypeVar

from kernloom.ir.slicing.circuits import variables

T = TypeVar("T")
Op = TypeVar("Op")

# A signal is its truth table, with one bit for each row. A negative number names one whose table is not yet known.
Definition = tuple[Op, tuple[int, ...]]  # a gate's operation and its operands
HELPER = -1  # names the second gate of a move that puts two gates for one


class GateSearch(ABC, Generic[Op]):
    """The walk. A subclass supplies the set of gates: what each computes, and which can replace another."""

    uphill: float  # the share of more expensive circuits that are accepted
    sweeps = False  # whether to drop at once the gates that merging left unused, and not in the next move

    def __init__(self, inputs: int, random: Random) -> None:
        self.inputs, self.ones = variables(inputs)
        self.random = random.random  # Only this method gives the same numbers in every version of Python.

    @abstractmethod
    def evaluate(self, op: Op, operands: Sequence[int]) -> int: ...

    @abstractmethod
    def replacement(self, gate: int, old: Definition[Op], care: int, signals: list[int]) -> dict[int, Definition[Op]]:
        """Defines a gate anew from `signals`, correctly in the rows of `care`. The result is empty if that fails."""

    def cost(self, circuit: Graph[Op]) -> int:
        return len(circuit.gates)

    def any_of(self, choices: Sequence[T]) -> T:
        return choices[int(self.random() * len(choices))]

    def walk(self, circuit: Graph[Op]) -> Iterator[Graph[Op]]:
        """Yields a circuit, and then what it is after each move. The caller stops the walk and keeps the cheapest."""
        yield circuit
        while circuit.gates:
            gate = self.any_of(list(circuit.gates))
            if changes := self.replacement(gate, circuit.gates[gate], *circuit.freedom(gate)):
                other = Graph(self, circuit.gates | changes, circuit.outputs)
                if self.cost(other) <= self.cost(circuit) or self.random() < self.uphill:
                    circuit = Graph(self, other.gates, other.outputs) if self.sweeps else other
            yield circuit


class Graph(Generic[Op]):
    """The gates that the outputs need, each after its operands, and no two with one truth table."""

    def __init__(self, search: GateSearch[Op], definitions: dict[int, Definition[Op]], outputs: Sequence[int]) -> None:
        self._search, self.gates = search, dict[int, Definition[Op]]()
        values = {signal: signal for signal in search.inputs}

        def value_of(signal: int) -> int:
            if signal not in values:
                op, names = definitions[signal]
                value = values[signal] = search.evaluate(op, operands := tuple(map(value_of, names)))
                if value not in search.inputs:
                    self.gates.setdefault(value, (op, operands))
            return values[signal]

        self.outputs = list(map(value_of, outputs))

    def freedom(self, gate: int) -> tuple[int, list[int]]:
        """Finds the rows in which a gate affects an output, and the signals that do not depend on it."""
        changed, others, care = {gate: gate ^ self._search.ones}, list(self._search.inputs), 0
        for signal, (op, operands) in self.gates.items():
            if not changed.keys().isdisjoint(operands):
                changed[signal] = self._search.evaluate(op, [changed.get(operand, operand) for operand in operands])
            elif signal != gate:
                others.append(signal)
        for output in self.outputs:
            care |= changed.get(output, output) ^ output
        return care, others
