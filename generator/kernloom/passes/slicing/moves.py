"""Moves bits among 32-bit words, in whichever way takes the machine the fewest instructions."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache, partial, reduce

from kernloom.base.graphs import closure
from kernloom.ir.builder import Builder, Values
from kernloom.ir.nodes import U32, Node
from kernloom.ir.ops import MEANINGS, SHIFTS
from kernloom.ir.rewrite import Body
from kernloom.ir.slicing.operations import NOWHERE, WORD, Sources
from kernloom.passes.options import WordMachine
from kernloom.passes.slicing.networks import Exchange, Network, Rotation, networks_for

_WITHIN_BYTES = 24  # the bits of an index that a byte swap inverts


def _exchange(b: Builder, words: Values, step: Exchange) -> None:
    high, low, distance, mask = words[step.high], words[step.low], step.distance, step.mask
    lowered = b.op("shr", high, distance)
    if step.high == step.low and mask | mask << distance == U32.mask:
        words[step.low] = b.op("or", b.op("and", lowered, mask), b.op("shl", b.op("and", low, mask), distance))
    elif (distance, mask) == (16, 0xFFFF):  # whole fields move, which most machines insert directly
        words[step.high] = b.op("or", b.op("and", high, mask), b.op("shl", low, distance))
        words[step.low] = b.op("or", b.op("and", low, ~mask), lowered)
    else:
        change = b.op("and", b.op("xor", low, lowered), mask)
        words[step.low] = b.op("xor", low, change)
        words[step.high] = b.op("xor", words[step.high], b.op("shl", change, distance))


def exchanged(b: Builder, operands: Values, steps: Iterable[Exchange | Rotation]) -> Values:
    """Emits the steps of a network, and returns the words after them."""
    words = list(operands)
    for step in steps:
        if isinstance(step, Rotation):
            words[step.word] = b.op("ror", words[step.word], step.distance)
        else:
            _exchange(b, words, step)
    return words


def _by_network(network: Network, b: Builder, operands: Values) -> Values:
    words = exchanged(b, operands, network.steps)
    return [words[result] for result in network.results]


def _piece(b: Builder, word: Node, distance: int, mask: int, prefers_rotation: bool) -> Node:
    """Extracts the `mask` bits of a word, and rotates them right."""
    if distance and mask == U32.mask >> distance << distance:
        return b.op("shr", word, distance)
    if distance and mask == (1 << distance) - 1:
        return b.op("shl", word, WORD - distance)
    masked = b.op("and", word, mask)
    if prefers_rotation or 0 < mask % (1 << distance) < mask:
        return b.op("ror", masked, distance)
    return b.op("shr", masked, distance) if mask >> distance else b.op("shl", masked, WORD - distance)


def _by_masks(sources: Sources, prefers_rotation: bool, b: Builder, words: Values) -> Values:
    """Builds each result from masked pieces. A piece has the bits that move from one word by the same distance."""
    results = []
    for start in range(0, len(sources), WORD):
        masks = Counter[tuple[int, int]]()
        for position, source in enumerate(sources[start : start + WORD]):
            if source != NOWHERE:
                masks[(source - position) % WORD, source // WORD] |= 1 << source % WORD
        pieces = (_piece(b, words[word], by, mask, prefers_rotation) for (by, word), mask in sorted(masks.items()))
        results.append(reduce(partial(b.op, "or"), pieces, b.const(U32, 0)))
    return results


def _after_byte_swaps(method: Body, b: Builder, words: Values) -> Values:
    return method(b, [b.op("bswap", word) for word in words])


def _methods(sources: Sources, words: int, machine: WordMachine) -> Iterator[Body]:
    yield partial(_by_masks, sources, machine.has_shifter)
    if sorted(sources) == list(range(WORD * words)):
        yield from (partial(_by_network, network) for network in dict.fromkeys(networks_for(sources)))


def _is_small(constant: int, machine: WordMachine) -> bool:
    """Whether a constant is likely to fit into an instruction as an immediate."""
    if not machine.has_shifter:
        return constant < 256
    repeats = constant == MEANINGS["ror"](WORD, constant, 16) and constant.bit_count() <= 16
    return repeats or constant < 256 * (constant & -constant)


def _cost(method: Body, words: int, machine: WordMachine) -> int:
    """Estimates a method's cost in quarters of an instruction, since a shifted operand is not always free."""
    b = Builder(has_shifter=machine.has_shifter)
    block = b.close(method(b, [b.input(U32) for _ in range(words)]))
    operands = {node: list(node.args) for node in block.statements if isinstance(node, Node)}
    nodes = closure(block.yields, operands) & operands.keys()
    masks = {node.args[1].attr for node in nodes if node.op == "and"}
    return 8 * sum(not (_is_small(mask, machine) or _is_small(mask ^ U32.mask, machine)) for mask in masks) + sum(
        1 if machine.has_shifter and node.op in SHIFTS else 12 if node.op in machine.lacks else 4 for node in nodes
    )


@cache
def _best_method(sources: Sources, words: int, machine: WordMachine) -> Body:
    methods = list(_methods(sources, words, machine))
    if _cost(methods[0], words, machine) <= 4 * words:
        return methods[0]
    if machine.is_processor and "bswap" not in machine.lacks:
        swapped = tuple(source if source == NOWHERE else source ^ _WITHIN_BYTES for source in sources)
        methods += [partial(_after_byte_swaps, method) for method in _methods(swapped, words, machine)]
    return min(methods, key=lambda method: _cost(method, words, machine))


def _groups(needs: list[set[int]]) -> list[tuple[list[int], list[int]]]:
    """Splits the results into groups that share no operand, and returns the results and the operands of each."""
    groups: list[tuple[list[int], set[int]]] = []
    for result, operands in enumerate(needs):
        joined = [group for group in groups if group[1] & operands]
        groups = [group for group in groups if group not in joined]
        results = [other for others, _ in joined for other in others]
        groups.append((sorted([*results, result]), operands.union(*(theirs for _, theirs in joined))))
    return [(results, sorted(operands)) for results, operands in groups]


@cache
def _plan(sources: Sources, machine: WordMachine) -> list[tuple[list[int], list[int], Body]]:
    rows = [sources[start : start + WORD] for start in range(0, len(sources), WORD)]
    plan = []
    for results, operands in _groups([{source // WORD for source in row if source != NOWHERE} for row in rows]):
        own = tuple(
            source if source == NOWHERE else operands.index(source // WORD) * WORD + source % WORD
            for result in results
            for source in rows[result]
        )
        plan.append((results, operands, _best_method(own, len(operands), machine)))
    return plan


def move_bits(b: Builder, words: Values, sources: Sources, machine: WordMachine) -> Values:
    """Emits code after which bit i of the results is bit `sources[i]` of the words."""
    moved: dict[int, Node] = {}
    for results, operands, method in _plan(sources, machine):
        moved |= zip(results, method(b, [words[operand] for operand in operands]), strict=True)
    return [moved[result] for result in sorted(moved)]
