"""Finds the values that a C compiler must know nothing about.

An optimiser that understands a value may branch on it, or compute it with a routine from its library.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

from kernloom.base.graphs import closure
from kernloom.ir.aliases import pointers_into_fixed_memory
from kernloom.ir.nodes import (
    Block,
    Branch,
    Call,
    Count,
    Function,
    Loop,
    Node,
    Statement,
    blocks_of,
    transfers_of,
    values_of,
    walk,
)
from kernloom.ir.ops import BITWISE, COMPARISONS, signed
from kernloom.ir.simplify import amount_of, constant_of

_STEPS = frozenset({"add", "sub", "shl", "shr", "sar"})
_FOLLOWED = _STEPS | {"convert", "not", "select", "mul", "long_mul"}  # The analysis of loops sees through these.


def _is_mask(node: Node) -> bool:
    """Tells whether the operation spreads one bit over a word, as `0 - bit` and `bit - 1` do."""
    if node.op == "sub":
        return node.args[0].constant == 0
    return node.op == "sar" or (node.op == "convert" and node.attr) or constant_of(node, "add") == node.type.mask


def possible_conditions(nodes: Sequence[Node], secrets: set[Node]) -> Iterator[Node]:
    """Yields the secrets in which an optimiser could see a condition, and those from which it could derive one.

    It turns a mask or a single bit into a choice, and the upper bits of a sum into a comparison.
    """
    with_carries: set[Node] = set()
    for node in (node for node in nodes if node in secrets and node.type.kind in ("word", "size")):
        operand = node.args[0]
        is_sum = node.op in ("add", "sub") or (node.op == "load" and node.attr.signed)
        if is_sum or (node.op in BITWISE | {"not", "convert"} and not with_carries.isdisjoint(node.args)):
            with_carries.add(node)
        is_bit = node.possible_bits.bit_count() == 1 and node.op not in ("or", "xor", "select", "shl")
        if is_bit or _is_mask(node) or (node.op == "shr" and amount_of(node) is None):
            yield node
        reads_a_sign = node.op == "sar" or (node.op == "shr" and is_bit)
        reads_a_carry = operand in with_carries and (node.op == "shr" or is_bit)
        if reads_a_sign or reads_a_carry:
            yield operand
        elif node.op in ("mul", "long_mul"):
            yield from secrets.intersection(node.args)


def _adds_a_power_of_two(node: Node) -> bool:
    return signed(constant_of(node, "add") or 0, node.type.bits).bit_count() == 1


def recurrences(statements: Sequence[Statement], secrets: set[Node]) -> Iterator[Node]:
    """Yields a step of each loop variable whose closed form would need a product, a quotient or a bit count.

    A secret counter is among them, since a compiler may test it in place of the loop's own.
    """
    sources: dict[Node, list[Node]] = defaultdict(list)
    for statement in statements:
        if isinstance(statement, Node) and (statement.op in _FOLLOWED or constant_of(statement, "and")):
            sources[statement] += statement.args
        for destination, source in transfers_of(statement):
            sources[destination].append(source)
    for loop in (statement for statement in statements if isinstance(statement, Loop | Count)):
        yields = loop.tail.yields if isinstance(loop, Loop) else loop.body.yields
        earlier = {carried: sources.pop(carried) for carried in loop.carried}  # The search stays in one iteration.
        for carried, following in zip(loop.carried, yields, strict=True):
            if following.op == "input" and any(source.is_floating for source in sources[following]):
                continue  # A variable that a branch resets has no closed form.
            found = closure([following], sources)
            match [node for node in found if node.op in _STEPS]:
                case [step] if carried in step.args:
                    if (step in secrets and not step.type.is_pointer) or not _adds_a_power_of_two(step):
                        yield step
                case [_, *_] if carried in found:
                    yield following
        sources |= earlier


def _may_be_a_product(op: str, word: Node, distance: int, other_distance: int) -> bool:
    """An OR or an XOR of two shifts of a word is their sum if they have no bit in common."""
    return op in ("add", "sub") or not word.possible_bits << distance & word.possible_bits << other_distance


def repeated_terms(nodes: Sequence[Node]) -> Iterator[Node]:
    """Yields each sum whose two operands hold shifts of one word, which an optimiser would make a product."""
    terms: dict[Node, set[tuple[Node, int]]] = {}  # the words that each sum holds, with how far they are shifted

    def terms_of(node: Node) -> set[tuple[Node, int]]:
        return terms.get(node, set() if node.is_floating else {(node, 0)})

    for node in (node for node in nodes if node.type.kind in ("word", "size")):
        if node.op in ("convert", "not"):
            terms[node] = terms_of(node.args[0])
        elif distance := amount_of(node, "shl"):
            inner = {(node.args[0], 0)} if node.args[0].op in BITWISE else terms_of(node.args[0])
            terms[node] = {(word, before + distance) for word, before in inner if before + distance < node.type.bits}
        elif node.op in ("add", "sub", "or", "xor"):
            left, right = (terms_of(arg) | ({(arg, 0)} if arg.op in BITWISE else set()) for arg in node.args)
            if any(a is b and _may_be_a_product(node.op, a, m, n) for a, m in left for b, n in right):
                yield node
                right = set()
            if len(left | right) <= 16:  # An optimiser's own search is shallower.
                terms[node] = left | right


def possible_cases(nodes: Sequence[Node]) -> Iterator[Node]:
    """Yields the comparisons of one word with many constants. They could become a `switch`, which can need a helper."""
    tests: dict[Node, list[Node]] = defaultdict(list)
    for node in (node for node in nodes if node.op in COMPARISONS):
        x, y = node.args
        if x.is_floating or y.is_floating:
            tests[y if x.is_floating else x].append(node)
    for comparisons in tests.values():
        if len({arg.constant for node in comparisons for arg in node.args if arg.is_floating}) > 2:
            yield from comparisons


def possible_copies(functions: Sequence[Function]) -> set[Node]:
    """Finds the stores that could make a loop a call to memset or memcpy, once constants have been propagated."""
    found: set[Node] = set()
    computed: set[Node] = set()  # These can never turn out to be a constant, or a word that was just loaded.
    called_in_a_loop: set[Function] = set()

    def visit(block: Block, varying: set[Node], is_in_a_loop: bool) -> None:
        for statement in block.statements:
            match statement:
                case Node(op="store"):
                    if is_in_a_loop and statement.args[1] not in computed:
                        found.add(statement)
                case Node():
                    if not varying.isdisjoint(statement.args):
                        varying.add(statement)
                    operands = {arg for arg in statement.args if not arg.is_floating}
                    if statement.op not in ("load", "convert") and operands <= varying:
                        computed.add(statement)
                case Branch():
                    visit(statement.then, varying, is_in_a_loop)
                    visit(statement.otherwise, varying, is_in_a_loop)
                    if statement.condition in varying:
                        computed.update(statement.results)
                case Loop() | Count():
                    varying_inside = set(values_of(statement))
                    for inner in blocks_of(statement):
                        visit(inner, varying_inside, True)
                case Call() if is_in_a_loop:
                    called_in_a_loop.add(statement.callee)
            if not isinstance(statement, Node):
                varying.update(statement.results)

    for function in reversed(functions):  # Callers come first.
        pointers = {param for param in function.params if param.type.is_pointer}
        visit(function.body, pointers, function in called_in_a_loop)
    return found


def hidden_counters(functions: Sequence[Function]) -> set[Count]:
    """Finds the loops whose iterations a compiler must not count.

    If the step is no power of two, it would divide. If the loop fills memory of a fixed size, it could unroll it for
    more iterations than fit, and no check could then tell where that dead code writes.
    """
    pointers = pointers_into_fixed_memory([function for function in functions if function.exported])

    def fills_fixed_memory(loop: Count) -> bool:
        stores = (s for s in loop.body.statements if isinstance(s, Node) and s.op == "store")
        return loop.stop.constant is None and any(store.args[0] in pointers for store in stores)

    loops = (statement for function in functions for statement in walk(function.body) if isinstance(statement, Count))
    return {loop for loop in loops if loop.step.bit_count() > 1 or fills_fixed_memory(loop)}
