"""Runs a traced export as plain Python, faster than the reference, for long inputs.

It has been through the tracer but through no pass. Short inputs go to the reference itself, so a fault in the
tracer still shows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from typing import Any

from kernloom.ir.limits import endless, iteration_limit
from kernloom.ir.nodes import Block, Branch, Call, Count, Function, Loop, Node, reachable
from kernloom.ir.ops import MEANINGS, signed
from kernloom.spec.model import Export
from kernloom.spec.tracer import Tracer

# The commonest operations are spelt out, since a call would take most of the time.
_SPELT = {"and": "{0} & {1}", "or": "{0} | {1}", "xor": "{0} ^ {1}", "not": "{0} ^ {mask}", "add": "{0} + {1} & {mask}"}
_BY_A_CONSTANT = {
    "shl": "{0} << {1} & {mask}",
    "shr": "{0} >> {1}",
    "ror": "({0} >> {1} | {0} << {bits} - {1}) & {mask}",
}


def _indices(memory: bytearray, where: tuple[str, int], start: int, stop: int) -> range:
    if stop - start > iteration_limit(len(memory)):
        raise endless(iteration_limit(len(memory)), where)
    return range(start, stop)


class _Printer:
    def __init__(self) -> None:
        self.globals: dict[str, Any] = {"signed": signed, **{f"op_{op}": meaning for op, meaning in MEANINGS.items()}}
        self.globals |= {"indices": _indices, "endless": endless, "iteration_limit": iteration_limit}
        self.scratch: dict[Any, int] = {}  # where each buffer lies, below the arguments
        self.scratch_size = 0
        self._names: dict[object, str] = {}

    def name(self, thing: object) -> str:
        return self._names.setdefault(thing, f"v{len(self._names)}")

    def _text(self, node: Node) -> str:
        if node.op != "scratch":
            return str(node.attr) if node.is_floating else self.name(node)
        if node.attr not in self.scratch:
            self.scratch[node.attr], self.scratch_size = self.scratch_size, self.scratch_size + node.attr.size
        return str(self.scratch[node.attr])

    def _list(self, nodes: Iterable[Node]) -> str:
        return "(" + "".join(f"{self._text(node)}, " for node in nodes) + ")"

    def _node(self, node: Node) -> str:
        args, bits, target = [self._text(arg) for arg in node.args], node.args[0].type.bits, self.name(node)
        if node.op in ("load", "store"):
            size, order = node.attr.size, repr("big" if node.attr.order == "big" else "little")
            place = f"memory[{args[0]}:{args[0]} + {size}]"
            if node.op == "store":
                return f"{place} = ({args[1]} & {(1 << 8 * size) - 1}).to_bytes({size}, {order})"
            return f"{target} = int.from_bytes({place}, {order}, signed={node.attr.signed}) & {node.type.mask}"
        if node.op == "lookup":
            self.globals[self.name(node.attr)] = node.attr.values
            return f"{target} = {self.name(node.attr)}[{args[0]}]"
        if node.op == "part":
            self.globals[whole := self.name(node.attr.whole)] = lru_cache(1)(node.attr.whole)  # once for all parts
            return f"{target} = {whole}({', '.join(args)})[{node.attr.number}]"
        if node.op == "convert":
            return f"{target} = {f'signed({args[0]}, {bits})' if node.attr else args[0]} & {node.type.mask}"
        if pattern := (_SPELT if node.args[-1].constant is None else _SPELT | _BY_A_CONSTANT).get(node.op):
            return f"{target} = {pattern.format(*args, bits=bits, mask=node.type.mask)}"
        return f"{target} = op_{node.op}({bits}, {', '.join(args)})"

    def _indented(self, block: Block, into: list[Node]) -> Iterator[str]:
        lines = [*self._block(block), f"{self._list(into)} = {self._list(block.yields)}"]
        return (" " + line for line in lines)

    def _block(self, block: Block) -> Iterator[str]:
        for s in block.statements:
            match s:
                case Node():
                    yield self._node(s)
                case Call():
                    yield f"{self._list(s.results)} = {self.name(s.callee)}(memory, *{self._list(s.args)})"
                case Branch():
                    yield from (f"if {self._text(s.condition)}:", *self._indented(s.then, s.results))
                    yield from ("else:", *self._indented(s.otherwise, s.results))
                case Loop():
                    yield f"{self._list(s.carried)} = {self._list(s.initial)}"
                    yield "for _ in range(iteration_limit(len(memory))):"
                    yield from (*self._indented(s.head, s.results), f" if not {self._text(s.condition)}: break")
                    yield from self._indented(s.tail, s.carried)
                    yield f"else: raise endless(iteration_limit(len(memory)), {s.origin.where!r})"
                case Count():
                    yield f"{self._list(s.carried)} = {self._list(s.initial)}"
                    bounds = self._list([s.start, s.stop])
                    yield f"for {self.name(s.index)} in indices(memory, {s.origin.where!r}, *{bounds}):"
                    yield from self._indented(s.body, s.carried)
                    yield f"{self._list(s.results)} = {self._list(s.carried)}"

    def function(self, function: Function) -> Iterator[str]:
        yield f"def {self.name(function)}(memory, {self._list(function.params)[1:]}:"
        yield from (" " + line for line in (*self._block(function.body), f"return {self._list(function.body.yields)}"))


@lru_cache(maxsize=64)
def shortcut(export: Export) -> tuple[Callable[..., tuple[int, ...]], int]:
    """Returns the export as a function of memory and arguments, and the scratch bytes that it needs at address 0."""
    printer, traced = _Printer(), Tracer({}).export(export)
    source = "\n".join(line for function in reachable([traced]) for line in printer.function(function))
    exec(source, printer.globals)
    return printer.globals[printer.name(traced)], printer.scratch_size
