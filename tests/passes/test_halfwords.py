from itertools import product
from random import Random

import pytest

from kernloom.ir.builder import Builder
from kernloom.ir.nodes import U16
from kernloom.ir.ops import MEANINGS, SHIFTS, digits_of, mask
from kernloom.passes.halfwords import Halfwords


def value_of(node, given):
    if node not in given:
        args = [value_of(arg, given) for arg in node.args]
        if node.op == "part":
            given[node] = node.attr.whole(*args)[node.attr.number]
        else:
            given[node] = node.attr if node.op == "const" else MEANINGS[node.op](16, *args)
    return given[node]


@pytest.mark.parametrize(("op", "count"), list(product(sorted(SHIFTS), (2, 4))))
def test_every_shift_is_right_in_the_bits_that_are_wanted(op, count):
    random, bits = Random(0), 16 * count
    for distance, trial in product(range(bits), range(6)):
        halfwords = Halfwords(b := Builder(U16))
        inputs = [b.input(U16) for _ in range(count)]
        masks = [random.choice([0xFFFF, 0xFF, 0xFF00, 0]) if trial % 2 else 0xFFFF for _ in inputs]
        wanted = mask(bits) if trial < 2 else mask(random.randint(1, 20)) << random.randrange(bits) & mask(bits)
        result = halfwords.shifted(
            op, [b.op("and", *pair) for pair in zip(inputs, masks, strict=True)], distance, wanted
        )
        number = random.getrandbits(bits) & sum(kept << 16 * i for i, kept in enumerate(masks))
        given = dict(zip(inputs, digits_of(number, 16, count), strict=True))
        got = sum(value_of(word, given) << 16 * i for i, word in enumerate(result))
        assert got & wanted == MEANINGS[op](bits, number, distance) & wanted, (distance, masks, wanted)
