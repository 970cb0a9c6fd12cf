"""Evaluates each operation on many sample values at once, one in each lane of an array."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from kernloom.ir import ops
from kernloom.ir.ops import mask
from kernloom.symbolic.wires import Pattern

LANES = 64
_FEW_RUNS = 4  # of a wiring; more are quicker to move all at once
Lanes = Any  # an array of LANES unsigned 64-bit numbers, or one int that is the same in every lane


def spread(value: Lanes) -> Any:
    return np.full(LANES, value, np.uint64) if isinstance(value, int) else value


def _less(bits: int, a: Lanes, b: Lanes, is_signed: bool) -> Any:
    flip = is_signed << bits - 1
    return spread(a ^ flip) < b ^ flip


def _shifted_with_sign(bits: int, a: Lanes, n: Lanes) -> Lanes:
    sign = (spread(a) >> bits - 1) * mask(bits)
    return ((a ^ sign) >> n % bits) ^ sign


@lru_cache(maxsize=1 << 14)
def _columns_of(pattern: Pattern) -> tuple[list[int], Any]:
    """Returns the source of each run, and a column each of shifts to the left, shifts to the right and masks."""
    rows = [(max(distance, 0), max(-distance, 0), bits) for (_, distance), bits in pattern.runs.items()]
    return [source for source, _ in pattern.runs], np.array(rows, np.uint64).T[:, :, None]


def _rewired(pattern: Pattern, *sources: Lanes) -> Lanes:
    if len(pattern.runs) > _FEW_RUNS:
        order, (left, right, masks) = _columns_of(pattern)
        rows = np.array([spread(source) for source in sources])[order]
        return np.bitwise_xor.reduce(rows << left >> right & masks) ^ pattern.inverted
    result = pattern.inverted
    for (source, distance), bits in pattern.runs.items():
        result = result ^ (sources[source] << distance if distance >= 0 else sources[source] >> -distance) & bits
    return result


def _picked(attr: None, index: Lanes, *entries: Lanes) -> Lanes:
    return np.array([spread(entries[i])[lane] for lane, i in enumerate(spread(index).tolist())], np.uint64)


# Each takes a term's `attr`, which is mostly its width, and then its operands.
MEANINGS: dict[str, Callable[..., Lanes]] = {
    **{op: ops.MEANINGS[op] for op in ("and", "or", "xor", "add", "sub", "mul", "shl", "shr")},
    "clmul": lambda bits, a, b: np.bitwise_xor.reduce([(spread(a) << i) * (b >> i & 1) for i in range(bits // 2)]),
    "udiv": lambda bits, a, b: a // np.maximum(spread(b), 1) * (spread(b) != 0),
    "sar": _shifted_with_sign,
    "ror": lambda bits, a, n: (a >> n % bits | a << (bits - n % bits) % bits) & mask(bits),
    "bswap": lambda bits, a: a.byteswap() >> 64 - bits,
    "eq": lambda bits, a, b: spread(a == b).astype(np.uint64),
    "ltu": lambda bits, a, b: _less(bits, a, b, False).astype(np.uint64),
    "lts": lambda bits, a, b: _less(bits, a, b, True).astype(np.uint64),
    "select": lambda bits, condition, a, b: np.where(condition, spread(a), spread(b)),
    "minu": lambda bits, a, b: np.minimum(a, b),
    "maxu": lambda bits, a, b: np.maximum(a, b),
    "mins": lambda bits, a, b: np.where(_less(bits, a, b, True), a, b),
    "maxs": lambda bits, a, b: np.where(_less(bits, a, b, True), b, a),
    "wires": _rewired,
    "lookup": lambda table, index: table.array[index],
    "pick": _picked,
}


def gathered(value: Lanes, positions: Sequence[int]) -> Lanes:
    if positions == tuple(range(first := positions[0], first + len(positions))):
        return value >> first & mask(len(positions))
    return sum((value >> source & 1) << bit for bit, source in enumerate(positions) if source >= 0)


def signatures(value: Lanes, bits: int) -> list[int]:
    """Returns, for each bit, a mask of the lanes in which it differs from lane 0. Inverting a bit keeps its mask."""
    matrix = np.unpackbits((value ^ value[0]).view(np.uint8).reshape(LANES, 8), axis=1, count=bits, bitorder="little")
    return np.packbits(matrix.T.ravel()).view(np.uint64).tolist()
