"""Finds the algebraic normal form of a spec's S-boxes: each output as an XOR of products of inputs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from kernloom.base.errors import KernloomError, unknown
from kernloom.base.settings import Choice
from kernloom.base.text import unique
from kernloom.generation.variant import Request, resolve
from kernloom.ir.nodes import Node, Table
from kernloom.ir.ops import BITWISE, MEANINGS, set_bits
from kernloom.ir.slicing.circuits import truth_table
from kernloom.ir.slicing.normal_form import monomials_of
from kernloom.spec.model import Spec
from kernloom.spec.survey import Survey, SurveyedStep

_MOST_INPUTS = 16  # of one output
_RULE = (
    "an S-box is an SBox, a Table whose length is a power of two, or a step of &, |, ^ and ~ alone, "
    f"with at most {_MOST_INPUTS} inputs to an output"
)


@dataclass
class Polynomial:
    name: str
    degree: int
    terms: list[list[str]]  # each is a product of inputs; the empty one is 1


@dataclass
class NormalForm:
    name: str
    kind: Literal["table", "step"]
    inputs: list[str]
    degree: int
    outputs: list[Polynomial]


def _polynomial(name: str, inputs: Sequence[str], truth: Sequence[int]) -> Polynomial:
    """Turns a truth table into a polynomial. Bit i of a position in `truth` is the value of input i."""
    terms = sorted(map(set_bits, monomials_of(truth, 1)[0]), key=lambda term: (-len(term), term))
    return Polynomial(name, max(map(len, terms), default=0), [[inputs[i] for i in term] for term in terms])


def _of_table(table: Table) -> NormalForm | None:
    if table.is_of_rows or len(table.values).bit_count() != 1 or not 2 <= len(table.values) <= 1 << _MOST_INPUTS:
        return None
    inputs = [f"x{i}" for i in range(len(table.values).bit_length() - 1)]
    bits = range(max(table.values).bit_length() or 1)
    outputs = [_polynomial(f"y{bit}", inputs, [value >> bit & 1 for value in table.values]) for bit in bits]
    return NormalForm(table.name, "table", inputs, max(output.degree for output in outputs), outputs)


def _is_uniform(node: Node) -> bool:
    return node.constant in (0, node.type.mask)


def _inputs_of(step: SurveyedStep) -> dict[Node, set[Node]]:
    """Maps each value of a step to the words from outside on which it depends."""
    inputs: dict[Node, set[Node]] = {}
    for node in step.nodes:
        inputs[node] = {leaf for arg in node.args if not _is_uniform(arg) for leaf in inputs.get(arg, [arg])}
    return inputs


def _truth(step: SurveyedStep, result: Node, inputs: Sequence[Node]) -> list[int]:
    """Returns a result's truth table, by running all its rows at once as the bits of one long word."""
    rows = 1 << len(inputs)
    values = {node: truth_table(i, len(inputs)) for i, node in enumerate(inputs)}
    for node in step.nodes[: step.nodes.index(result) + 1]:
        operands = (values.get(arg, (1 << rows) - 1 if arg.constant == arg.type.mask else 0) for arg in node.args)
        values[node] = MEANINGS[node.op](rows, *operands)
    return [int(digit) for digit in reversed(f"{values[result]:0{rows}b}")]


def _named(nodes: Sequence[Node], letter: str) -> dict[Node, str]:
    """Names nodes and sorts them by name, with S2 before S10."""
    names: dict[Node, str] = {}
    for position, node in enumerate(nodes):
        names[node] = unique(hex(node.attr) if node.constant else node.name or f"{letter}{position}", names.values())
    return dict(sorted(names.items(), key=lambda pair: (pair[1].rstrip("0123456789"), len(pair[1]), pair[1])))


def _of_step(step: SurveyedStep, results: list[Node]) -> NormalForm | None:
    needs = _inputs_of(step)
    if not results or any(len(needs[result]) > _MOST_INPUTS for result in results):
        return None
    outside = (arg for node in step.nodes for arg in node.args if arg not in needs and not _is_uniform(arg))
    inputs, outputs = _named(list(dict.fromkeys(outside)), "x"), []
    for result, name in _named(results, "y").items():
        own = [node for node in inputs if node in needs[result]]
        name += "'" if name in inputs.values() else ""
        outputs.append(_polynomial(name, [inputs[node] for node in own], _truth(step, result, own)))
    return NormalForm(step.name, "step", list(inputs.values()), max(output.degree for output in outputs), outputs)


def _fewest_constants(step: SurveyedStep) -> tuple[int, int]:
    return -len(step.nodes), sum(arg.op == "const" for node in step.nodes for arg in node.args)


def _sboxes_of(spec: Spec) -> list[NormalForm]:
    """Finds each table whose length is a power of two, and each step that has only bitwise operations."""
    survey, runs = Survey(spec), dict[str, list[SurveyedStep]]()
    for step in survey.steps:
        if all(node.op in BITWISE or node.op == "not" for node in step.nodes):
            runs.setdefault(step.name, []).append(step)
    steps = [min(each, key=_fewest_constants) for each in runs.values()]
    found = [*map(_of_table, survey.tables), *(_of_step(step, survey.results_of(step)) for step in steps)]
    return [sbox for sbox in found if sbox]


def anf(spec: str | Path, *, sbox: str | None = None, settings: Mapping[str, Choice] | None = None) -> list[NormalForm]:
    """Returns the algebraic normal form of the table or step `sbox`, or else of all but the linear steps."""
    (variant,) = resolve(Request((str(spec),), Path(), settings=settings or {}), may_compare=False)
    found = _sboxes_of(variant.reference)
    if sbox is None:
        chosen = [each for each in found if each.kind == "table" or each.degree > 1]
    elif not (chosen := [each for each in found if each.name == sbox]) and found:
        raise KernloomError(f"{unknown('S-box', sbox, dict.fromkeys(each.name for each in found))}; {_RULE}")
    if not chosen:
        raise KernloomError(f"{variant.spec.name} has no S-box: {_RULE}")
    return chosen
