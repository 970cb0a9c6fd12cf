"""Decides any cone with Bitwuzla, or finds values that refute it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any

import psutil

from kernloom.base.errors import KernloomError
from kernloom.proof.cones import Cone
from kernloom.symbolic import lanes
from kernloom.symbolic.terms import Term
from kernloom.symbolic.wires import ONE, WIDTH, place_of

_MEGABYTES = 1200  # for one question. Bitwuzla compares its limit with the memory of the whole process.
_KINDS = {
    "and": "BV_AND", "or": "BV_OR", "xor": "BV_XOR", "add": "BV_ADD", "sub": "BV_SUB", "mul": "BV_MUL",
    "udiv": "BV_UDIV", "shl": "BV_SHL", "shr": "BV_SHR", "sar": "BV_ASHR", "ror": "BV_ROR",
    "eq": "EQUAL", "ltu": "BV_ULT", "lts": "BV_SLT",
}  # fmt: skip


class TimedOut(Exception):
    pass


class _Formula:
    """Translates terms into 64-bit Bitwuzla terms. Constants stay Python ints until they are combined with one."""

    def __init__(self) -> None:
        try:
            import bitwuzla
        except ImportError:
            raise KernloomError(
                "this proof needs Bitwuzla, which has no wheel for this system; build and install it"
            ) from None
        self.module, self.manager = bitwuzla, bitwuzla.TermManager()

    def make(self, kind: str, *operands: Any, indices: Sequence[int] = ()) -> Any:
        return self.manager.mk_term(getattr(self.module.Kind, kind), list(operands), list(indices))

    def word(self, value: Any, bits: int = WIDTH) -> Any:
        if isinstance(value, int):
            return self.manager.mk_bv_value(self.manager.mk_bv_sort(bits), value % (1 << bits))
        return self._bits(value, 0, bits) if bits < WIDTH else value

    def _bits(self, value: Any, start: int, bits: int) -> Any:
        return self.make("BV_EXTRACT", self.word(value), indices=[start + bits - 1, start])

    def _widened(self, value: Any) -> Any:
        return self.make("BV_ZERO_EXTEND", value, indices=[WIDTH - value.sort().bv_size()])

    def is_set(self, value: Any) -> Any:
        return self.make("EQUAL", self.word(value, 1), self.word(1, 1))

    def unknown(self, possible: int) -> Any:
        free = self.manager.mk_const(self.manager.mk_bv_sort(possible.bit_length()))
        return self.make("BV_AND", self._widened(free), self.word(possible))

    def _rewired(self, codes: Sequence[int], inverted: int, sources: list[Any]) -> Any:
        parts: list[Any] = []
        runs = groupby(enumerate(codes), lambda p: (p[1] // 2 - p[0], place_of(p[1])[0]) if p[1] > ONE else None)
        for _, run in runs:  # of constants, or of consecutive bits of one source
            first, *rest = (code for _, code in run)
            (source, bit), length = place_of(first), 1 + len(rest)
            parts.insert(0, self._bits(sources[source], bit, length) if first > ONE else self.word(0, length))
        joined = self.make("BV_CONCAT", *parts) if len(parts) > 1 else parts[0]
        return self.make("BV_XOR", self._widened(joined), self.word(inverted))

    def _chosen(self, index: Any, entries: Sequence[Any], bits: int) -> Any:
        level = [self.word(entry, bits) for entry in entries]
        for bit in range(len(entries).bit_length() - 1):
            is_set = self.make("EQUAL", self._bits(index, bit, 1), self.word(1, 1))
            level = [self.make("ITE", is_set, high, low) for low, high in zip(level[::2], level[1::2], strict=True)]
        return self._widened(level[0])

    def apply(self, term: Term, args: list[Any]) -> Any:
        op, bits = term.op, term.attr if isinstance(term.attr, int) else WIDTH
        if all(isinstance(arg, int) for arg in args):
            return int(lanes.spread(lanes.MEANINGS[op](term.attr, *map(lanes.spread, args)))[0])
        if op == "wires":
            return self._rewired(term.attr.codes, term.attr.inverted, args)
        if op in ("lookup", "pick"):
            return self._chosen(args[0], term.attr.values if op == "lookup" else args[1:], term.possible.bit_length())
        if op == "select":
            return self.make("ITE", self.is_set(args[0]), *map(self.word, args[1:]))
        a, b = (self.word(arg, bits) for arg in args)
        if op == "clmul":
            zero = self.word(0)
            terms = (
                self.make("ITE", self.is_set(self._bits(b, i, 1)), self.make("BV_SHL", a, self.word(i)), zero)
                for i in range(bits // 2)
            )
            return self.make("BV_XOR", *terms)
        if op[:3] in ("min", "max"):
            is_less = self.make(_KINDS["lt" + op[3]], a, b)
            return self._widened(self.make("ITE", is_less, *((a, b) if op[:3] == "min" else (b, a))))
        if op in ("shl", "shr", "sar", "ror"):
            b = self.make("BV_AND", b, self.word(bits - 1, bits))
        result = self.make(_KINDS[op], a, b)
        if op == "udiv":
            result = self.make("ITE", self.make("EQUAL", b, self.word(0, bits)), self.word(0, bits), result)
        if result.sort().is_bool():
            return self.make("ITE", result, self.word(1), self.word(0))
        return self._widened(result)


def counterexample(cone: Cone, seconds: float, fixed: Mapping[Term, int] | None = None) -> dict[Term, int] | None:
    """Returns values of the leaves for which the cone's claim fails, or None if there are none. Raises TimedOut."""
    formula, fixed = _Formula(), fixed or {}
    leaves = {leaf: fixed[leaf] if leaf in fixed else formula.unknown(leaf.possible) for leaf in cone.leaves}
    first, second, given = cone.evaluate(leaves, int, formula.apply)
    bitwuzla, options = formula.module, formula.module.Options()
    options.set(bitwuzla.Option.PRODUCE_MODELS, True)
    options.set(bitwuzla.Option.TIME_LIMIT_PER, 1 + int(1000 * seconds))
    options.set(bitwuzla.Option.MEMORY_LIMIT, (psutil.Process().memory_info().rss >> 20) + _MEGABYTES)
    solver = bitwuzla.Bitwuzla(formula.manager, options)
    solver.assert_formula(formula.is_set(given), formula.make("DISTINCT", formula.word(first), formula.word(second)))
    if (result := solver.check_sat()) == bitwuzla.Result.UNKNOWN:
        raise TimedOut
    if result == bitwuzla.Result.UNSAT:
        return None
    return {leaf: int(solver.get_value(formula.word(value)).value(10)) for leaf, value in leaves.items()}
