"""The layouts of a 64-bit word in two 32-bit words, with their conversions and their shifts."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from kernloom.ir.builder import Builder, Values
from kernloom.ir.nodes import U32, Node
from kernloom.passes.options import WordMachine
from kernloom.passes.slicing.moves import exchanged
from kernloom.passes.slicing.networks import Exchange

# Interleaving rotates the six bits of each bit's index. Each exchange swaps the index bit that chooses
# the word with the next lower one.
_INTERLEAVING = [
    Exchange(0, 1, distance, mask)
    for distance, mask in ((16, 0x0000FFFF), (8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555))
]


def _shifted(b: Builder, op: str, word: Node, distance: int) -> Node:
    return b.op(op, word, distance) if distance < 32 or op == "ror" else b.const(U32, 0)


class Plain:
    """Keeps the low half in the first word and the high half in the second."""

    suffixes = ("lo", "hi")
    exchanges: Sequence[Exchange] = ()  # that turn the two halves into the layout's two words

    def enter(self, b: Builder, halves: Values) -> Values:
        return exchanged(b, halves, self.exchanges)

    def leave(self, b: Builder, parts: Values) -> Values:
        return exchanged(b, parts, reversed(self.exchanges))

    def shift(self, b: Builder, op: str, parts: Values, distance: int) -> Values:
        low, high = parts
        zero = b.const(U32, 0)
        if op == "sar":
            upper = b.op("sar", high, min(distance, 31))
            return [self.shift(b, "shr", parts, distance)[0] if distance < 32 else b.op(op, high, distance - 32), upper]
        if distance >= 32:
            low, high = {"shl": (zero, low), "shr": (high, zero), "ror": (high, low)}[op]
            distance -= 32

        def window(upper: Node, lower: Node, start: int) -> Node:
            # XOR and not OR, so that both shifts can join a chain of XORs.
            return b.op("xor", _shifted(b, "shr", lower, start), _shifted(b, "shl", upper, 32 - start))

        if op == "shl":
            return [window(low, zero, 32 - distance), window(high, low, 32 - distance)]
        return [window(high, low, distance), window(low if op == "ror" else zero, high, distance)]


def shifted_by(b: Builder, op: str, halves: Values, distance: Node) -> Values:
    """Shifts two plain halves by a run-time distance, with no branch: within the words, and then by a whole word."""
    (low, high), steps = halves, b.op("and", distance, 31)

    def spilled(direction: str, word: Node) -> Node:
        """Returns the bits that pass into the other word. Two shifts keep each distance below 32."""
        return b.op(direction, b.op(direction, word, 1), b.op("xor", steps, 31))

    if op == "shl":
        near = [b.op("shl", low, steps), b.op("or", b.op("shl", high, steps), spilled("shr", low))]
        far = [b.const(U32, 0), near[0]]
    else:
        upper = b.op("sar" if op == "sar" else "shr", high, steps)
        upper = b.op("or", upper, spilled("shl", low)) if op == "ror" else upper
        near = [b.op("or", b.op("shr", low, steps), spilled("shl", high)), upper]
        far = [upper, near[0] if op == "ror" else b.op("sar", high, 31) if op == "sar" else b.const(U32, 0)]
    is_far = b.op("ne", b.op("and", distance, 32), 0)
    return [b.op("select", is_far, *pair) for pair in zip(far, near, strict=True)]


class Interleaved(Plain):
    """Keeps the even bits in one word and the odd bits in the other, so a rotation is one rotation of each."""

    suffixes = ("e", "o")
    exchanges = _INTERLEAVING

    def shift(self, b: Builder, op: str, parts: Values, distance: int) -> Values:
        even, odd = parts
        less, more = distance // 2, (distance + 1) // 2
        if less == more:
            return [_shifted(b, op, even, less), _shifted(b, op, odd, less)]
        to_even, to_odd = (more, less) if op == "shl" else (less, more)
        return [_shifted(b, op, odd, to_even), _shifted(b, op, even, to_odd)]


class Shuffled(Interleaved):
    """The interleaved layout, on a machine that separates a word's even and odd bits in one instruction."""

    def enter(self, b: Builder, halves: Values) -> Values:
        return exchanged(b, [b.op("unshuffle", half) for half in halves], _INTERLEAVING[:1])

    def leave(self, b: Builder, parts: Values) -> Values:
        return [b.op("shuffle", half) for half in exchanged(b, parts, _INTERLEAVING[:1])]


_PLAIN, _INTERLEAVED, _SHUFFLED = Plain(), Interleaved(), Shuffled()


def layout_of(name: str, machine: WordMachine) -> Plain:
    """Returns the layout for a value of the `layout` knob. Under "native" no word is split, so any will do."""
    return _PLAIN if name != "interleaved" else _SHUFFLED if "shuffle" in machine.extras else _INTERLEAVED


@cache
def split_constant(layout: Plain, value: int) -> list[int]:
    b = Builder()
    return [part.attr for part in layout.enter(b, [b.const(U32, value), b.const(U32, value >> 32)])]
