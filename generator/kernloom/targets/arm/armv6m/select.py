"""Chooses among the 16-bit Thumb instructions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from kernloom.ir.nodes import U32, Node
from kernloom.ir.ops import SHIFTS, signed
from kernloom.ir.simplify import constant_of
from kernloom.machine.code import AddressOf, Instruction, Register
from kernloom.machine.selection import Selector
from kernloom.machine.table import region_of
from kernloom.targets.arm.armv6m.isa import (
    BY_A_REGISTER,
    CHAINS,
    MASK_IF_BELOW,
    MASK_IF_NONZERO,
    as_test,
    load_constant,
    load_literal,
)
from kernloom.targets.arm.operands import CONDITIONS_AFTER_COMPARING, SHIFT_NAMES, SP
from kernloom.targets.arm.table import FORMS, make

_MNEMONICS = {"or": "orr", "xor": "eor", "not": "mvn", "bswap": "rev"}
_SIGN = Node("const", U32, attr=1 << 31)
_OFTEN = 6  # the uses from which a constant is worth a register


class Armv6mSelector(Selector):
    def materialise(self, node: Node, r: Register) -> list[Instruction]:
        if node.op == "const":
            return load_constant(r, node.attr)
        if node.op == "scratch":
            return [make("add", r, SP, self.in_buffer(node))]
        return load_literal(r, AddressOf(node.attr, "whole"))

    def is_worth_keeping(self, node: Node, making: Sequence[Instruction]) -> bool:
        """Whether to keep a constant in a register. Reading it back from a high one takes only one cycle."""
        is_slow = len(making) > 1 or making[0].kind == "load"
        return is_slow and (self.current.loop_depth > 0 or len(self.users[node]) >= _OFTEN)

    def _temporary(self, mnemonic: str, *operands: Any) -> Register:
        self.emit(make(mnemonic, result := Register(is_secret=True), *operands))
        return result

    def compute(self, node: Node) -> None:
        if node.op == "select":
            self.emit(self._mask(self.register(node), node.args[0]))
        elif node.op == "part":
            self._chain(node)
        elif node.op in SHIFTS and (node.op == "ror" or node.args[1].constant is None):
            self.copy(self.register(node), self.register(node.args[0]))
            self.emit(Instruction(BY_A_REGISTER[node.op], (self.register(node), self.register(node.args[1]))))
        else:
            self.emit(next(self._operation(self.register(node), node)))

    def _chain(self, node: Node) -> None:
        if not (results := self.results_of(node, 2)):
            return
        op, parts, others = node.attr.whole.op, self.parts_of(node).values(), []
        for result, x, y in zip(results, node.args[:2], node.args[2:], strict=True):
            # The result takes over the register of one operand, which is free if only this chain needs that.
            if (
                op == "add"
                and not set(self.users[x]) <= set(parts)
                and (y.is_floating or set(self.users[y]) <= set(parts))
            ):
                x, y = y, x
            self.copy(result, self.register(x))
            others.append(self.register(y))
        self.emit(Instruction(CHAINS[op], (*results, *others)))

    def _with_constant(self, d: Register, op: str, x: Node, constant: int) -> Iterator[Instruction]:
        if op == "sar" and constant in (16, 24) and self.can_fold(x, "shl") and x.args[1].constant == constant:
            yield make("sxth" if constant == 16 else "sxtb", d, self.register(x.args[0]))
        if op in SHIFTS:
            yield make(SHIFT_NAMES[op], d, self.register(x), constant)
        if op == "add" and x.op == "scratch" and constant in range(0, 512, 4):
            yield make("add", d, SP, self.in_buffer(x, constant))
        if op == "add" and abs(step := signed(constant, 32)) < 256:
            yield make("add" if step > 0 else "sub", d, self.register(x), abs(step))
        if op == "and" and constant in (0xFF, 0xFFFF):
            yield make("uxtb" if constant == 0xFF else "uxth", d, self.register(x))

    def _operation(self, d: Register, node: Node) -> Iterator[Instruction]:
        op, x, y = node.op, node.args[0], node.args[-1]
        if y.constant is not None:
            yield from self._with_constant(d, op, x, y.constant)
        if op == "sub" and x.constant == 0:
            yield make("rsb", d, self.register(y), 0)
        for first, second in ((x, y), (y, x)) if op == "and" else ():
            if self.can_fold(second, "not"):
                yield make("bic", d, self.register(first), self.register(second.args[0]))
        yield make(_MNEMONICS.get(op, op), d, *map(self.register, node.args))

    def _mask(self, d: Register, condition: Node) -> Instruction:
        """Returns the instruction for a select. Earlier passes leave only those between all ones and zero."""
        x, y = map(self.register, condition.args)
        if condition.op == "ne":
            difference = x if condition.args[1].constant == 0 else self._temporary("sub", x, y)
            return Instruction(MASK_IF_NONZERO, (d, difference))
        if condition.op == "lts":  # the carry knows only unsigned order
            x, y = (self._temporary("add", each, self.register(_SIGN)) for each in (x, y))
        return Instruction(MASK_IF_BELOW, (d, x, y))

    def _address(self, address: Node, size: int, takes_offset: bool) -> tuple[Any, ...]:
        base, offset = self.base_and_offset(address)
        if base.op == "scratch" and size == 4 and offset in range(0, 512, 4):
            return SP, self.in_buffer(base, offset)
        if address.op == "add" and (offset not in range(0, 32 * size, size) or base is address or not takes_offset):
            if self.is_near(address) and not (takes_offset and self.is_base_of_a_row(address)):
                return tuple(map(self.register, address.args))
            base, offset = address, 0
        return self.register(base), offset if takes_offset else self._temporary("mov", 0)

    def access(self, node: Node) -> None:
        mnemonic, data = FORMS.mnemonic_of(node), self.register(node if node.op == "load" else node.args[1])
        place = self._address(node.args[0], node.attr.size, takes_offset=not FORMS[mnemonic][0].signed)
        self.emit(make(mnemonic, data, *place, region=region_of(node)))

    def _tests(self, condition: Node) -> Iterator[tuple[Instruction, str]]:
        (x, y), (straight, exchanged) = condition.args, CONDITIONS_AFTER_COMPARING[condition.op]
        mask = constant_of(x, "and")
        if y.constant == 0 and straight in ("eq", "ne") and mask and (mask + 1).bit_count() == 1:
            yield make("lsl", Register(), self.register(x.args[0]), 32 - mask.bit_length(), sets_flags=True), straight
        for first, second, name in ((x, y, straight), (y, x, exchanged)):
            if second.constant is not None and second.constant < 256:
                yield make("cmp", self.register(first), second.constant), name
        yield make("cmp", self.register(x), self.register(y)), straight

    def compare(self, condition: Node) -> str:
        test, name = next(self._tests(condition))
        self.emit(as_test(test))
        return name
