"""Lets one copy of a routine serve the callers of its other copies, which differ only in their read-only pointers."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from kernloom.base.graphs import closure
from kernloom.ir.nodes import (
    Block,
    Branch,
    Call,
    Count,
    Function,
    Loop,
    Node,
    Statement,
    blocks_of,
    reachable,
    walk_program,
)
from kernloom.ir.secrecy import data_flow, secret_values


def _timing_values(program: list[Function]) -> Iterator[Node]:
    """Yields the conditions, the bounds and the indices, for which it matters whether they are secret."""
    for statement in walk_program(program):
        match statement:
            case Branch() | Loop():
                yield statement.condition
            case Count():
                yield from (statement.start, statement.stop)
            case Node() if statement.op == "lookup" or (statement.op == "add" and statement.type.is_pointer):
                yield statement.args[-1]


def _harmless(exports: list[Function], copies: Mapping[Function, Function]) -> dict[Function, Function]:
    """Returns the merges that let no secret reach a branch or an address that is public so far."""
    program = [*exports, *copies.values()]
    flow, secrets = data_flow(program, lambda node: node.op != "reveal"), secret_values(program)
    public, merges = {*_timing_values(exports)} - secrets, dict[Function, Function]()
    for copy, kept in copies.items():
        pairs = [*zip(copy.params, kept.params, strict=True), *zip(kept.params, copy.params, strict=True)]
        joined = flow | {param: [*flow.get(param, ()), other] for param, other in pairs}
        if closure(secrets, joined).isdisjoint(public):
            flow, merges[copy] = joined, kept
    return merges


def _redirected(call: Call, callee: Function) -> Iterator[Statement]:
    """Yields a call of another copy. A writable pointer goes in read-only, and is writable again if it comes back."""
    args, results, restored = list[Node](), list[Node](), list[Node]()
    for arg, param in zip(call.args, callee.params, strict=True):
        if arg.type != param.type:
            yield (arg := Node("convert", param.type, (arg,), False, call.origin, arg.name, arg.possible_bits))
        args.append(arg)
    for result, given in zip(call.results, callee.body.yields, strict=True):
        results.append(result if result.type == given.type else replace(result, type=given.type))
        if results[-1] is not result:  # its users stay as they are
            result.op, result.args, result.attr = "convert", (results[-1],), False
            restored.append(result)
    yield Call(callee, args, results, call.origin)
    yield from restored


def _redirect(block: Block, merges: Mapping[Function, Function]) -> None:
    statements = list[Statement]()
    for statement in block.statements:
        for inner in blocks_of(statement):
            _redirect(inner, merges)
        if isinstance(statement, Call) and statement.callee in merges:
            statements += _redirected(statement, merges[statement.callee])
        else:
            statements.append(statement)
    block.statements = statements


def merge_copies(exports: list[Function], copies: Mapping[Function, Function]) -> None:
    """Changes the program in place. `copies` maps a copy to one that takes read-only pointers where it does, and more.

    A copy stays if it is there to keep public data apart from secrets.
    """
    if copies:
        merges = _harmless(exports, copies)
        for function in reachable([*exports, *merges.values()]):
            _redirect(function.body, merges)
