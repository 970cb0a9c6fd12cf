"""Recognises the byte S-boxes that are an inversion in GF(2^8) between two affine maps.

All fields of that size are isomorphic, so one circuit for the inversion serves all such S-boxes.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from functools import cache, reduce
from typing import NamedTuple

from kernloom.ir.slicing.circuits import Circuit, Gate
from kernloom.passes.slicing.linear import IDENTITY, Factors, Matrix, factors_of, inverse_of, span

Bytes = tuple[int, ...]
_UNITS = 255


def _inversion_circuit() -> Circuit:
    """Inverts a pair of elements of GF(2^4), by dividing both by their norm (after Boyar and Peralta)."""
    gates: list[Gate] = []

    def gate(op: str, a: int, b: int) -> int:
        gates.append(Gate(op, (a, b)))
        return 7 + len(gates)

    def plus(*terms: int) -> int:
        return reduce(lambda a, b: gate("xor", a, b), terms)

    def pair_product(x: Sequence[int], y: Sequence[int], ops: Sequence[str] = ("and",) * 3) -> tuple[int, int]:
        shared = gate(ops[0], plus(*x), plus(*y))
        return plus(shared, gate(ops[1], x[0], y[0])), plus(shared, gate(ops[2], x[1], y[1]))

    def product(x: Sequence[int], y: Sequence[int], is_norm: bool = False) -> list[int]:
        """Multiplies by Karatsuba's method. In the norm, two ORs and four XORs add the square that it needs."""
        (x_odd, x_even), (y_odd, y_even) = ((plus(v[1], v[3]), plus(v[0], v[2])) for v in (x, y))
        both = gate("and", x_odd, y_odd)
        shared = [plus(both, gate("and", plus(x_odd, x_even), plus(y_odd, y_even)))]
        shared.append(plus(both, gate("or" if is_norm else "and", x_even, y_even)))
        first = plus(shared[0], x_odd, y_odd) if is_norm else shared[0]
        a, b = map(plus, pair_product(x[:2], y[:2]), (first, shared[1]))
        c, d = map(plus, pair_product(x[2:], y[2:], ("or" if is_norm else "and", "and", "and")), shared)
        return [a, b, c, plus(d, x[0], y[0]) if is_norm else d]

    def inverse(a: int, b: int, c: int, d: int) -> list[int]:
        both, high = gate("and", a, c), plus(a, b)
        e = plus(d, both)
        y3 = plus(gate("and", high, e), b)
        y1 = plus(gate("and", plus(b, both), plus(c, d)), d)
        f = gate("and", d, plus(e, y1))
        return [plus(f, c, y1), y1, plus(high, gate("and", y3, plus(e, f))), y3]

    high, low = range(4), range(4, 8)
    divisor = inverse(*product(high, low, is_norm=True))
    outputs = (*product(divisor, low), *product(divisor, high))
    return Circuit(tuple(gates), outputs)


INVERSION = _inversion_circuit()


class _Field(NamedTuple):
    """An S-box as `S(x) = inversion(x ^ pole) ^ constant`, with the powers of a generator of its input's field."""

    pole: int
    constant: int
    powers: Bytes
    images: Bytes  # of the powers, under the inversion


def _pole_of(values: Bytes) -> int | None:
    """Finds the input that stands for zero.

    For each difference of inputs, an inversion gives one difference of outputs four times, and once is at zero.
    """
    candidates = set(range(256))
    for difference in (1, 2, 4):
        inputs = defaultdict[int, list[int]](list)
        for x in range(256):
            inputs[values[x] ^ values[x ^ difference]].append(x)
        candidates.intersection_update(*(same for same in inputs.values() if len(same) == 4))
    return candidates.pop() if len(candidates) == 1 else None


def _fields_of(values: Bytes) -> Iterator[_Field]:
    """Tries each input as the generator. Hua's identity gives x * x / z from inversions and sums alone."""
    if sorted(values) != list(range(256)) or (pole := _pole_of(values)) is None:
        return
    forwards = [values[x ^ pole] ^ values[pole] for x in range(256)]
    backwards = sorted(range(256), key=forwards.__getitem__)
    for generator in range(2, 256):
        powers = [1, generator]
        while len(powers) < _UNITS:
            z, x = powers[-2:]
            powers.append(x ^ backwards[forwards[x] ^ forwards[x ^ z]])
        if len(set(powers) - {0}) == _UNITS:
            yield _Field(pole, values[pole], tuple(powers), tuple(forwards[x] for x in powers))


@cache
def _circuits_field() -> _Field:
    return next(_fields_of(tuple(INVERSION.table(8))))


def _linear_relations(elements: Bytes) -> list[int]:
    """Writes each element as a sum of the first eight. Two rows agree in this just if a linear map joins them."""
    coordinates = {element: index for index, element in enumerate(span(elements[:8]))}
    return [coordinates.get(element, 0) for element in elements]


@cache
def _field_of(values: Bytes) -> _Field | None:
    """Finds the generator that behaves as the circuit's does, which shows on all inputs that the two are equivalent."""
    model = _circuits_field()
    powers, images = _linear_relations(model.powers), _linear_relations(model.images)
    fields = (field for field in _fields_of(values) if _linear_relations(field.powers) == powers)
    return next((field for field in fields if _linear_relations(field.images) == images), None)


def is_inversion(values: Bytes) -> bool:
    return _field_of(values) is not None


def _equivalences(field: _Field, model: _Field) -> Iterator[tuple[Matrix, Matrix]]:
    """Gives each pair of linear maps from the model's input to an S-box's, and from the model's output to its.

    An inversion commutes with squaring and turns a factor into a divisor, so there are 8 times 255 pairs.
    """
    sides = [(field.powers * 2, model.powers), (field.images * 2, model.images)]
    for squarings in range(8):
        inputs, outputs = (
            zip(*(theirs[(ours.index(1 << bit) << squarings) % _UNITS :][:_UNITS] for bit in range(8)), strict=True)
            for theirs, ours in sides
        )
        for before, after in zip(inputs, outputs, strict=True):
            yield int.from_bytes(before, "little"), int.from_bytes(after, "little")


def _closest(field: _Field, model: _Field, known: Collection[tuple[Matrix, Matrix]]) -> tuple[Matrix, Matrix]:
    """Picks the pair of maps that differs least from some known ones, since it then takes the fewest further steps."""

    def distance(pair: tuple[Matrix, Matrix]) -> int:
        return sum(min((pair[side] ^ other[side]).bit_count() for other in known) for side in (0, 1))

    return min(_equivalences(field, model), key=distance)


class Variation(NamedTuple):
    """An S-box is `after(first(before(x ^ pole))) ^ constant`, where `first` is the linear part of another one."""

    pole: int
    before: Matrix
    after: Matrix
    constant: int


@cache
def variations_of(boxes: tuple[Bytes, ...]) -> list[Variation]:
    """Expresses each S-box as a variation of the first."""
    fields = [field for box in boxes if (field := _field_of(box))]
    pairs = {fields[0]: (IDENTITY, IDENTITY)}
    for field in fields:
        pairs[field] = pairs.get(field) or _closest(field, fields[0], pairs.values())
    return [Variation(field.pole, inverse_of(pairs[field][0]), pairs[field][1], field.constant) for field in fields]


@cache
def maps_around_the_circuit(box: Bytes) -> tuple[Factors, Factors]:
    """Returns the linear maps before and after `INVERSION` that make it the linear part of an S-box."""
    field = _field_of(box)
    assert field
    before, after = _closest(field, _circuits_field(), [(0, 0)])
    return factors_of(inverse_of(before)), factors_of(after)
