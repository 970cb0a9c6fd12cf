"""Interleaves several iterations of a loop, including the loops and routines inside it. Each one is a "lane"."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import groupby

from kernloom.ir.builder import Builder, Values
from kernloom.ir.nodes import Block, Call, Count, Function, Node, Statement, operands_of, values_of, walk, walk_program
from kernloom.ir.rewrite import Rewriter
from kernloom.passes.options import Options
from kernloom.passes.unroll import Unroller


def _parts(statement: Statement) -> list[Statement]:
    """Returns a statement and every statement that it contains or calls."""
    own = list(walk(Block([statement])))
    return [*own, *walk_program([part.callee for part in own if isinstance(part, Call)])]


def _contains(statement: Statement, op: str) -> bool:
    return any(isinstance(part, Node) and part.op == op for part in _parts(statement))


def _sharing_memory(loop: Count) -> set[Statement]:
    """Finds the statements that access writable memory at a loop-invariant address, if any of them stores.

    Accesses anywhere in a scratch buffer then count too, since each iteration may fill it anew.
    """
    moving, in_scratch = {loop.index, *loop.carried}, set[Node]()
    for part in walk(loop.body):
        moving.update([] if moving.isdisjoint(operands_of(part)) else values_of(part))
        if any(operand.op == "scratch" or operand in in_scratch for operand in operands_of(part)):
            in_scratch.update(value for value in values_of(part) if value.type.is_pointer)

    def accessing(is_place: Callable[[Node], bool]) -> set[Statement]:
        accesses = (s for s in loop.body.statements if _contains(s, "load") or _contains(s, "store"))
        return {s for s in accesses if any(is_place(x) for part in walk(Block([s])) for x in operands_of(part))}

    found = accessing(lambda operand: operand.type.kind == "pointer" and operand not in moving)
    if not any(_contains(statement, "store") for statement in found):
        return set()
    return found | accessing(in_scratch.__contains__)


def _recurrence(loop: Count) -> set[Statement]:
    """Finds the statements on the loop-carried dependences, which cannot be interleaved."""
    read = {operand for part in walk(loop.body) for operand in operands_of(part)} | set(loop.body.yields)
    needed = {value for variable, value in zip(loop.carried, loop.body.yields, strict=True) if variable in read}
    found, has_load, has_store = set[Statement](), False, False
    sharing = _sharing_memory(loop)
    for statement in reversed(loop.body.statements):
        loads, stores = _contains(statement, "load"), _contains(statement, "store")
        keeps_order = statement in sharing or (stores and (has_load or has_store)) or (loads and has_store)
        if keeps_order or not needed.isdisjoint(values_of(statement)):
            found.add(statement)
            needed.update(operand for part in walk(Block([statement])) for operand in operands_of(part))
            has_load, has_store = has_load or loads, has_store or stores
    return found


class _Interleaver(Unroller):
    def __init__(self, program: list[Function], alternates: bool) -> None:
        super().__init__(program)
        self._alternates = alternates
        self._widened: dict[tuple[Function, int, tuple[bool, ...]], Function] = {}

    def count(self, old: Count) -> Values:
        if old.interleave == 1:
            return Rewriter.count(self, old)
        return super().count(replace(old, unroll=old.interleave, interleave=1))

    def iterations(self, old: Count, first: Node, number: int, carried: Values) -> Values:
        self.budget.spend(lambda: old.origin.where, number * len(_parts(old)))
        lanes, recurrence = [self.fork() for _ in range(number)], _recurrence(old)
        early = {value for statement in recurrence for value in values_of(statement)}
        late = {value for statement in old.body.statements for value in values_of(statement)} - early
        for offset, lane in enumerate(lanes):
            lane.bind([old.index, *old.carried], [self.b.op("add", first, offset), *carried])
            lane.replay(Block([statement for statement in old.body.statements if statement in recurrence]))
            # No iteration reads the variable that carries a late value, so its old value can serve.
            carried = [c if y in late else lane.one(y) for c, y in zip(carried, old.body.yields, strict=True)]
        self._together(lanes, [statement for statement in old.body.statements if statement not in recurrence])
        return lanes[-1].get_all(old.body.yields) if lanes else carried

    def _nodes_together(self, lanes: Sequence[Rewriter], nodes: Sequence[Node]) -> None:
        """Emits pure nodes lane by lane, which needs the fewest registers. Lanes share a load from the same address."""
        loaded: dict[tuple[Node, ...], Values] = {}
        for lane in lanes:
            for node in nodes:
                lane.b.origin = node.origin
                if node.op != "load":
                    lane.statement(node)
                    continue
                if (key := (node, lane.one(node.args[0]))) not in loaded:
                    loaded[key] = lane.node(node)
                lane.bind([node], loaded[key])

    def _together(self, lanes: Sequence[Rewriter], statements: Sequence[Statement]) -> None:
        def is_shared(*olds: Node) -> bool:
            return all(lane.get_all(olds) == lanes[0].get_all(olds) for lane in lanes)

        def stretch(statement: Statement) -> object:
            return statement.origin.step if isinstance(statement, Node) and not self._alternates else statement

        for _, (statement, *more) in groupby(statements if lanes else (), stretch):
            lanes[0].b.origin = statement.origin
            match statement:
                case Node():
                    self._nodes_together(lanes, [statement, *(node for node in more if isinstance(node, Node))])
                case Count() if is_shared(statement.start, statement.stop) and not _contains(statement, "store"):
                    self._count_together(lanes, statement)
                case Call() if len(lanes) > 1 and not (_contains(statement, "store") or statement.callee.stand_in):
                    self._call_together(lanes, statement, tuple(map(is_shared, statement.args)))
                case _:
                    for lane in lanes:
                        lane.statement(statement)

    def _count_together(self, lanes: Sequence[Rewriter], loop: Count) -> None:
        def body(index: Node, carried: Values) -> Values:
            remaining = iter(carried)
            for lane in lanes:
                lane.bind([loop.index], [index])
                lane.bind(loop.carried, remaining)
            self._together(lanes, loop.body.statements)
            return [value for lane in lanes for value in lane.get_all(loop.body.yields)]

        first, initial = lanes[0], [value for lane in lanes for value in lane.get_all(loop.initial)]
        like = replace(loop, carried=loop.carried * len(lanes), interleave=1)
        results = iter(first.new_count(like, first.one(loop.start), first.one(loop.stop), initial, body))
        for lane in lanes:
            lane.bind(loop.results, results)

    def _call_together(self, lanes: Sequence[Rewriter], call: Call, shared: tuple[bool, ...]) -> None:
        callee, key = call.callee, (call.callee, len(lanes), shared)
        if key not in self._widened:
            b, params = Builder(), list[Node]()
            inner: list[Rewriter] = [self.fork(b) for _ in lanes]
            for param, is_shared in zip(callee.params, shared, strict=True):
                for position, lane in enumerate(inner):
                    if position == 0 or not is_shared:
                        params.append(b.input(param.type, param.name))
                    lane.bind([param], params[-1:])
            self._together(inner, callee.body.statements)
            body = b.close([value for lane in inner for value in lane.get_all(callee.body.yields)])
            self._widened[key] = replace(callee, name=f"{callee.name}_x{len(lanes)}", params=params, body=body)
        pairs = zip(call.args, shared, strict=True)
        args = [lane.one(arg) for arg, is_shared in pairs for lane in (lanes[:1] if is_shared else lanes)]
        results = iter(lanes[0].b.call(self._widened[key], args))
        for lane in lanes:
            lane.bind(call.results, results)


def interleave(program: list[Function], options: Options) -> list[Function]:
    return _Interleaver(program, options.schedule == "interleaved").run(program)
