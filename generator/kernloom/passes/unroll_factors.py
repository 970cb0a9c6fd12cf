"""Chooses how far to unroll the counted loops that a spec leaves rolled."""

from __future__ import annotations

from kernloom.ir.nodes import Count, Function, Loop, Node, Statement, blocks_of, reachable, walk
from kernloom.passes.options import Options

_MOST_OVER_A_MESSAGE = 8  # iterations; with more, short messages would spend too long in the loop for the remainder


def _trips(loop: Count) -> int | None:
    start, stop = loop.start.constant, loop.stop.constant
    return None if start is None or stop is None else stop - start


def _size(statement: Statement) -> int:
    """Counts the operations of a statement after unrolling."""
    inside = sum(_size(inner) for block in blocks_of(statement) for inner in block.statements)
    return 1 + inside * (
        min(statement.unroll, _trips(statement) or statement.unroll) if isinstance(statement, Count) else 1
    )


def _stays_a_loop(statement: Statement) -> bool:
    if isinstance(statement, Count):
        return (trips := _trips(statement)) is None or trips > statement.unroll
    return isinstance(statement, Loop)


def _is_a_length(bound: Node, function: Function) -> bool:
    """Tells whether a bound grows with an export's argument. Any other may be too small for an unrolled body to run."""
    source = bound.args[0] if bound.op == "shr" else bound
    return function.exported and source in function.params


def _factors(loop: Count, function: Function) -> list[int]:
    """Lists the possible factors. Where the trip count is known, they leave no remainder."""
    if (trips := _trips(loop)) is not None:
        return [factor for factor in range(2, min(trips, 256) + 1) if trips % factor == 0]
    is_long = loop.start.constant is not None and _is_a_length(loop.stop, function)
    return [2, 4, _MOST_OVER_A_MESSAGE] if is_long else []


def choose_unrolling(program: list[Function], options: Options) -> list[Function]:
    """Gives each innermost loop the largest factor that keeps its body within `unroll_to` operations.

    Inner loops go first, since one that is fully unrolled makes the loop around it innermost.
    """
    most = int(options.unroll_to)
    for function in reachable(program) if most else ():
        for loop in reversed([statement for statement in walk(function.body) if isinstance(statement, Count)]):
            if loop.step == loop.unroll == 1 and not any(map(_stays_a_loop, walk(loop.body))):
                size = _size(loop)
                loop.unroll = max((factor for factor in _factors(loop, function) if factor * size <= most), default=1)
    return program
