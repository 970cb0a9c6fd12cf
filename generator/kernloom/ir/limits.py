"""Limits on how far a spec may expand, and on how long its loops may run."""

from __future__ import annotations

from collections.abc import Callable

from kernloom.base.errors import SourceError

MOST_OPERATIONS = 100_000  # at any stage of the compiler
_ITERATIONS, _ITERATIONS_PER_BYTE = 100_000, 16


class Budget:
    """Counts the operations of one trace or one pass, and raises an error when there are too many."""

    def __init__(self) -> None:
        self._left = MOST_OPERATIONS

    def spend(self, where: Callable[[], tuple[str, int]], operations: int = 1) -> None:
        self._left -= operations
        if self._left < 0:
            raise SourceError(
                f"the spec expands to more than {MOST_OPERATIONS:,} operations, which is the limit; "
                "repeat with count() instead of Python's `for`, or unroll and inline less",
                where(),
            )


def iteration_limit(buffer_bytes: int) -> int:
    return _ITERATIONS + _ITERATIONS_PER_BYTE * buffer_bytes


def endless(limit: int, where: tuple[str, int] | None = None) -> SourceError:
    return SourceError(f"this loop runs more than {limit:,} iterations, the limit for buffers of this size", where)
