"""Turns each load or store at a secret offset into a loop over all the offsets that it may have, for `tables=none`.

Every pointer carries the bounds of its buffer, so that the loop stays inside it. Unused bounds are pruned afterwards.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from kernloom.ir.builder import Values
from kernloom.ir.nodes import SIZE, Access, Function, Node, Type, walk_program
from kernloom.ir.rewrite import Rewriter
from kernloom.ir.secrecy import derived_pointers, secret_values
from kernloom.passes.prune import prune

_WIDEST_BOUND = 15  # in bits; a wider offset could be negative on a machine with 16-bit sizes


class _Place(NamedTuple):
    """A pointer with its bounds: it lies `public + secret` bytes after the `start` of a buffer of `size` bytes."""

    pointer: Node
    start: Node
    size: Node
    public: Node
    secret: Node


def _displaced_pointers(program: list[Function], secrets: set[Node]) -> set[Node]:
    """Finds the pointers to which a secret may have been added."""
    sums = (s for s in walk_program(program) if isinstance(s, Node) and s.op == "add" and s.type.is_pointer)
    return derived_pointers(program, (node for node in sums if node.args[1] in secrets))


class _Scanning(Rewriter):
    def __init__(self, secrets: set[Node], displaced: set[Node]) -> None:
        super().__init__()
        self._secrets, self._displaced = secrets, displaced

    def parts(self, old: Node) -> list[tuple[Type, str]]:
        return super().parts(old) + ([(old.type, ""), *[(SIZE, "")] * 3] if old.type.is_pointer else [])

    def _buffer(self, start: Node, size: Node) -> Values:
        return [start, start, size, self.b.const(SIZE, 0), self.b.const(SIZE, 0)]

    def floating(self, old: Node) -> Values:
        (new,) = super().floating(old)
        size = old.attr.size if old.op == "scratch" else 0
        return self._buffer(new, self.b.const(SIZE, size)) if old.type.is_pointer else [new]

    def rewrite_function(self, old: Function) -> Function:
        if not old.exported:
            return super().rewrite_function(old)
        b, params = self.b, self.b.inputs_like(old.params)
        for position, (before, param) in enumerate(zip(old.params, params, strict=True)):
            if not param.type.is_pointer:
                self.bind([before], [param])
                continue
            size, length = old.extents[position]
            times = b.const(SIZE, 1) if length is None else b.convert(params[length], SIZE)
            self.bind([before], self._buffer(param, b.op("mul", times, size)))
        return replace(old, params=params, body=b.close(self.replay(old.body)))

    def _pointer(self, old: Node) -> Values:
        b = self.b
        if old.op == "select":
            pairs = zip(*map(self.get, old.args[1:]), strict=True)
            return [b.op("select", self.one(old.args[0]), *pair) for pair in pairs]
        pointer, start, size, public, secret = self.get(old.args[0])
        secret = secret if old.args[0] in self._displaced else b.const(SIZE, 0)
        if old.op == "convert":
            return [b.convert(pointer, old.type), b.convert(start, old.type), size, public, secret]
        distance = self.one(old.args[1])
        if old.args[1] in self._secrets:
            return [b.op("add", pointer, distance), start, size, public, b.op("add", secret, distance)]
        return [b.op("add", pointer, distance), start, size, b.op("add", public, distance), secret]

    def _candidates(self, place: _Place, access: Access) -> tuple[Node, int, Node]:
        """Returns the possible offsets from the buffer's start, as the first one, their stride and their number."""
        b, bits = self.b, place.secret.possible_bits
        stride = min(bits & -bits or 1, 1 << _WIDEST_BOUND - 1)
        first, last = b.op("and", place.public, stride - 1), b.op("sub", place.size, access.size)
        if not bits >> _WIDEST_BOUND:
            first = b.op("select", b.op("leu", place.public, place.size), place.public, first)  # it may be negative
            furthest = b.op("add", place.public, bits)
            last = b.op("select", b.op("ltu", furthest, last), furthest, last)
        if access.aligned and stride < (alignment := min(access.size, 4)):
            first, stride = b.op("and", b.op("add", first, alignment - 1), -alignment), alignment
        return first, stride, b.op("add", b.op("shr", b.op("sub", last, first), stride.bit_length() - 1), 1)

    def _scanned(self, old: Node, type: Type, value: Node) -> Node:
        """Emits the loop for one access. `value` is what a store writes, or the initial result of a load."""
        b, place = self.b, _Place(*self.get(old.args[0]))
        first, stride, number = self._candidates(place, old.attr)
        wanted = b.op("add", place.secret, place.public)

        def iteration(index: Node, kept: Values) -> Values:
            offset = b.op("add", b.op("mul", index, stride), first)
            address, is_wanted = b.op("add", place.start, offset), b.op("eq", offset, wanted)
            stored = b.load(type, address, old.attr)
            if old.op == "load":
                return [b.op("select", is_wanted, stored, *kept)]
            b.store(address, b.op("select", is_wanted, value, stored), old.attr)
            return kept

        return b.count(number, [value], iteration)[0]

    def node(self, old: Node) -> Values:
        if old.type.is_pointer:
            return self._pointer(old)
        args = [self.get(arg)[0] for arg in old.args]
        if old.op != "load":
            return [self.b.op(old.op, *args, type=old.type, attr=old.attr)]
        if old.args[0] in self._displaced:
            return [self._scanned(old, old.type, self.b.const(old.type, 0))]
        return [self.b.load(old.type, args[0], old.attr)]

    def store(self, old: Node) -> None:
        address, value = old.args[0], self.one(old.args[1])
        if address in self._displaced:
            self._scanned(old, value.type, value)
        else:
            self.b.store(self.get(address)[0], value, old.attr)


def scan_secret_offsets(program: list[Function]) -> list[Function]:
    secrets = secret_values(program)
    displaced = _displaced_pointers(program, secrets)
    return prune(_Scanning(secrets, displaced).run(program)) if displaced else program
