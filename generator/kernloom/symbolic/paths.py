"""The policy for control flow that depends on a symbolic value."""

from __future__ import annotations

from abc import ABC, abstractmethod

from kernloom.ir.ops import set_bits
from kernloom.symbolic.memory import Memory, Unsupported
from kernloom.symbolic.terms import Term, Terms, Value


class Path(ABC):
    """Decides symbolic conditions. The prover explores both outcomes; the search for leaks follows its sample."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    @abstractmethod
    def decide(self, condition: Term) -> bool:
        """Returns whether the condition holds on this path."""

    def holds(self, condition: Value) -> bool:
        return bool(condition) if isinstance(condition, int) else self.decide(condition)

    def load(self, memory: Memory, address: Value, size: int) -> Value:
        """Loads from memory. If a symbolic address cannot be bounded, the path decides its value first."""
        try:
            return memory.load(address, size)
        except Unsupported:
            return memory.load(self.number(address), size)

    def number(self, value: Value) -> int:
        if isinstance(value, int):
            return value
        return sum(self.holds(self.terms.field(value, bit, 1)) << bit for bit in set_bits(value.possible))
