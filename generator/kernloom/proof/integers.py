"""Decides a cone of sums and products as an identity of integers, which a SAT solver cannot do in any useful time.

Each word becomes a polynomial in the leaves and in quotients by powers of two, since a field of bits, a wrapped sum and
a carry are all differences of those. Quotients have a normal form, in which the carries of partial sums cancel.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from itertools import groupby, product
from typing import NamedTuple

from kernloom.ir.ops import mask, signed
from kernloom.proof.cones import Cone
from kernloom.symbolic.terms import Term, Value, possible_of
from kernloom.symbolic.wires import ONE, WIDTH, gathered, identity, place_of

Monomial = tuple[int, ...]  # the numbers of its variables, in order
Polynomial = frozenset[tuple[Monomial, int]]  # each monomial with its coefficient, which is not zero
_MOST_WORK = 200_000  # monomials


class _TooLarge(Exception):
    pass


def _constant(value: int) -> Polynomial:
    return Polynomial({((), value)} if value else ())


class _Number(NamedTuple):
    """An integer, with its bounds."""

    value: Polynomial
    least: int
    most: int


class _Word(NamedTuple):
    exact: _Number
    residue: _Number  # which may be negative or too large, but has the same low bits
    bits: int = WIDTH  # how many of those


def _runs(bits: int) -> Iterator[tuple[int, int]]:
    """Yields the start and the end of each run of ones."""
    for is_set, run in groupby(range(bits.bit_length()), lambda position: bits >> position & 1):
        if is_set:
            positions = list(run)
            yield positions[0], positions[-1] + 1


class _Algebra:
    def __init__(self) -> None:
        self._work = 0
        self._variables: dict[object, int] = {}
        self._quotients: dict[int, tuple[Polynomial, int]] = {}  # what each variable that is a quotient stands for
        self._known: dict[tuple[Polynomial, int], Polynomial] = {}  # the quotients that follow from bounds
        self._words: dict[Term, _Word] = {}

    def sum(self, *terms: tuple[Polynomial, int]) -> Polynomial:
        """Adds polynomials, each times a number."""
        total = Counter[Monomial]()
        for polynomial, factor in terms:
            self._work += len(polynomial)
            for monomial, coefficient in polynomial:
                total[monomial] += factor * coefficient
        if self._work > _MOST_WORK:
            raise _TooLarge
        return Polynomial(item for item in total.items() if item[1])

    def _times(self, a: _Number, b: _Number) -> _Number:
        rows = ((Polynomial((tuple(sorted(m + n)), d) for n, d in b.value), c) for m, c in a.value)
        if len(a.value) * len(b.value) > _MOST_WORK:
            raise _TooLarge
        corners = [x * y for x, y in product(a[1:], b[1:])]
        return _Number(self.sum(*rows), min(corners), max(corners))

    def _variable(self, key: object) -> Polynomial:
        return Polynomial({((self._variables.setdefault(key, len(self._variables)),), 1)})

    @staticmethod
    def _divided(dividend: Polynomial, shift: int) -> tuple[Polynomial, Polynomial]:
        """Divides each coefficient by 2^shift, and returns the quotients and the remainders."""
        whole = Polynomial((m, c >> shift) for m, c in dividend if c >> shift)
        return whole, Polynomial((m, c & mask(shift)) for m, c in dividend if c & mask(shift))

    def _floor(self, dividend: Polynomial, shift: int) -> Polynomial:
        """Returns the normal form of `dividend // 2^shift`."""
        whole, rest = self._divided(dividend, shift)
        inner = max((m[0] for m, c in rest if c == 1 and len(m) == 1 and m[0] in self._quotients), default=None)
        if (rest, shift) in self._known:
            part = self._known[rest, shift]
        elif not any(monomial for monomial, _ in rest):
            part = _constant(0)
        elif all(c % 2 == 0 for m, c in rest if m):
            part = self._floor(self._divided(rest, 1)[0], shift - 1)
        elif inner is not None:  # (a // m + b) // n is (a + m * b) // (m * n)
            first, distance = self._quotients[inner]
            part = self._floor(self.sum((first, 1), (rest - {((inner,), 1)}, 1 << distance)), distance + shift)
        else:
            part = self._variable((rest, shift))
            self._quotients[self._variables[rest, shift]] = rest, shift
        return self.sum((whole, 1), (part, 1))

    def _quotient(self, number: _Number, shift: int) -> Polynomial:
        least, most = number.least >> shift, number.most >> shift
        if least == most:
            return _constant(least)
        is_sign = (least, most) == (-1, 0)  # which every longer shift gives too
        return self._floor(number.value, max(number.most, ~number.least).bit_length() if is_sign else shift)

    def _field(self, number: _Number, start: int, end: int) -> _Number:
        value = self.sum((self._quotient(number, start), 1), (self._quotient(number, end), -1 << end - start))
        is_whole = number.least >= 0 and not number.most >> end
        return _Number(value, 0, number.most >> start if is_whole else mask(end - start))

    def _rewired(self, term: Term) -> _Word:
        pattern = term.attr
        terms, most = [(_constant(pattern.inverted), 1)], pattern.inverted
        for (source, distance), bits in pattern.runs.items():
            word, origin = self.word(term.args[source]), term.args[source]
            zeros = mask(WIDTH) & ~possible_of(origin) & ~mask(max(-distance, 0))
            for sign, own in ((1, bits & ~pattern.inverted), (-1, bits & pattern.inverted)):
                taken = own >> distance if distance >= 0 else own << -distance
                for start, end in _runs(taken | zeros):  # bits that are always zero need not end a run
                    if taken & mask(end) >> start << start:
                        end = min(end, word.bits) if start < word.bits else start
                        field = self._field(word.residue, start, end)
                        terms.append((field.value, sign << start + distance))
                        most += field.most << start + distance if sign > 0 else 0
        return self._with_sign(term, _Number(self.sum(*terms), 0, min(most, term.possible)))

    def _with_sign(self, term: Term, exact: _Number) -> _Word:
        """Gives rewired bits a residue that may be negative, if they extend a sign or shift such a number left."""
        codes, first = term.attr.codes, self.word(term.args[0])
        for distance in range(32) if first.residue.least < 0 and first.bits >= 32 else ():
            if term.attr is gathered(identity(possible_of(term.args[0])), tuple(range(-distance, 32 - distance)))[0]:
                return _Word(exact, self._times(first.residue, self._modulo(1 << distance, WIDTH)), 32)
        width = len(codes) + 1 - len(list(next(groupby(reversed(codes)))[1]))  # up to the first copy of the top bit
        if width == len(codes) or codes[-1] <= ONE or codes[-1] & 1 or len(codes) not in (32, WIDTH):
            return _Word(exact, exact)
        source, bit = place_of(codes[-1])
        is_negative = self._field(self.word(term.args[source]).residue, bit, bit + 1).value
        value = self.sum((exact.value, 1), (is_negative, -1 << len(codes)))
        return _Word(exact, _Number(value, -1 << width - 1, mask(width - 1)), len(codes))

    def _modulo(self, value: Value, bits: int) -> _Number:
        """Returns a small number with the same low bits as a word."""
        if isinstance(value, int):
            value = signed(value & mask(bits), bits)
            return _Number(_constant(value), value, value)
        word = self.word(value)
        return word.residue if word.bits >= bits else word.exact

    def _wrapped(self, number: _Number, bits: int) -> _Word:
        return _Word(self._field(number, 0, bits), number, bits)

    def _chosen(self, term: Term) -> _Word | None:
        """Returns an AND with copies of one bit as a product with that bit."""
        for word, copies in (term.args, term.args[::-1]):
            if isinstance(copies, Term) and copies.op == "wires" and copies.attr.codes == copies.attr.codes[:1] * 32:
                negated = self.word(copies).residue
                if negated.least == -1:
                    bit = _Number(self.sum((negated.value, -1)), 0, 1)
                    return self._wrapped(self._times(self._modulo(word, 32), bit), 32)
        return None

    def _meaning(self, term: Term) -> _Word | None:
        if term.op in ("wires", "and"):
            return self._rewired(term) if term.op == "wires" else self._chosen(term)
        if term.op == "ltu":
            a, b = (self.word(arg).exact for arg in term.args)
            if max(a.most, b.most) >> term.attr:
                return None
            below = _Number(self.sum((self._floor(self.sum((a.value, 1), (b.value, -1)), term.attr), -1)), 0, 1)
            return _Word(below, below)
        if term.op not in ("add", "sub", "mul"):
            return None
        a, b = (self._modulo(arg, term.attr) for arg in term.args)
        if term.op == "mul":
            return self._wrapped(self._times(a, b), term.attr)
        b = b if term.op == "add" else _Number(self.sum((b.value, -1)), -b.most, -b.least)
        return self._wrapped(
            _Number(self.sum((a.value, 1), (b.value, 1)), a.least + b.least, a.most + b.most), term.attr
        )

    def word(self, value: Value) -> _Word:
        if isinstance(value, int):
            return _Word(number := _Number(_constant(value), value, value), number)
        if value not in self._words:
            self._learn(value, _Word(number := _Number(self._variable(value), 0, value.possible), number))
        return self._words[value]

    def _learn(self, term: Term, word: _Word) -> None:
        self._words[term] = word
        if not word.exact.most >> 32:  # a comparison finds a carry only if it knows this
            whole, rest = self._divided(word.exact.value, 32)
            if self._floor(word.exact.value, 32):
                self._known[rest, 32] = self.sum((whole, -1))

    def define(self, term: Term) -> None:
        """Gives a term its polynomial. One of any other kind stays a variable."""
        if word := self._meaning(term):
            self._learn(term, word)


def is_proved_as_integers(cone: Cone) -> bool:
    if not any(term.op in ("add", "mul") for term in cone.inner):
        return False
    algebra = _Algebra()
    try:
        for term in cone.inner:
            algebra.define(term)
        first, second = (algebra.word(side).exact for side in cone.sides)
        difference = algebra.sum((first.value, 1), (second.value, -1))
    except _TooLarge:
        return False
    return all(coefficient % (1 << max(first.most, second.most).bit_length()) == 0 for _, coefficient in difference)
