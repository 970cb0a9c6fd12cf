"""Lets a caller look at the program between the compiler's stages."""

from collections.abc import Callable
from typing import Any

# Takes a stage's name and what it made. Later stages change that in place, so a watch must look at once.
Watch = Callable[[str, Any], None]


def unwatched(stage: str, made: object) -> None:
    pass
