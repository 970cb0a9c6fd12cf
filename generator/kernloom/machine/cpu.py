"""The abstract CPU over which each target's `meaning.py` says what its instructions do.

A meaning never looks inside a value, so it runs unchanged on numbers (`machine/simulator.py`), on Python expressions
(`machine/translation.py`) and on unknowns (`symbolic/processor.py`).
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from kernloom.ir.ops import mask

Value = Any  # an unsigned number, or whatever else a subclass computes with
Flag = Callable[[], Value]  # most flags are never read, so each is computed only on demand


class Fault(Exception):
    """The running code would fault, or breaks a rule."""


class Cpu(ABC):
    bits: int  # the width of a register
    flags: dict[str, Flag]  # those of the family. A meaning may add hints under other names, which can be dropped.
    address = 0  # of the running instruction
    following = 0  # the address just after it
    guard: Value = 1  # the condition under which it runs. A meaning applies this to the registers and flags it writes.
    conditions: tuple[str, ...] = ()  # that an earlier instruction has put on the next ones
    is_strict = False  # whether every access must be aligned, even where the instruction set allows otherwise

    @abstractmethod
    def op(self, op: str, bits: int, *operands: Value) -> Value:
        """Computes an operation of the intermediate form on words of `bits`."""

    def w(self, op: str, *operands: Value) -> Value:
        """Computes an operation on words as wide as a register."""
        return self.op(op, self.bits, *operands)

    def field(self, value: Value, start: int, bits: int) -> Value:
        """Extracts `bits` bits of a value, which may have up to 64."""
        return self.op("and", 64, self.op("shr", 64, value, start), mask(bits))

    def sign_extended(self, value: Value, bits: int) -> Value:
        return self.w("sar", self.w("shl", value, self.bits - bits), self.bits - bits)

    def settled(self, value: Value) -> Value:
        """Returns what to keep in place of a result. A meaning passes every result and condition through this."""
        return value

    def decided(self, value: Value) -> Value:
        """Returns the number that a value has on the path being followed, where control depends on it."""
        return value

    def computing(self, mnemonic: str, operands: Sequence[Value]) -> None:  # noqa: B027
        """Announces the operands of an arithmetic instruction, whose time may depend on them."""

    @abstractmethod
    def get(self, register: int) -> Value: ...

    @abstractmethod
    def put(self, register: int, value: Value) -> None: ...

    def require_alignment(self, address: Value, size: int) -> None:  # noqa: B027
        """Announces that the instruction goes wrong unless `address` is a multiple of `size`."""

    @abstractmethod
    def load(self, address: Value, size: int) -> Value:
        """Reads a little-endian number of `size` bytes."""

    @abstractmethod
    def store(self, address: Value, size: int, value: Value) -> None:
        """Writes the low `size` bytes of a value."""

    @abstractmethod
    def jump(self, target: Value, condition: Value = 1) -> None:
        """Makes `target` the next instruction if the condition holds."""

    def perform_if(self, condition: Value, perform: Callable[[], None], touches_memory: bool) -> None:
        """Runs a predicated instruction. Only a family that has them needs a CPU that can."""
        raise NotImplementedError
