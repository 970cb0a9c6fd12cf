"""Lets a long command report its progress."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]  # what it is doing, how much of that is done, and how much there is


def silent(title: str, done: int, total: int) -> None:
    pass
