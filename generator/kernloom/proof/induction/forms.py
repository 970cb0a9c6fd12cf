"""Linear forms over the integers, in which lengths, offsets and loop counters are expressed."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass


def _literal(number: int) -> str:
    return str(number) if number >= 0 else f"(- {-number})"


def nearest_residue(number: int, modulus: int) -> int:
    return (number + modulus // 2) % modulus - modulus // 2


@dataclass(frozen=True, slots=True, order=True)
class Form:
    """A constant plus multiples of atoms. An atom is the solver's name for a variable, a quotient or a choice."""

    constant: int = 0
    parts: tuple[tuple[str, int], ...] = ()  # each atom with its coefficient, sorted and never 0

    @staticmethod
    def of(constant: int, parts: Iterable[tuple[str, int]]) -> Form:
        sums: dict[str, int] = {}
        for atom, coefficient in parts:
            sums[atom] = sums.get(atom, 0) + coefficient
        return Form(constant, tuple(sorted(part for part in sums.items() if part[1])))

    def __add__(self, other: Form | int) -> Form:
        if isinstance(other, int):
            return Form(self.constant + other, self.parts)
        return Form.of(self.constant + other.constant, self.parts + other.parts)

    def __sub__(self, other: Form | int) -> Form:
        return self + other * -1

    def __mul__(self, factor: int) -> Form:
        return Form(self.constant * factor, tuple((atom, c * factor) for atom, c in self.parts if factor))

    @property
    def symbolic(self) -> Form:
        """The form without its constant."""
        return Form(0, self.parts)

    def reduced(self, bits: int) -> Form:
        """Returns the form with the smallest coefficients that is congruent to this one modulo 2^bits."""
        parts = ((atom, nearest_residue(c, 1 << bits)) for atom, c in self.parts)
        return Form(nearest_residue(self.constant, 1 << bits), tuple(part for part in parts if part[1]))

    def substituted(self, values: Mapping[str, Form]) -> Form:
        kept = Form(self.constant, tuple(part for part in self.parts if part[0] not in values))
        return sum((values[atom] * c for atom, c in self.parts if atom in values), kept)

    def __str__(self) -> str:
        """Writes the form in SMT-LIB."""
        addends = [atom if c == 1 else f"(* {_literal(c)} {atom})" for atom, c in self.parts]
        if self.constant or not addends:
            addends.append(_literal(self.constant))
        return addends[0] if len(addends) == 1 else f"(+ {' '.join(addends)})"


ZERO = Form()
