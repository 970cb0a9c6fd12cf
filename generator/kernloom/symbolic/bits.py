"""Symbolic `Bits`, permutations and S-boxes. A row of bits is a tuple of 32-bit limbs, lowest first."""

from __future__ import annotations

from collections.abc import Sequence

from kernloom.ir.nodes import Compound, Type
from kernloom.ir.ops import mask
from kernloom.ir.slicing.layouts import slices_of
from kernloom.ir.slicing.operations import MOVES, NOWHERE, WORD, Gather, Substitution, inverse, sources_of
from kernloom.ir.slicing.synthesis import derived_circuit
from kernloom.symbolic import wires
from kernloom.symbolic.terms import Term, Terms, Value, wiring_of

Row = tuple[Value, ...]


def limbs_of(value: Value | Row, bits: int) -> Row:
    if isinstance(value, int):
        return tuple(value >> start & mask(WORD) for start in range(0, bits, WORD))
    return value if isinstance(value, tuple) else (value,)


def row_of(limbs: Sequence[Value]) -> int | Row:
    known = [limb << WORD * i for i, limb in enumerate(limbs) if isinstance(limb, int)]
    return sum(known) if len(known) == len(limbs) else tuple(limbs)


def gathered(terms: Terms, limbs: Sequence[Value], sources: Sequence[int]) -> list[Value]:
    wirings, results = [wiring_of(limb) for limb in limbs], []
    for start in range(0, len(sources), WORD):
        codes, used = [], dict[Term, int]()
        for source in sources[start : start + WORD]:
            (pattern, origins), bit = wirings[source // WORD], source % WORD
            code = wires.ZERO if source == NOWHERE or bit >= len(pattern.codes) else pattern.codes[bit]
            if code > wires.ONE:
                origin, bit = wires.place_of(code)
                code = wires.code_of(used.setdefault(origins[origin], len(used)), bit) | code & 1
            codes.append(code)
        results.append(terms.wired(wires.pattern_of(tuple(codes)), list(used)))
    return results


def _substituted(terms: Terms, box: Substitution, slices: Sequence[Value]) -> list[Value]:
    """Applies an S-box through a circuit that was checked against its table. The code may use a different circuit."""
    circuit = box.supplied or derived_circuit(box.table, frozenset({"and", "or"}))
    return circuit.run(slices, lambda op, *operands: terms.op(op, WORD, *operands))


def compound(terms: Terms, whole: Compound, limbs: Sequence[Value], result: Type) -> Sequence[Value | Row]:
    if isinstance(whole, Gather):
        moved = gathered(terms, limbs, whole.sources)
        return [row_of(moved)] if result.kind == "row" else moved
    assert isinstance(whole, Substitution)
    if result.kind != "row":
        return _substituted(terms, whole, limbs)
    order, results = slices_of(result.bits, whole.inputs), []
    slices = gathered(terms, limbs, order)
    for start in range(0, len(slices), whole.inputs):
        results += _substituted(terms, whole, slices[start : start + whole.inputs])
    return [row_of(gathered(terms, results, inverse(order)))]


def row_operation(terms: Terms, op: str, operands: Sequence[Value | Row], bits: int, result: Type) -> Value | Row:
    """Applies an operation that takes or gives a row. `bits` is the length of the first operand."""
    if op in MOVES:
        sources = sources_of(op, bits, result.bits, *operands[1:])
        moved = gathered(terms, limbs_of(operands[0], bits), sources)
        return row_of(moved) if result.kind == "row" else moved[0]
    condition = limbs_of(operands[0], 1) if op == "select" else ()
    rows = zip(*(limbs_of(operand, result.bits) for operand in operands[len(condition) :]), strict=True)
    return row_of([terms.op(op, min(WORD, result.bits - WORD * i), *condition, *limbs) for i, limbs in enumerate(rows)])
