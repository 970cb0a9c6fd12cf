"""Represents an S-box as gates, which act on every column of their words at once."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

from kernloom.ir.ops import MEANINGS, mask

T = TypeVar("T")


class Gate(NamedTuple):
    op: str  # "and", "or", "xor" or "not"
    operands: tuple[int, ...]  # signals: first the inputs, then each gate's result


class Circuit(NamedTuple):
    gates: tuple[Gate, ...]
    outputs: tuple[int, ...]

    def run(self, inputs: Sequence[T], apply: Callable[..., T]) -> list[T]:
        """Evaluates the circuit on values of any kind. `apply` takes an operation and its operands."""
        signals = list(inputs)
        for op, operands in self.gates:
            signals.append(apply(op, *(signals[operand] for operand in operands)))
        return [signals[output] for output in self.outputs]

    def table(self, inputs: int) -> list[int]:
        """Tabulates the circuit's output for each input."""
        rows = 1 << inputs
        columns = self.run(columns_of(range(rows), inputs), lambda op, *operands: MEANINGS[op](rows, *operands))
        return columns_of(columns, rows)


def columns_of(rows: Sequence[int], width: int) -> list[int]:
    """Transposes a matrix of bits: bit r of column c is bit c of row r."""
    return [sum((row >> column & 1) << r for r, row in enumerate(rows)) for column in range(width)]


def truth_table(position: int, inputs: int) -> int:
    """Returns the truth table of one input, with a bit for each assignment of zeros and ones to all inputs."""
    column, length = mask(1 << position) << (1 << position), 2 << position
    while length < 1 << inputs:
        column, length = column | column << length, 2 * length
    return column


@cache
def variables(count: int) -> tuple[list[int], int]:
    """Returns the truth tables of `count` inputs, and that of the constant 1."""
    return [truth_table(position, count) for position in range(count)], mask(1 << count)
