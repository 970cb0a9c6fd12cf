"""Defers the last rotation of a loop-carried word to the next iteration, whose readers shift it for free."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from kernloom.ir.builder import Values
from kernloom.ir.nodes import Block, Count, Function, Node
from kernloom.ir.ops import BITWISE, COMPARISONS
from kernloom.ir.rewrite import Rewriter
from kernloom.ir.simplify import amount_of
from kernloom.passes.options import WordMachine

_ATTEMPTS = 3


def _rotations_paid(body: Block) -> int:
    """Counts the rotations that need an instruction of their own, because no reader can absorb them."""
    paid = {value for value in body.yields if amount_of(value, "ror")}
    for node in (statement for statement in body.statements if isinstance(statement, Node)):
        shifted = [arg for arg in node.args if amount_of(arg) is not None]
        has_shifter = node.op in BITWISE | COMPARISONS | {"add", "sub", "not"}
        paid.update(arg for arg in shifted[: -1 if has_shifter else None] if arg.op == "ror" and node.op != "ror")
    return len(paid)


class _Deferral(Rewriter):
    def _rotated(self, values: Sequence[Node], amounts: Sequence[int], sign: int = 1) -> Values:
        pairs = zip(values, amounts, strict=True)
        return [self.b.op("ror", value, sign * by % value.type.bits) if by else value for value, by in pairs]

    def _deferred_iteration(self, old: Count, amounts: Sequence[int], index: Node, carried: Values) -> Values:
        return self._rotated(self.iteration(old, index, self._rotated(carried, amounts)), amounts, -1)

    def _best_amounts(self, old: Count) -> list[int]:
        """Chooses each word's deferred rotation. Each attempt also defers what the previous one left at its end."""
        amounts, attempts = [0] * len(old.carried), []
        for _ in range(_ATTEMPTS):
            index, *carried = self.b.inputs_like([old.index, *old.carried])
            body = self.b.block(partial(self._deferred_iteration, old, amounts, index, carried))
            attempts.append((_rotations_paid(body), amounts))
            pairs = zip(amounts, body.yields, strict=True)
            amounts = [(amount + (amount_of(value, "ror") or 0)) % value.type.bits for amount, value in pairs]
        return min(attempts, key=lambda attempt: attempt[0])[1]

    def count(self, old: Count) -> Values:
        is_straight = all(isinstance(statement, Node) for statement in old.body.statements)
        if not is_straight or not any(amount_of(value, "ror") for value in old.body.yields):
            return super().count(old)
        amounts = self._best_amounts(old)
        self.b.origin = old.origin
        initial = self._rotated(self.get_all(old.initial), amounts, -1)
        body = partial(self._deferred_iteration, old, amounts)
        return self._rotated(self.new_count(old, self.one(old.start), self.one(old.stop), initial, body), amounts)


def defer_rotations(program: list[Function], machine: WordMachine) -> list[Function]:
    return _Deferral(machine.size_type, has_shifter=True).run(program) if machine.has_shifter else program
