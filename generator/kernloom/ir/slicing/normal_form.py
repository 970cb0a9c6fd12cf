"""The algebraic normal form of a table. A monomial is a mask of the input bits that it multiplies."""

from collections.abc import Sequence


def normal_form(values: Sequence[int]) -> list[int]:
    """Returns a word for each monomial, with its coefficient in each output bit."""
    from sympy.logic.boolalg import anf_coeffs  # SymPy takes a third of a second to import.

    return list(anf_coeffs(values))


def monomials_of(values: Sequence[int], bits: int) -> list[list[int]]:
    """Lists the monomials of each of the lowest `bits` output bits."""
    words = normal_form(values)
    return [[monomial for monomial, word in enumerate(words) if word >> bit & 1] for bit in range(bits)]
