"""The condition flags. Each is worked out only if something asks for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from kernloom.symbolic.terms import Terms, Value
from kernloom.targets.thumb2.operands import CONDITIONS, OPPOSITE

Flag = Callable[[], Value]
# After a subtraction, a condition is one comparison, with its operands in order or exchanged.
_COMPARISONS = {"eq": ("eq", 1), "lo": ("ltu", 1), "hi": ("ltu", -1), "lt": ("lts", 1), "gt": ("lts", -1)}


class Flags(NamedTuple):
    n: Flag
    z: Flag
    c: Flag
    v: Flag
    compared: tuple[Value, Value] | None = None

    def holds(self, terms: Terms, condition: str) -> Value:
        if self.compared and condition in _COMPARISONS:
            op, direction = _COMPARISONS[condition]
            return terms.op(op, 32, *self.compared[::direction])
        if self.compared and OPPOSITE[condition] in _COMPARISONS:
            return terms.op("xor", 1, self.holds(terms, OPPOSITE[condition]), 1)
        return self._by_cases(terms, condition, ())

    def _by_cases(self, terms: Terms, condition: str, known: tuple[bool, ...]) -> Value:
        """By the table's own meaning of the condition, one flag at a time."""
        if len(known) == 4:
            return int(CONDITIONS[condition](*known))
        yes, no = (self._by_cases(terms, condition, (*known, value)) for value in (True, False))
        return yes if yes == no else terms.select(self[len(known)](), yes, no)  # type: ignore[misc, operator]

    def after_logic(self, terms: Terms, result: Value, carry: Flag | None) -> Flags:
        return Flags(lambda: terms.field(result, 31, 1), lambda: terms.op("eq", 32, result, 0), carry or self.c, self.v)

    def where(self, terms: Terms, guard: Value, others: Flags) -> Flags:
        """These if `guard` holds, and else the others."""

        def merged(mine: Flag, theirs: Flag) -> Flag:
            value = terms.select(guard, mine(), theirs())
            return lambda: value

        return Flags(
            merged(self.n, others.n), merged(self.z, others.z), merged(self.c, others.c), merged(self.v, others.v)
        )


def flags_of_sum(terms: Terms, a: Value, b: Value, carry: Value, result: Value) -> Flags:
    def carried() -> Value:
        return terms.select(carry, terms.op("leu", 32, result, a), terms.op("ltu", 32, result, a))

    def overflowed() -> Value:
        return terms.field(terms.op("and", 32, terms.op("xor", 32, a, result), terms.op("xor", 32, b, result)), 31, 1)

    return Flags(lambda: terms.field(result, 31, 1), lambda: terms.op("eq", 32, result, 0), carried, overflowed)


def flags_of_difference(terms: Terms, a: Value, b: Value, result: Value) -> Flags:
    def overflowed() -> Value:
        return terms.op("xor", 1, terms.op("lts", 32, a, b), terms.field(result, 31, 1))

    negative = lambda: terms.field(result, 31, 1)  # noqa: E731
    return Flags(negative, lambda: terms.op("eq", 32, a, b), lambda: terms.op("leu", 32, b, a), overflowed, (a, b))
