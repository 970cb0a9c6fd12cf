"""Joins two consecutive products of 16-bit numbers in a sum, for a machine that computes both in one instruction."""

from __future__ import annotations

from typing import NamedTuple

from kernloom.ir.builder import Values
from kernloom.ir.nodes import U32, Function, Node, Part, uses_in, walk_program
from kernloom.ir.ops import digits_of, signed
from kernloom.ir.rewrite import Rewriter
from kernloom.ir.simplify import amount_of, signed_width
from kernloom.passes.access import is_strict
from kernloom.passes.factor_loads import share_factor_loads
from kernloom.passes.options import Options, WordMachine
from kernloom.passes.products import LongMultiply, factors_of, has_products
from kernloom.passes.prune import prune


class DualMultiply(NamedTuple):
    """Multiplies the signed halves of `x` by those of `y`, and adds both products to a number of one or two words."""

    name: str  # "dual", or "crossed dual" if the halves of `y` are exchanged first

    def __call__(self, *operands: int) -> list[int]:
        x, y, *addend = operands
        xs, ys = ([signed(half, 16) for half in digits_of(word, 16, 2)] for word in (x, y))
        first, second = ys if self == _STRAIGHT else ys[::-1]
        total = xs[0] * first + xs[1] * second + sum(word << 32 * i for i, word in enumerate(addend))
        return digits_of(total, 32, len(addend))

    def __str__(self) -> str:
        return f"{self.name} multiply and add"


_STRAIGHT, CROSSED = DualMultiply("dual"), DualMultiply("crossed dual")


class Half(NamedTuple):
    word: Node
    is_upper: bool


def half_of(node: Node) -> Half | None:
    """Returns where a signed 16-bit number lies, if `node` is one."""
    if amount_of(node, "sar") == 16:
        shifted = node.args[0]
        return Half(shifted.args[0], False) if amount_of(shifted, "shl") == 16 else Half(shifted, True)
    return Half(node, False) if signed_width(node) <= 16 else None


class _Step(NamedTuple):
    """One product of halves that is added to a number, whose words are `addend`."""

    x: Half
    y: Half
    addend: tuple[Node, ...]


def _number(node: Node) -> int:
    return node.attr.number if node.op == "part" else 0


class _Pairing(Rewriter):
    def __init__(self, program: list[Function], machine: WordMachine) -> None:
        super().__init__(machine.size_type)
        self._uses = uses_in(program)
        # The steps that have no partner yet, with their depth in loops.
        self._single: dict[Node, tuple[int, _Step]] = {}

    def _step(self, old: Node) -> _Step | None:
        choices: list[tuple[tuple[Node, ...], tuple[Node, ...]]] = []
        if old.op == "part" and old.attr.whole == LongMultiply(is_signed=True):
            choices = [(old.args[:2], old.args[2:])]
        elif old.op == "mul":
            choices = [(old.args, (self.b.const(U32, 0),))]
        elif old.op == "add":
            choices = [
                (m.args, (rest,)) for rest, m in (old.args, old.args[::-1]) if m.op == "mul" and self._uses[m] == 1
            ]
        for factors, addend in choices:
            x, y = map(half_of, factors)
            if x and y:
                return _Step(x, y, addend)
        return None

    def _packed(self, first: Half, second: Half) -> Half | None:
        """Returns where `first` lies in one word that also holds `second`, if that takes at most one instruction."""
        b, x, y = self.b, self.one(first.word), self.one(second.word)
        if x.constant is not None and y.constant is not None:
            return Half(b.const(U32, x.constant & 0xFFFF | y.constant << 16), False)
        if first.is_upper == second.is_upper:
            return None
        lower, upper = (y, x) if first.is_upper else (x, y)
        word = x if x is y else b.op("or", b.op("and", lower, 0xFFFF), b.op("and", upper, 0xFFFF0000))
        return Half(word, first.is_upper)

    def _joined(self, first: _Step, second: _Step, number: int) -> Node | None:
        for other_x, other_y in (second[:2], second[1::-1]):
            pairs = (first.x, other_x), (first.y, other_y)
            if any(a.word is b.word or (a.word.is_floating and b.word.is_floating) for a, b in pairs):
                x, y = (self._packed(*pair) for pair in pairs)
                if x and y:
                    how = _STRAIGHT if x.is_upper == y.is_upper else CROSSED
                    return self.b.op("part", x.word, y.word, *self.get_all(first.addend), attr=Part(how, number))
        return None

    def _before(self, step: _Step) -> _Step | None:
        """Returns the step whose whole result this one adds to, if nothing else needs that and it has no partner."""
        found = [self._single.get(word) for word in step.addend]
        if not found[0] or found.count(found[0]) < len(found) or found[0][0] != self.loop_depth:
            return None
        is_whole = list(map(_number, step.addend)) == list(range(len(found[0][1].addend)))
        # Each word of a long sum is read by both parts of the next step.
        return found[0][1] if is_whole and all(self._uses[word] <= len(found) for word in step.addend) else None

    def node(self, old: Node) -> Values:
        if old.type.kind == "word" and (step := self._step(old)):
            if (first := self._before(step)) and (both := self._joined(first, step, _number(old))):
                return [both]
            self._single[old] = self.loop_depth, step
        return super().node(old)


def pair_products(program: list[Function], options: Options, machine: WordMachine) -> list[Function]:
    """Run it once addresses are offsets from a base, so that neighbouring factors can be loaded together."""
    is_dual = "dual multiply" in machine.extras
    if not has_products(program):
        return program
    program = share_factor_loads(prune(program), machine, may_merge=is_dual and not is_strict(options, machine))
    if is_dual and any(all(map(half_of, pair)) for pair in map(factors_of, walk_program(program)) if pair):
        return _Pairing(program, machine).run(program)
    return program
