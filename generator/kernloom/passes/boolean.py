"""Rewrites each bitwise function of up to three words with the fewest instructions.

Cones of gates that compute the same function are rewritten together and alike, as the unrolled rounds of a cipher are.
That finds a form in which one round reuses a gate of the round before.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from itertools import product
from typing import NamedTuple

from kernloom.ir.builder import Values
from kernloom.ir.nodes import Function, Node, Statement, operands_of, reachable, walk
from kernloom.ir.ops import BITWISE, MEANINGS
from kernloom.ir.rewrite import Rewriter
from kernloom.ir.slicing.circuits import variables
from kernloom.passes.options import WordMachine
from kernloom.passes.prune import prune

_INPUTS = 3
_ROWS, _COLUMNS = 1 << _INPUTS, variables(_INPUTS)[0]
_MOST_GATES = 6  # no function of three inputs needs more
_MOST_FORMULAS = 32  # of one function; the rest hardly differ
_MOST_CUTS, _LARGEST_CONE = 4, 24  # These keep the time linear.
_GATES = BITWISE | {"not"}


class Gate(NamedTuple):
    op: str
    operands: tuple[Formula, ...]


Formula = Gate | Node | int  # an int is the position of an input


class Cone(NamedTuple):
    root: Node
    inputs: list[Node]
    gates: list[Node]


@cache
def _formulas_of_size(size: int, inverting: frozenset[str]) -> dict[int, list[Formula]]:
    """Maps the truth table of each function that needs this many instructions to its formulas of that size."""
    if size == 0:
        return {column: [position] for position, column in enumerate(_COLUMNS)}
    smaller = [_formulas_of_size(each, inverting) for each in range(size)]
    known, found = set[int]().union(*smaller), defaultdict[int, list[Formula]](list)

    def note(table: int, formulas: Iterator[Formula]) -> None:
        while table not in known and len(found[table]) < _MOST_FORMULAS and (formula := next(formulas, None)):
            found[table].append(formula)

    for left, right in zip(smaller, reversed(smaller), strict=True):
        for (a, firsts), (b, seconds), op in product(left.items(), right.items(), sorted(BITWISE)):
            if a < b:
                note(MEANINGS[op](_ROWS, a, b), (Gate(op, pair) for pair in product(firsts, seconds)))
            if op in inverting:
                inverted = (Gate(op, (x, Gate("not", (y,)))) for x, y in product(firsts, seconds))
                note(MEANINGS[op](_ROWS, a, MEANINGS["not"](_ROWS, b)), inverted)
    for table, formulas in smaller[-1].items():
        note(MEANINGS["not"](_ROWS, table), (Gate("not", (formula,)) for formula in formulas))
    return dict(found)


def _on(formula: Formula, inputs: Sequence[Node]) -> Formula:
    """Puts nodes in the place of a formula's inputs. One that the function ignores may be any of them."""
    if isinstance(formula, Gate):
        return Gate(formula.op, tuple(_on(operand, inputs) for operand in formula.operands))
    return inputs[formula % len(inputs)] if isinstance(formula, int) else formula


def _instructions(roots: Collection[Node], gates: Mapping[Formula, Formula], inverting: frozenset[str]) -> int:
    """Counts the distinct instructions that compute `roots`, where `gates` defines the nodes that are not given."""
    found, pending = set[object](), [gates[root] for root in roots]
    while pending:
        gate = pending.pop()
        gate = gates.get(gate, gate)
        if isinstance(gate, Gate) and (key := (gate.op, frozenset(gate.operands))) not in found:
            found.add(key)
            operands = [gates.get(operand, operand) for operand in gate.operands]
            free = [x for x in operands if isinstance(x, Gate) and x.op == "not" and gate.op in inverting][:1]
            pending += [x for x in operands if x not in free] + [x.operands[0] for x in free]
    return len(found)


