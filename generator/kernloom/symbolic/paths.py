"""What happens where control depends on an unknown value."""

from __future__ import annotations

from abc import ABC, abstractmethod

from kernloom.symbolic.memory import Memory, Unsupported
from kernloom.symbolic.terms import Term, Terms, Value
from kernloom.symbolic.wires import bits_of


class Path(ABC):
    """The prover takes each way in turn. The search for leaks follows its sample, and takes note."""

    def __init__(self, terms: Terms) -> None:
        self.terms = terms

    @abstractmethod
    def decide(self, condition: Term) -> bool:
        pass

    def holds(self, condition: Value) -> bool:
        return bool(condition) if isinstance(condition, int) else self.decide(condition)

    def load(self, memory: Memory, address: Value, size: int) -> Value:
        """An address that cannot be bounded as a whole is taken one value at a time."""
        try:
            return memory.load(address, size)
        except Unsupported:
            return memory.load(self.number(address), size)

    def number(self, value: Value) -> int:
        if isinstance(value, int):
            return value
        return sum(self.holds(self.terms.field(value, bit, 1)) << bit for bit in bits_of(value.possible))
