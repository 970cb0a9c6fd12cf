"""Ends a proof that has run for too long."""

from __future__ import annotations

from math import inf
from time import monotonic

DEFAULT_SECONDS = 600


class OutOfTime(Exception):
    pass


class Deadline:
    def __init__(self, seconds: float = inf) -> None:
        self._seconds, self._end = seconds, monotonic() + seconds

    def check(self) -> None:
        if monotonic() >= self._end:
            raise OutOfTime(f"the time limit of {self._seconds:g} s ran out")

    def allows(self, seconds: float) -> float:
        """Returns `seconds`, capped at the time that is left. Raises OutOfTime if there is none."""
        self.check()
        return max(min(seconds, self._end - monotonic()), 0)
