"""Clearing memory that held secrets."""

from kernloom.spec import *


def zero(place: Pointer, elements: Word | int) -> None:
    for i in count(elements):
        place[i] = 0


def offer_wipe() -> None:
    @export(context=Output("size", untyped=True), size=Length(), secondary=True)
    def wipe(context: Pointer, size: Word) -> None:
        """Zeroes a context, a stream that is given up, or anything else, in a way that no compiler removes."""
        zero(context, size)
