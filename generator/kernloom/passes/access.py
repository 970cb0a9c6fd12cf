"""Loads and stores of at most one machine word, in the forms that a processor has."""

from __future__ import annotations

from kernloom.ir.builder import Builder
from kernloom.ir.nodes import U32, Access, Node

_BYTE = Access(1, "native", aligned=True)


def _is_aligned(address: Node, access: Access) -> bool:
    return access.aligned or address.possible_bits % access.size == 0


def _byte_shifts(access: Access) -> list[int]:
    return [8 * i for i in range(access.size)][:: -1 if access.order == "big" else 1]


def _in_order(b: Builder, word: Node, access: Access) -> Node:
    """Processors here are little-endian."""
    if access.order != "big" or access.size == 1:
        return word
    return b.op("shr", b.op("bswap", word), 32 - 8 * access.size)


def load(b: Builder, address: Node, access: Access, is_strict: bool) -> Node:
    aligned = _is_aligned(address, access)
    if aligned or not is_strict:
        return _in_order(b, b.load(U32, address, access._replace(order="native", aligned=aligned)), access)
    word = b.const(U32, 0)
    for offset, shift in sorted(enumerate(_byte_shifts(access)), key=lambda place: place[1]):
        word = b.op("or", word, b.op("shl", b.load(U32, b.op("add", address, offset), _BYTE), shift))
    return word


def store(b: Builder, address: Node, word: Node, access: Access, is_strict: bool) -> None:
    aligned = _is_aligned(address, access)
    if aligned or not is_strict:
        b.store(address, _in_order(b, word, access), access._replace(order="native", aligned=aligned))
        return
    for offset, shift in enumerate(_byte_shifts(access)):
        b.store(b.op("add", address, offset), b.op("shr", word, shift), _BYTE)
