"""The intermediate form as text, for people who work on the passes."""

from __future__ import annotations

from collections.abc import Iterator

from kernloom.ir.nodes import Block, Call, Function, Node, blocks_of, operands_of, reachable, values_of


class _Names(dict[Node, str]):
    def __missing__(self, node: Node) -> str:
        if node.is_floating:
            return hex(node.attr) if node.op == "const" else getattr(node.attr, "name", node.op)
        self[node] = f"{node.name}%{len(self)}"
        return self[node]

    def join(self, nodes: list[Node]) -> str:
        return ", ".join(self[node] for node in nodes)


def _lines(block: Block, names: _Names, indent: str) -> Iterator[str]:
    for statement in block.statements:
        if isinstance(statement, Node):
            verb = f"{statement.op}.{statement.type.bits}"
        else:
            verb = statement.callee.name if isinstance(statement, Call) else type(statement).__name__.lower()
        yield f"{indent}{names.join(values_of(statement))} = {verb} {names.join(operands_of(statement))}"
        for inner in blocks_of(statement):
            yield from _lines(inner, names, indent + "  ")
    yield f"{indent}yield {names.join(block.yields)}"


def show(exports: list[Function]) -> str:
    lines = []
    for function in reachable(exports):
        names = _Names()
        lines += [f"{function.name}({names.join(function.params)})", *_lines(function.body, names, "  ")]
    return "\n".join(lines)
