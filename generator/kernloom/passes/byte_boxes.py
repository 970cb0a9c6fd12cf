"""Builds bitsliced code that applies S-boxes of the form `affine(inverse(affine(x)))` to each byte of words."""

from __future__ import annotations

from collections.abc import Sequence

from kernloom.ir.builder import Builder, Values
from kernloom.passes.slicing.inversion import INVERSION, Bytes, maps_around_the_circuit, variations_of
from kernloom.passes.slicing.linear import Factors, Matrix, shared_steps
from kernloom.passes.slicing.moves import exchanged
from kernloom.passes.slicing.networks import Exchange

HALF_BATCH, BATCH = 4, 8  # the words that a routine takes; eight fill its slices
_TRANSPOSITION = [
    Exchange(word, word + distance, distance, mask)
    for distance, mask in ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F))
    for word in range(BATCH)
    if not word & distance
]


def _transposed(b: Builder, words: Values) -> Values:
    """Transposes the bit matrix at each byte position, so that word i gets bit i of every byte."""
    return exchanged(b, words, (step for step in _TRANSPOSITION if step.low < len(words)))


def _sliced(b: Builder, words: Values) -> Values:
    """Returns the eight slices. Half a batch fills the low nibbles, and the high nibbles hold harmless garbage."""
    slices = _transposed(b, words)
    return slices if len(words) == BATCH else slices + [b.op("shr", word, 4) for word in slices]


def _unsliced(b: Builder, slices: Values, words: int) -> Values:
    if words == HALF_BATCH:
        pairs = zip(slices[:4], slices[4:], strict=True)
        slices = [b.op("xor", x, b.op("and", b.op("xor", x, b.op("shl", y, 4)), 0xF0F0F0F0)) for x, y in pairs]
    return _transposed(b, slices)


def _stepped(b: Builder, slices: Values, maps: tuple[Matrix, ...]) -> Values:
    """Applies the XOR steps that differ between S-boxes. `maps` has the linear map for each byte of a word."""
    slices = list(slices)
    for target, source, chosen in shared_steps(maps):
        bytes_ = sum(0xFF << 8 * place for place, matrix in enumerate(maps) if matrix in chosen)
        slices[target] = b.op("xor", slices[target], b.op("and", slices[source], bytes_))
    return slices


def _mapped(b: Builder, slices: Values, factors: Factors) -> Values:
    slices = list(slices)
    for target, source, _ in factors.steps:
        slices[target] = b.op("xor", slices[target], slices[source])
    return [slices[place] for place in factors.places]


def _plus(b: Builder, words: Values, bytes_: Sequence[int]) -> Values:
    return [b.op("xor", word, int.from_bytes(bytes_, "little")) for word in words]


def substitute_bytes(boxes: tuple[Bytes, ...], b: Builder, words: Values) -> Values:
    """Substitutes a batch of words, or half of one. `boxes` has the S-box for each byte, and all share one circuit."""
    poles, before, after, constants = zip(*variations_of(boxes), strict=True)
    into, out_of = maps_around_the_circuit(boxes[0])
    slices = _stepped(b, _sliced(b, _plus(b, words, poles)), before)
    slices = _mapped(b, INVERSION.run(_mapped(b, slices, into), b.op), out_of)
    return _plus(b, _unsliced(b, _stepped(b, slices, after), len(words)), constants)
