"""Which values depend on a secret."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from kernloom.errors import SourceError
from kernloom.ir.nodes import Branch, Count, Function, Loop, Node, operands_of, reachable, transfers_of, walk


def closure(seeds: Iterable[Node], edges: dict[Node, list[Node]]) -> set[Node]:
    """The seeds, and every node that a path of `edges` leads to from one."""
    found = set(seeds)
    pending = list(found)
    while pending:
        for neighbour in edges.get(pending.pop(), ()):
            if neighbour not in found:
                found.add(neighbour)
                pending.append(neighbour)
    return found


def secret_values(exports: list[Function]) -> set[Node]:
    """Every secret word, and every pointer to one. Scratch memory always counts as secret."""
    seeds = [export.params[position] for export in exports for position in export.secret_params]
    readers: dict[Node, list[Node]] = defaultdict(list)
    for function in reachable(exports):
        for statement in walk(function.body):
            seeds += [operand for operand in operands_of(statement) if operand.op == "scratch"]
            if isinstance(statement, Node) and statement.op != "reveal":
                for arg in statement.args:
                    readers[arg].append(statement)
            for destination, source in transfers_of(statement):
                readers[source].append(destination)
    return closure(seeds, readers)


def refuse_secret_control(exports: list[Function]) -> None:
    secrets = secret_values(exports)
    for function in reachable(exports):
        for statement in walk(function.body):
            deciders = []
            if isinstance(statement, Branch | Loop):
                deciders = [statement.condition]
            elif isinstance(statement, Count):
                deciders = [statement.start, statement.stop]
            if secrets.intersection(deciders):
                raise SourceError(
                    "this branch or loop depends on a secret, which its timing would leak; "
                    "use select(), or reveal() the value if it is public",
                    statement.origin.where,
                )


def indexes_by_secrets(exports: list[Function]) -> bool:
    secrets = secret_values(exports)
    nodes = (s for function in reachable(exports) for s in walk(function.body) if isinstance(s, Node))
    indices = (node.args[-1] for node in nodes if node.op == "lookup" or (node.op == "add" and node.type.is_pointer))
    return not secrets.isdisjoint(indices)