def _evaluated(node: Node, tables: dict[Node, int]) -> int:
    """Returns a gate's truth table, and adds it to `tables` with those of the gates that it needs."""
    if node not in tables:
        tables[node] = MEANINGS[node.op](_ROWS, *(_evaluated(arg, tables) for arg in node.args))
    return tables[node]


def _cones(gates: Sequence[Node]) -> Iterator[tuple[int, Cone]]:
    """Yields for each gate its deepest cone with at most three inputs, and that cone's truth table."""
    cuts: dict[Node, list[dict[Node, None]]] = {}
    for root in gates:
        choices = product(*([{arg: None}, *cuts.get(arg, ())[-_MOST_CUTS:]] for arg in root.args))
        cuts[root] = [cut for parts in choices if len(cut := parts[0] | parts[-1]) <= _INPUTS]
        tables = dict(zip(inputs := list(cuts[root][-1]), _COLUMNS, strict=False))
        yield _evaluated(root, tables), Cone(root, inputs, list(tables)[len(inputs) :])
        if len(tables) > _LARGEST_CONE:  # A longer chain on the same inputs starts afresh.
            cuts[root] = []


def _plan(function: Function, inverting: frozenset[str]) -> dict[Node, Formula]:
    """Returns a shorter formula for each gate that should get one."""
    users: dict[Node, set[Statement | None]] = defaultdict(set, {value: {None} for value in function.body.yields})
    for statement in walk(function.body):
        for operand in operands_of(statement):
            users[operand].add(statement)
    gates = [s for s in walk(function.body) if isinstance(s, Node) and s.op in _GATES]
    gates = [gate for gate in gates if not any(arg.is_floating for arg in gate.args)]
    alike: dict[tuple[int, int], list[Cone]] = defaultdict(list)
    for table, cone in _cones(gates):
        is_free = cone.root.op == "not" and all(isinstance(u, Node) and u.op in inverting for u in users[cone.root])
        if not is_free:
            alike[len(cone.gates), table].append(cone)
    plan, taken = dict[Node, Formula](), set[Node]()
    for (size, table), cones in sorted(alike.items(), key=lambda item: item[0], reverse=True):
        sizes = (_formulas_of_size(smaller, inverting) for smaller in range(min(size, _MOST_GATES + 1)))
        if not (formulas := next((each[table] for each in sizes if table in each), None)):
            continue
        cones = [cone for cone in cones if taken.isdisjoint(cone.gates)]
        inner = [gate for cone in cones for gate in cone.gates]
        old: dict[Formula, Formula] = {gate: Gate(gate.op, gate.args) for gate in inner}
        needed = [gate for gate in inner if not all(user in old for user in users[gate])]
        choices = [{}, *({cone.root: _on(formula, cone.inputs) for cone in cones} for formula in formulas)]
        if best := min(choices, key=lambda choice: _instructions(needed, old | dict(choice.items()), inverting)):
            plan |= best
            taken.update(inner)
    return plan


class _Simplification(Rewriter):
    def __init__(self, plan: Mapping[Node, Formula]) -> None:
        super().__init__()
        self._plan = plan
        self._ranks: dict[Node, int] = {}  # a fixed order of operands lets value numbering find equal gates

    def _built(self, formula: Formula) -> Node:
        if isinstance(formula, Gate):
            return self.b.op(formula.op, *sorted(map(self._built, formula.operands), key=self._rank))
        assert isinstance(formula, Node)
        return self.one(formula)

    def _rank(self, node: Node) -> int:
        return self._ranks.setdefault(node, len(self._ranks))

    def node(self, old: Node) -> Values:
        return [self._built(self._plan[old])] if old in self._plan else super().node(old)


def simplify_boolean_functions(program: list[Function], machine: WordMachine) -> list[Function]:
    plan = {node: new for function in reachable(program) for node, new in _plan(function, machine.inverting).items()}
    return prune(_Simplification(plan).run(program)) if plan else program
