"""Chooses MSP430 instructions: immediates, operands in memory, byte operations and carry chains."""

from __future__ import annotations

from typing import Any

from kernloom.ir.nodes import Node
from kernloom.ir.ops import signed
from kernloom.machine.code import AddressOf, Instruction, Register
from kernloom.machine.selection import Selector
from kernloom.targets.msp430 import forms
from kernloom.targets.msp430.isa import STACK_POINTER
from kernloom.targets.msp430.table import GENERATED

_MNEMONICS = {"add": "add", "and": "and", "or": "bis", "xor": "xor"}


def _shift_steps(op: str, distance: int, possible: int) -> list[str]:
    """Returns the instructions of a shift, which move one bit each. A byte swap replaces eight of them."""
    bytes_, bits = divmod(distance, 8)
    if op == "shl":
        return [*["mov.b"] * (possible > 0xFF), "swpb"] * bytes_ + ["rla"] * bits
    if op == "sar":
        return ["swpb", "sxt"] * 2 if distance == 15 else ["swpb", "sxt"] * bytes_ + ["rra"] * bits
    if bytes_:
        return ["swpb", *["mov.b"] * bool(possible & 0xFF), *["rra"] * bits]
    return ["clrc", "rrc", *["rra"] * (bits - 1)] if possible >> 15 else ["rra"] * bits


class Msp430Selector(Selector):
    def __post_init__(self) -> None:
        super().__post_init__()
        self._accessed_at: dict[Node, int] = {}  # the position of each access in its block

    def materialise(self, node: Node, r: Register) -> list[Instruction]:
        if node.op == "scratch":
            return [forms.binary("add", r, STACK_POINTER, self.in_buffer(node))]
        return [forms.move(r, self._source(node))]

    def _source(self, node: Node) -> Any:
        if node.op == "table":
            return AddressOf(node.attr, "whole")
        return self.register(node) if node.constant is None else node.constant

    def _place(self, address: Node) -> tuple[Register, Any]:
        if address.op == "add" and address.args[0].op == "table" and address.args[1].constant is None:
            return self.register(address.args[1]), self._source(address.args[0])
        base, offset = self.base_and_offset(address)
        if base.op == "scratch":
            return STACK_POINTER, self.in_buffer(base, offset)
        return self.register(base), offset

    def _can_stay_in_memory(self, node: Node) -> bool:
        if not self.is_only_for(node, "load") or node.attr.size != 2:
            return False
        since = self.current.instructions[self._accessed_at[node] :]
        return not any(instruction.kind in ("store", "call") for instruction in since)

    def access(self, node: Node) -> None:
        self._accessed_at[node] = len(self.current.instructions)
        data = self.register(node) if node.op == "load" else self._source(node.args[1])
        self.emit(forms.access(node.op, data, *self._place(node.args[0]), node.attr.size))

    def compute(self, node: Node) -> None:
        if node.op == "part":
            self._part(node)
        else:
            self.emit(self._operation(self.register(node), node))

    def _part(self, node: Node) -> None:
        chain = node.attr.whole
        if words := self.results_of(node, chain.words):
            for word, value in zip(words, node.args, strict=False):
                self.copy(word, self.register(value))
            self.emit(forms.chained(chain, words, list(map(self._source, node.args[chain.words :]))))

    def _updated(self, mnemonic: str, d: Register, x: Node, y: Node) -> Instruction:
        self.copy(d, self.register(x))
        return forms.update(mnemonic, d, self.register(y))

    def _masked(self, d: Register, x: Node, mask: int) -> Instruction:
        if mask == 0xFF and self.is_only_for(x, "xor"):
            return forms.binary("xor.b", d, self.register(x.args[0]), self._source(x.args[1]))
        if mask == 0xFF:
            return forms.move(d, self.register(x), is_byte=True)
        cleared = mask ^ 0xFFFF
        mnemonic, operand = ("bic", cleared) if cleared in GENERATED else ("and", mask)
        return forms.binary(mnemonic, d, self.register(x), operand)

    def _operation(self, d: Register, node: Node) -> Instruction:
        op, x, y = node.op, node.args[0], node.args[-1]
        if op == "not":
            return forms.binary("xor", d, self.register(x), -1)
        if op == "sub":
            return self._updated("sub", d, x, y)
        if op not in _MNEMONICS:
            steps = ["swpb"] if op == "bswap" else _shift_steps(op, y.attr, x.possible_bits)
            return forms.stepped(steps, d, self.register(x))
        if y.constant is not None:
            if op == "and":
                return self._masked(d, x, y.constant)
            if op == "add" and x.op == "scratch":
                return forms.binary("add", d, STACK_POINTER, self.in_buffer(x, signed(y.constant, 16)))
            if op == "add" and y.constant >> 15:
                return forms.binary("sub", d, self.register(x), -y.constant & 0xFFFF)
        for first, second in ((x, y), (y, x)):
            if op == "and" and self.is_only_for(second, "not"):
                return self._updated("bic", d, first, second.args[0])
            if first.constant is None and self._can_stay_in_memory(second):
                return forms.with_memory(_MNEMONICS[op], d, self.register(first), *self._place(second.args[0]))
        x, y = (y, x) if x.op == "table" and not y.is_floating else (x, y)
        return forms.binary(_MNEMONICS[op], d, self.register(x), self._source(y))

    def compare(self, condition: Node) -> str:
        op, (x, y) = condition.op, condition.args
        if op in ("eq", "ne") and y.constant == 0 and self.is_only_for(x, "and"):
            self.emit(forms.test("bit", self.register(x.args[0]), self._source(x.args[1])))
            return op
        x, y = (y, x) if op == "leu" else (x, y)
        name = {"ltu": "lo", "leu": "hs"}.get(op, op)
        if x.constant is not None and x.constant < 0xFFFF and name != op:  # only a source can be a number
            self.emit(forms.test("cmp", self.register(y), x.constant + 1))
            return "hs" if name == "lo" else "lo"
        self.emit(forms.test("cmp", self.register(x), self._source(y)))
        return name
