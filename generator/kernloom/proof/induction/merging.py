"""Merges states that meet at one cut point into a state that covers them all."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cache
from itertools import takewhile

from kernloom.proof.induction.arithmetic import conjunction, disjunction
from kernloom.proof.induction.reading import Reader, Symbols
from kernloom.proof.induction.states import Position, State, words_of
from kernloom.symbolic import wires
from kernloom.symbolic.terms import Term, Value, is_secret, possible_of, wiring_of

Words = Mapping[Position, Sequence[Value]]


def differing(words: Words) -> tuple[Words, Words]:
    """Returns the words that are not the same in all states: those that hold data in any of them, and the others."""
    changed = {position: values for position, values in words.items() if len(set(values)) > 1}
    data = {position: values for position, values in changed.items() if any(map(is_secret, values))}
    return data, {position: values for position, values in changed.items() if position not in data}


@cache
def _places(pattern: wires.Pattern, bits: int) -> list[tuple[int, int]]:
    """Returns the source of each bit, or -1 for a constant, and twice the bit's number plus 1 if it is inverted."""
    codes = pattern.codes + (wires.ZERO,) * (bits - len(pattern.codes))
    return [(wires.place_of(c)[0], 2 * wires.place_of(c)[1] + c % 2) if c > wires.ONE else (-1, c) for c in codes]


def bit_names(value: Value, bits: int) -> list[int]:
    """Returns a number for each bit, which is the same wherever that bit is kept, and odd if it is inverted."""
    pattern, sources = wiring_of(value)
    starts = [2 * wires.WIDTH * (source.index + 1) for source in sources] + [0]
    return [starts[source] + bit for source, bit in _places(pattern, bits)]


def related_bits(symbols: Symbols, words: Words, depth: int) -> dict[Position, Value]:
    """Replaces the bits that differ by unknowns. Two bits that are equal, or opposite, in every state stay so."""
    owners: dict[tuple[int, ...], tuple[Term, int, int]] = {}
    merged = {}
    for position, values in words.items():
        bits = max(possible_of(value) for value in values).bit_length()
        fresh, (pattern, sources) = symbols.data((depth, position), bits), wiring_of(values[0])
        codes, used = [], dict[Term, int]()
        for bit, names in enumerate(zip(*(bit_names(value, bits) for value in values), strict=True)):
            is_inverted = names[0] & 1
            if len(set(names)) > 1:
                key = tuple([name ^ is_inverted for name in names])
                source, source_bit, was_inverted = owners.setdefault(key, (fresh, bit, is_inverted))
                is_inverted ^= was_inverted
            elif names[0] > wires.ONE:
                number, source_bit = wires.place_of(pattern.codes[bit])
                source = sources[number]
            else:
                codes.append(names[0])
                continue
            codes.append(wires.code_of(used.setdefault(source, len(used)), source_bit) | is_inverted)
        merged[position] = symbols.terms.wired(wires.pattern_of(tuple(codes)), list(used))
    return merged


def merged(symbols: Symbols, states: Sequence[State], bits: int) -> State:
    """Joins the arms of earlier branches. Control words lose nothing: each becomes a choice by the arm that ran."""
    if len(states) == 1:
        return states[0]
    arithmetic, depth = symbols.arithmetic, max(state.depth for state in states) + 1
    arm = arithmetic.variable(("arm", depth))
    ran = [arithmetic.is_zero(arm - number) for number in range(len(states))]
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*(state.facts for state in states), strict=False))
    shared = tuple(column[0] for column in columns)
    either = disjunction(conjunction([it, *state.facts[len(shared) :]]) for it, state in zip(ran, states, strict=True))

    data, control = differing(words_of(symbols, states, bits))
    words, readers = related_bits(symbols, data, depth), [Reader(symbols, state.facts) for state in states]
    for position, values in control.items():
        *forms, chosen = (reader.residue(value, position.bits) for reader, value in zip(readers, values, strict=True))
        for condition, form in zip(ran, forms, strict=False):
            chosen = arithmetic.choice(condition, form, chosen)
        words[position] = symbols.control(chosen, position.bits)
    return states[0].with_words(words, facts=(*shared, either), depth=depth)
