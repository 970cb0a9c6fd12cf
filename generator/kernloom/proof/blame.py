"""Finds where the code parted from the spec, once a result is known to differ."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from kernloom.symbolic.terms import Term, Value

Bits = Mapping[Term, int]


def _reaching(seeds: Iterable[tuple[Value, int]], terms: Sequence[Term]) -> Bits:
    """For each term, the bits of it that go into the given bits of the seeds."""
    bits: dict[Value, int] = defaultdict(int)
    for value, mask in seeds:
        bits[value] |= mask
    for term in reversed(terms):
        if not (mask := bits.get(term, 0) & term.possible):
            continue
        if term.op == "wires":
            for (source, distance), given in term.attr.runs.items():
                bits[term.args[source]] |= (mask & given) >> distance if distance >= 0 else (mask & given) << -distance
        else:
            for arg in term.args:
                bits[arg] |= mask if term.op in ("and", "or", "xor") else -1
    return {term: bits[term] & term.possible for term in terms if bits.get(term)}


def first_lost(wrong: Value, bits: int, right: Iterable[Value], terms: Sequence[Term]) -> Term | None:
    """The first term that goes into the wrong bits, and into nothing that both sides have."""
    needed, safe = _reaching([(wrong, bits)], terms), _reaching(((value, -1) for value in right), terms)
    lost = (term for term, mask in needed.items() if mask & ~safe.get(term, 0))
    return next((term for term in lost if term.op not in ("unknown", "wires")), None)
