from random import Random

import pytest

from kernloom.passes.slicing import linear
from kernloom.passes.slicing.inversion import is_inversion
from kernloom.passes.slicing.linear import factors_of, shared_steps, span


def product(a, b, modulus):
    total = 0
    for bit in range(7, -1, -1):
        total = total << 1 ^ (modulus if total & 0x80 else 0) ^ (a if b >> bit & 1 else 0)
    return total


def powers(exponent, modulus):
    table = [1] * 256
    for digit in f"{exponent:b}":
        table = [product(product(y, y, modulus), x if digit == "1" else 1, modulus) for x, y in enumerate(table)]
    return table


def invertible(random):
    while len(set(span(columns := random.randbytes(8)))) < 256:
        pass
    return columns


def disguised(table, random):
    before, after, pole, constant = span(invertible(random)), span(invertible(random)), *random.randbytes(2)
    return tuple(after[table[before[x ^ pole]]] ^ constant for x in range(256))


@pytest.mark.parametrize(("exponent", "modulus"), [(254, 0x11B), (254, 0x1F5), (247, 0x11D), (127, 0x169)])
def test_an_inversion_is_known_in_any_field_and_between_any_affine_maps(exponent, modulus):
    assert is_inversion(disguised(powers(exponent, modulus), Random(modulus)))


@pytest.mark.parametrize("exponent", [1, 3, 7, 31])
def test_other_powers_are_not_taken_for_it(exponent):
    assert not is_inversion(disguised(powers(exponent, 0x11B), Random(exponent)))


def test_an_inversion_with_two_entries_exchanged_is_not_taken_for_it():
    for first in range(0, 256, 23):
        table = powers(254, 0x11B)
        table[first], table[200] = table[200], table[first]
        assert not is_inversion(tuple(table))


def columns_after(steps, matrix, places=range(8)):
    columns = []
    for column in (1 << bit for bit in range(8)):
        for target, source, maps in steps:
            column ^= (column >> source & (matrix in maps)) << target
        columns.append(sum((column >> place & 1) << bit for bit, place in enumerate(places)))
    return int.from_bytes(columns, "little")


@pytest.mark.parametrize("most_steps", [64, 3], ids=["searched", "eliminated"])
def test_the_steps_make_the_maps(most_steps, monkeypatch):
    monkeypatch.setattr(linear, "_MOST_STEPS", most_steps)
    random = Random(most_steps)
    maps = [int.from_bytes(invertible(random), "little") for _ in range(3)]
    steps, factors = shared_steps(tuple(maps)), factors_of(maps[0])
    assert [columns_after(steps, matrix) for matrix in maps] == maps
    assert columns_after(factors.steps, maps[0], factors.places) == maps[0]
