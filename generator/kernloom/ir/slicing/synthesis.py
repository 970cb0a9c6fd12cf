"""Derives a circuit from an S-box's table: its algebraic normal form, factored, and then a search for fewer gates."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice
from random import Random

from kernloom.ir.nodes import Table
from kernloom.ir.slicing.circuits import Circuit, Gate
from kernloom.ir.slicing.normal_form import monomials_of
from kernloom.ir.slicing.search import HELPER, Definition, GateSearch, Graph

_ORDERS = 24  # how many orders of the inputs are tried for the factoring
_WORK = 500_000  # moves, times the gates in each
_MOVES_FOR_A_GATE = 200
_DETOURS = 0.6  # the share of moves that try two gates for one

_MEANINGS: dict[str, Callable[..., int]] = {
    "and": int.__and__,
    "or": int.__or__,
    "xor": int.__xor__,
    "and not": lambda a, b: a & ~b,
    "or not": lambda a, b: a | ~b,
    "not": int.__invert__,
}

Polynomial = frozenset[int]  # of monomials, each a mask of inputs


def _factored(polynomials: Sequence[Polynomial], order: Sequence[int]) -> Circuit:
    """Factors polynomials by Horner's rule, with the inputs in this order. One that comes up twice is computed once."""
    gates: list[Gate] = []
    signals = {Polynomial({1 << bit}): bit for bit in order}

    def gate_for(polynomial: Polynomial) -> Gate:
        if not polynomial:
            return Gate("xor", (0, 0))
        if 0 in polynomial:
            return Gate("not", (signal(polynomial - {0}),))
        for known, other in signals.items():
            if polynomial ^ known in signals:
                return Gate("xor", (other, signals[polynomial ^ known]))
        bit = next(bit for bit in order if any(monomial >> bit & 1 for monomial in polynomial))
        multiples = Polynomial(monomial for monomial in polynomial if monomial >> bit & 1)
        if multiples == polynomial:
            return Gate("and", (bit, signal(Polynomial(monomial ^ 1 << bit for monomial in polynomial))))
        return Gate("xor", (signal(polynomial - multiples), signal(multiples)))

    def signal(polynomial: Polynomial) -> int:
        if polynomial not in signals:
            gates.append(gate_for(polynomial))
            signals[polynomial] = len(order) + len(gates) - 1
        return signals[polynomial]

    outputs = tuple(map(signal, polynomials))
    return Circuit(tuple(gates), outputs)


class _TwoInputSearch(GateSearch[str]):
    """Searches among AND, OR, XOR and NOT. The operations in `inverting` can invert their second operand at no cost."""

    uphill, sweeps = 0.04, True

    def __init__(self, inputs: int, inverting: frozenset[str], random: Random) -> None:
        super().__init__(inputs, random)
        self._inverting = inverting

    def evaluate(self, op: str, operands: Sequence[int]) -> int:
        return _MEANINGS[op](*operands) & self.ones

    def _gates_for(self, goal: int, care: int, signals: list[int]) -> list[Definition[str]]:
        """Lists each single gate that gives `goal` in the rows of `care`."""
        ones, zeros = goal & care, ~goal & care
        seen = {signal & care: signal for signal in signals}
        found: list[Definition[str]] = [("xor", (a, seen[x ^ ones])) for x, a in seen.items() if x ^ ones in seen]
        if zeros in seen:
            found.append(("not", (seen[zeros],)))
        above, below = [a for a in signals if not ones & ~a], [a for a in signals if not zeros & a]
        found += [("and", (a, b)) for a in above for b in above if a < b and not a & b & zeros]
        found += [("or", (a, b)) for a in below for b in below if a < b and not ones & ~(a | b)]
        if above and "and" in self._inverting:
            found += [("and not", (a, b)) for b in signals if not ones & b for a in above if not a & ~b & zeros]
        if below and "or" in self._inverting:
            found += [("or not", (a, b)) for b in signals if not zeros & ~b for a in below if not ones & ~a & b]
        return found

    def replacement(self, gate: int, old: Definition[str], care: int, signals: list[int]) -> dict[int, Definition[str]]:
        if same := [signal for signal in signals if not (signal ^ gate) & care]:
            return {gate: ("or", (self.any_of(same),) * 2)}
        if self.random() < _DETOURS:
            ways = [("xor", a, gate ^ a, care) for a in (self.any_of(signals), self.any_of(signals))]
            ways += [("and", a, gate, care & a) for a in signals if not gate & care & ~a]
            ways += [("or", a, gate, care & ~a) for a in signals if not ~gate & care & a]
            op, a, goal, rows = self.any_of(ways)
            if op in self._inverting and self.random() < 0.5:
                op, goal = f"{op} not", ~goal
            if found := self._gates_for(goal, rows, signals):
                return {gate: (op, (a, HELPER)), HELPER: self.any_of(found)}
        found = [each for each in self._gates_for(gate, care, signals) if each != old]
        return {gate: self.any_of(found)} if found else {}

    def _circuit_of(self, graph: Graph[str]) -> Circuit:
        numbers, gates = {signal: number for number, signal in enumerate(self.inputs)}, list[Gate]()

        def add(op: str, *operands: int) -> int:
            gates.append(Gate(op, operands))
            return len(self.inputs) + len(gates) - 1

        for signal, (op, operands) in graph.gates.items():
            first, last = numbers[operands[0]], numbers[operands[-1]]
            last = add("not", last) if op.endswith("not") else last
            numbers[signal] = last if op == "not" else add(op.removesuffix(" not"), first, last)
        return Circuit(tuple(gates), tuple(numbers[output] for output in graph.outputs))

    def improved(self, circuit: Circuit) -> Circuit:
        definitions: dict[int, Definition[str]] = {}

        def define(op: str, *operands: int) -> int:
            definitions[name := -1 - len(definitions)] = op, operands
            return name

        start = Graph(self, definitions, circuit.run(self.inputs, define))
        moves = min(_MOVES_FOR_A_GATE * len(start.gates), _WORK // max(len(start.gates), 1))
        return self._circuit_of(min(islice(self.walk(start), moves + 1), key=self.cost))


@cache
def derived_circuit(table: Table, inverting: frozenset[str]) -> Circuit:
    """Finds a small circuit for a table. The operations in `inverting` can invert an operand at no cost."""
    inputs, random = len(table.values).bit_length() - 1, Random(0)
    polynomials = list(map(Polynomial, monomials_of(table.values, table.bits)))
    orders = [sorted(range(inputs), key=lambda _: random.random()) for _ in range(_ORDERS)]
    start = min((_factored(polynomials, order) for order in orders), key=lambda circuit: len(circuit.gates))
    circuit = _TwoInputSearch(inputs, inverting, random).improved(start)
    assert circuit.table(inputs) == list(table.values)  # Proofs rely on this.
    return circuit
