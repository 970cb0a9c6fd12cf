"""The intermediate form as text. Two programs with the same text compile to the same instructions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from zlib import crc32

from kernloom.ir.nodes import (
    Access,
    Block,
    Call,
    Count,
    Function,
    Node,
    Statement,
    Table,
    blocks_of,
    operands_of,
    reachable,
    values_of,
)


def _table(table: Table) -> str:
    return f"{table.name}[{len(table.values)} x u{table.bits}, crc {crc32(repr(table.values).encode()):08x}]"


class _Names(dict[Node, str]):
    def __missing__(self, node: Node) -> str:
        if node.op in ("const", "table"):
            return hex(node.attr) if node.op == "const" else _table(node.attr)
        name = f"scratch[{node.attr.size}]" if node.op == "scratch" else node.name
        self[node] = f"{name}%{len(self)}"
        return self[node]

    def join(self, nodes: Sequence[Node]) -> str:
        return ", ".join(self[node] for node in nodes)


def _verb(statement: Statement, functions: dict[Function, str]) -> str:
    match statement:
        case Node(attr=Access(size, order, is_aligned, is_signed)):
            return f"{statement.op}.{8 * size}.{order}" + ".aligned" * is_aligned + ".signed" * is_signed
        case Node(attr=Table() as table):
            return f"{statement.op} {_table(table)}"
        case Node():
            return f"{statement.op}.{statement.type.bits}" + ".signed" * (statement.attr is True)
        case Call():
            return functions[statement.callee]
        case Count():
            factors = {"step": statement.step, "unroll": statement.unroll, "interleave": statement.interleave}
            return "count" + "".join(f".{name}{factor}" for name, factor in factors.items() if factor != 1)
    return type(statement).__name__.lower()


def _lines(block: Block, names: _Names, functions: dict[Function, str], indent: str) -> Iterator[str]:
    step = ""
    for statement in block.statements:
        if statement.origin.step != step:
            step = statement.origin.step
            yield f"{indent}# {step or '(no step)'}"
        verb = _verb(statement, functions)
        yield f"{indent}{names.join(values_of(statement))} = {verb} {names.join(operands_of(statement))}"
        for inner in blocks_of(statement):
            yield from _lines(inner, names, functions, indent + "  ")
    yield f"{indent}yield {names.join(block.yields)}"


def show(exports: list[Function]) -> str:
    lines, functions = [], dict[Function, str]()
    for function in reachable(exports):
        names, is_taken = _Names(), function.name in functions.values()
        functions[function] = function.name + f".{len(functions)}" * is_taken
        lines += [
            f"{functions[function]}({names.join(function.params)})" + ", which has a stand-in" * bool(function.stand_in)
        ]
        lines += _lines(function.body, names, functions, "  ")
    return "\n".join(lines)
