"""The three-input gates of a GPU, for the search that shrinks a circuit.

Some signals can make a gate if they tell apart every two rows that the gate must.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from random import Random

from kernloom.ir.slicing.search import HELPER, Definition, GateSearch, Graph
from kernloom.targets.cuda.netlist import Netlist, cells_of, evaluate

_WORK = 80_000  # moves, times the gates in each
_DETOURS = 0.4  # the share of moves that try two gates for one


@lru_cache(maxsize=4096)
def _pairs(first: int, second: int, rows: int) -> int:
    """Returns a set with one bit for each pair of a row in `first` and a row in `second`."""
    return int(("0" * (rows - 1)).join(f"{first:b}"), 2) * second


@lru_cache(maxsize=4096)
def _alike(signal: int, ones: int) -> int:
    """Returns the pairs of rows that a signal does not tell apart."""
    rows = ones.bit_length()
    return _pairs(signal, signal, rows) | _pairs(signal ^ ones, signal ^ ones, rows)


class _ThreeInputSearch(GateSearch[int]):
    """Searches among all functions of up to three operands. An operation is the function's truth table."""

    uphill = 0.06

    def __init__(self, inputs: int, roomy: frozenset[int]) -> None:
        super().__init__(inputs, Random(0))
        self._roomy = roomy

    def evaluate(self, op: int, operands: Sequence[int]) -> int:
        return evaluate(op, operands, self.ones)

    def cost(self, circuit: Graph[int]) -> int:
        read = {operand for _, operands in circuit.gates.values() for operand in operands}
        last = {circuit.outputs[bit] for bit in self._roomy} & circuit.gates.keys() - read
        return len(circuit.gates) - sum(len(circuit.gates[signal][1]) < 3 for signal in last)

    def _operands(self, goal: int, care: int, signals: list[int]) -> list[tuple[int, ...]]:
        """Lists each set of up to three signals from which `goal` follows in the rows of `care`."""
        wanted = _pairs(goal & care, ~goal & care, self.ones.bit_length())
        left = [(signal, wanted & _alike(signal, self.ones)) for signal in signals]
        found: list[tuple[int, ...]] = [(a,) for a, rest in left if not rest]
        if found:
            return found
        for i, (a, after_a) in enumerate(left):
            for j, (b, after_b) in enumerate(left[:i]):
                if rest := after_a & after_b:
                    found += [(a, b, c) for c, after_c in left[:j] if not rest & after_c]
                else:
                    found.append((a, b))
        return found

    def _gate(self, goal: int, care: int, operands: tuple[int, ...]) -> Definition[int]:
        """Makes the gate that gives `goal` in the rows of `care`. Its other results are left to chance."""
        cells = [cell & care for cell in cells_of(operands, self.ones)]
        results = [bool(cell & goal) if cell else self.random() < 0.5 for cell in cells]
        return sum(result << row for row, result in enumerate(results)), operands

    def replacement(self, gate: int, old: Definition[int], care: int, signals: list[int]) -> dict[int, Definition[int]]:
        if self.random() < _DETOURS:
            given = tuple(dict.fromkeys(self.any_of(signals) for _ in range(2)))
            mixed = [cell for cell in cells_of(given, care) if cell & gate and cell & ~gate]
            goal, rows = gate ^ sum(cell for cell in mixed if self.random() < 0.5), sum(mixed)
            if rows and (found := self._operands(goal, rows, signals)):
                helper = self._gate(goal, rows, self.any_of(found))
                table, _ = self._gate(gate, care, (*given, self.evaluate(*helper)))
                return {gate: (table, (*given, HELPER)), HELPER: helper}
        found = self._operands(gate, care, signals)
        return {gate: self._gate(gate, care, self.any_of(found))} if found else {}


def improved(net: Netlist, roomy: frozenset[int]) -> Netlist:
    """Shrinks an S-box. A `roomy` output counts as free if it has room for another operand, such as a key bit."""
    search, work = _ThreeInputSearch(len(net.inputs), roomy), 0
    names = dict(zip(net.inputs, search.inputs, strict=True)) | {signal: -2 - signal for signal in (0, *net.gates())}
    definitions = {names[s]: (gate.table, tuple(names[o] for o in gate.operands)) for s, gate in net.gates().items()}
    best = Graph(search, definitions | {names[0]: (0, ())}, [names[output & ~1] for output in net.outputs])
    for circuit in search.walk(best):
        best = min(best, circuit, key=search.cost)
        if (work := work + max(len(circuit.gates), 8)) >= _WORK:
            break
    result = Netlist(len(net.inputs))
    signals = dict(zip(search.inputs, result.inputs, strict=True))
    for value, (table, operands) in best.gates.items():
        signals[value] = result.gate(table, *(signals[operand] for operand in operands))
    result.outputs = [signals[new] ^ old & 1 for new, old in zip(best.outputs, net.outputs, strict=True)]
    return result
