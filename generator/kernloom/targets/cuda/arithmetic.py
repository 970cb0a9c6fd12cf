"""Builds the circuit of each IR operation. A word is a list of signals, the lowest bit first."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce

from kernloom.ir.ops import SHIFTS, digits_of
from kernloom.ir.slicing.operations import NOWHERE, Sources, sources_of
from kernloom.targets.cuda.netlist import CHOICE, MAJORITY, ONE, TABLES, XOR3, ZERO, Lookup, Netlist, Rom, Signal

Bits = list[Signal]


def number_of(bits: Sequence[Signal]) -> int | None:
    """Returns the number that the bits make, or None if one of them is not a constant."""
    return sum(bit << i for i, bit in enumerate(bits)) if max(bits) <= ONE else None


def picked(bits: Bits, sources: Sources) -> Bits:
    return [ZERO if source == NOWHERE else bits[source] for source in sources]


def looked_up(net: Netlist, box: Rom, index: Sequence[Signal]) -> Bits:
    if (number := number_of(index)) is not None:
        return digits_of(box.values[number], 1, box.bits)
    return [net.add(Lookup(box, tuple(index), bit)) for bit in range(box.bits)]


def _inverted(bits: Bits) -> Bits:
    return [bit ^ 1 for bit in bits]


def _chosen(net: Netlist, condition: Signal, yes: Bits, no: Bits) -> Bits:
    return [net.gate(CHOICE, b, a, condition) for a, b in zip(yes, no, strict=True)]


def _sum(net: Netlist, a: Bits, b: Bits, carry: Signal = ZERO) -> Bits:
    """Adds two words. The result has one more bit, which is the last carry."""
    result = []
    for x, y in zip(a, b, strict=True):
        result.append(net.gate(XOR3, x, y, carry))
        carry = net.gate(MAJORITY, x, y, carry)
    return [*result, carry]


def _product(net: Netlist, a: Bits, b: Bits, width: int, has_carries: bool) -> Bits:
    total = [ZERO] * width
    for i, bit in enumerate(b):
        row = [net.gate(TABLES["and"], x, bit) for x in ([ZERO] * i + a + [ZERO] * width)[:width]]
        total = _sum(net, total, row)[:-1] if has_carries else list(map(partial(net.gate, TABLES["xor"]), total, row))
    return total


def _comparison(net: Netlist, op: str, a: Bits, b: Bits) -> Signal:
    if op in ("eq", "ne"):
        return reduce(partial(net.gate, TABLES["or"]), map(partial(net.gate, TABLES["xor"]), a, b)) ^ (op == "eq")
    if op in ("lts", "les"):
        a, b = [*a[:-1], a[-1] ^ 1], [*b[:-1], b[-1] ^ 1]
    return _sum(net, b, _inverted(a), ONE if op in ("leu", "les") else ZERO)[-1]


def operation(net: Netlist, op: str, operands: list[Bits], width: int) -> Bits | None:
    """Returns the `width` bits of an operation's result, or None if the operation has no circuit."""
    a, b = operands[0], operands[-1]
    if op in TABLES:
        return [net.gate(TABLES[op], *bits) for bits in zip(*operands, strict=True)]
    if op in SHIFTS:
        if (distance := number_of(b)) is not None:
            return picked(a, sources_of(op, len(a), len(a), distance))
        for i, bit in enumerate(b[: len(a).bit_length() - 1]):
            a = _chosen(net, bit, picked(a, sources_of(op, len(a), len(a), 1 << i)), a)
        return a
    match op:
        case "bswap" | "evens" | "odds" | "reveal":
            return picked(a, sources_of(op, len(a), width))
        case "zip":
            return [bit for pair in zip(a, b, strict=True) for bit in pair]
        case "add":
            return _sum(net, a, b)[:-1]
        case "sub":
            return _sum(net, a, _inverted(b), ONE)[:-1]
        case "mul" | "clmul":
            return _product(net, a, b, width, has_carries=op == "mul")
        case "select":
            return _chosen(net, a[0], operands[1], b)
        case "eq" | "ne" | "ltu" | "leu" | "lts" | "les":
            return [_comparison(net, op, a, b)]
    return None
