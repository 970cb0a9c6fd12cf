"""Multiplies on a machine with no multiplier. The time depends only on how many bits a factor can have."""

from __future__ import annotations

from kernloom.ir.builder import Builder, Head, Values
from kernloom.ir.nodes import U32, Node
from kernloom.ir.simplify import signed_width


def signed_digits(factor: int) -> list[tuple[int, int]]:
    """Returns the non-adjacent form of `factor`: the fewest (sign, exponent) pairs whose powers of two add up to it."""
    digits = []
    for exponent in range(32):
        if factor & 1:
            digits.append((2 - factor % 4, exponent))
            factor -= digits[-1][0]
        factor >>= 1
    return sorted(digits, reverse=True)


def times_a_constant(b: Builder, word: Node, factor: int) -> Node:
    total = b.const(U32, 0)
    for sign, term in [(sign, b.op("shl", word, n)) for sign, n in signed_digits(factor)]:
        total = b.op("add" if sign > 0 else "sub", total, term)
    return total


def steps_for(factor: Node) -> int:
    return min(factor.possible_bits.bit_length(), signed_width(factor))


def times_a_word(b: Builder, words: Values, factor: Node, group: int) -> Values:
    """Multiplies each word by `factor`, from its top bit down. One iteration takes `group` bits, for all the words."""
    bits = steps_for(factor)
    multiples = [[b.op("shl", word, distance) for distance in range(min(group, bits))] for word in words]

    def steps(totals: Values, rest: Node, count: int, first_op: str = "add") -> Values:
        totals = [b.op("shl", total, count) for total in totals]
        for step in range(count):
            chosen = b.op("sar", b.op("shl", rest, step), 31)
            terms = [b.op("and", row[count - 1 - step], chosen) for row in multiples]
            totals = [b.op("add" if step else first_op, *pair) for pair in zip(totals, terms, strict=True)]
        return [*totals, b.op("shl", rest, count)]

    def iteration(carried: Values) -> Head:
        following = [*steps(carried[:-2], carried[-2], group), b.op("add", carried[-1], -1)]
        return b.op("ne", following[-1], 0), following[:-2], lambda: following

    has_sign = bool(factor.possible_bits >> bits)  # whose weight is negative
    first = bits if bits <= group else (bits - has_sign) % group + has_sign
    zeros = [b.const(U32, 0)] * len(words)
    started = steps(zeros, b.op("shl", factor, 32 - bits), first, "sub" if has_sign else "add")
    if first == bits:
        return started[:-1]
    return b.loop([*started, b.const(U32, (bits - first) // group)], iteration, ["product"] * len(words) + ["", ""])
