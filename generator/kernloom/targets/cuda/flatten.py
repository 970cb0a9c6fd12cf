"""Runs a traced cipher on one block of unknown bits. Loops, calls and memory leave no trace in the netlist."""

from __future__ import annotations

from collections.abc import Sequence

from kernloom.base.errors import SourceError
from kernloom.ir.nodes import Block, Branch, Call, Count, Function, Loop, Node, Statement
from kernloom.ir.ops import MEANINGS, digits_of
from kernloom.ir.slicing.operations import CellSubstitution, Gather, Substitution
from kernloom.spec.arguments import InContext
from kernloom.spec.block_cipher import Direction
from kernloom.targets.cuda.arithmetic import Bits, looked_up, number_of, operation, picked
from kernloom.targets.cuda.netlist import ONE, ZERO, Netlist, Rom

Value = int | Bits
_SPACING = 1 << 32  # between buffers
_MOST_INDEX_BITS = 8


class _Flattener:
    def __init__(self, net: Netlist) -> None:
        self._net, self._values = net, dict[Node, Value]()
        self._buffers, self._memory = dict[object, int](), dict[int, Bits]()

    def address(self, buffer: object) -> int:
        return self._buffers.setdefault(buffer, _SPACING * (1 + len(self._buffers)))

    def read(self, address: int, size: int) -> Bits:
        return [bit for at in range(address, address + size) for bit in self._memory.get(at, [ZERO] * 8)]

    def write(self, address: int, bits: Bits) -> None:
        self._memory |= {address + i: bits[8 * i : 8 * i + 8] for i in range(len(bits) // 8)}

    def _value(self, node: Node) -> Value:
        if node.is_floating:
            return self.address(node.attr) if node.constant is None else node.constant
        return self._values[node]

    def _bits(self, node: Node) -> Bits:
        return digits_of(value, 1, node.type.bits) if isinstance(value := self._value(node), int) else value

    def _number(self, node: Node, user: Statement, what: str) -> int:
        if not isinstance(value := self._value(node), int):
            raise SourceError(
                f"{what} depends on the key or the block, so the 32 blocks of a CUDA thread would part ways",
                user.origin.where,
            )
        return value

    def _lookup(self, node: Node) -> Bits:
        """Reads a table, which is first cut down to the entries that the unknown bits of the index can reach."""
        index, values = self._bits(node.args[0]), node.attr.values
        unknown = [i for i, bit in enumerate(index) if bit > ONE and 1 << i < len(values)]
        if len(unknown) > _MOST_INDEX_BITS:
            limit = f"--cpu cuda computes a table by gates, for up to {_MOST_INDEX_BITS} bits of index"
            raise SourceError(f"{limit}, and {node.attr.name} has {len(unknown)}", node.origin.where)
        places = [sum(1 << i for i, bit in enumerate(index) if bit == ONE)]
        for i in unknown:
            places += [place | 1 << i for place in places]
        box = Rom(tuple(values[place] if place < len(values) else 0 for place in places), node.type.bits)
        return looked_up(self._net, box, [index[i] for i in unknown] or [ZERO])

    def _part(self, node: Node) -> Bits:
        (whole, number), operands, width = node.attr, list(map(self._bits, node.args)), node.type.bits
        if isinstance(whole, Gather):
            return picked([bit for bits in operands for bit in bits], whole.sources[number * width :][:width])
        assert isinstance(whole, Substitution)
        box = Rom(whole.table.values, whole.table.bits, whole.supplied)
        if isinstance(whole, CellSubstitution):
            cells = (operands[0][start : start + whole.inputs] for start in range(0, width, whole.inputs))
            return [bit for cell in cells for bit in looked_up(self._net, box, cell)]
        return [looked_up(self._net, box, column)[number] for column in zip(*operands, strict=True)]

    def _access(self, node: Node) -> Bits:
        address, size = self._number(node.args[0], node, "this address"), node.attr.size

        def in_order(bits: Bits) -> Bits:
            return (
                [bits[8 * (size - 1 - i // 8) + i % 8] for i in range(8 * size)] if node.attr.order == "big" else bits
            )

        if node.op == "load":
            return _resized(in_order(self.read(address, size)), node.type.bits, node.attr.signed)
        self.write(address, in_order(_resized(self._bits(node.args[1]), 8 * size, False)))
        return [ZERO]

    def _node(self, node: Node) -> Value:
        values = list(map(self._value, node.args))
        if node.op in MEANINGS and all(isinstance(value, int) for value in values):
            return MEANINGS[node.op](node.args[0].type.bits, *values)
        self._net.step = node.origin.step
        match node.op:
            case "load" | "store":
                bits: Bits | None = self._access(node)
            case "lookup":
                bits = self._lookup(node)
            case "part":
                bits = self._part(node)
            case "convert":
                bits = _resized(self._bits(node.args[0]), node.type.bits, node.attr)
            case op:
                bits = operation(self._net, op, list(map(self._bits, node.args)), node.type.bits)
        if bits is None:
            raise SourceError(f"--cpu cuda has no gates for `{node.op}` on the key or the block", node.origin.where)
        return bits if (number := number_of(bits)) is None else number

    def _bind(self, nodes: Sequence[Node], values: Sequence[Value]) -> None:
        self._values.update(zip(nodes, values, strict=True))

    def _block(self, block: Block) -> list[Value]:
        for statement in block.statements:
            if isinstance(statement, Node):
                self._values[statement] = self._node(statement)
            else:
                self._bind(statement.results, self._control(statement))
        return list(map(self._value, block.yields))

    def _control(self, statement: Branch | Loop | Count | Call) -> list[Value]:
        if isinstance(statement, Call):
            return self.call(statement.callee, list(map(self._value, statement.args)))
        if isinstance(statement, Branch):
            holds = self._number(statement.condition, statement, "this condition")
            return self._block(statement.then if holds else statement.otherwise)
        carried = list(map(self._value, statement.initial))
        if isinstance(statement, Count):
            start, stop = (self._number(end, statement, "this count") for end in (statement.start, statement.stop))
            for index in range(start, stop, statement.step):
                self._bind([statement.index, *statement.carried], [index, *carried])
                carried = self._block(statement.body)
            return carried
        while True:
            self._bind(statement.carried, carried)
            results = self._block(statement.head)
            if not self._number(statement.condition, statement, "this condition"):
                return results
            carried = self._block(statement.tail)

    def call(self, function: Function, arguments: list[Value]) -> list[Value]:
        self._bind(function.params, arguments)
        return self._block(function.body)


def _resized(bits: Bits, width: int, is_signed: bool) -> Bits:
    return bits[:width] + [bits[-1] if is_signed else ZERO] * (width - len(bits))


def flattened(direction: Direction, program: Sequence[Function]) -> Netlist:
    """Returns a netlist whose inputs are the key and then the block. Bit i of any data is bit i % 8 of byte i // 8."""
    key_bits, size = 8 * direction.size(direction.key), direction.size(direction.in_)
    net, functions = Netlist(key_bits + 8 * size), {function.name: function for function in program}
    run = _Flattener(net)
    run.write(run.address(direction.key), net.inputs[:key_bits])
    run.write(run.address(direction.in_), net.inputs[key_bits:])
    for export in (*direction.export.makers, direction.export):
        arguments: list[Value] = [
            direction.numbers.get(name) or run.address(kind.context if isinstance(kind, InContext) else name)
            for name, kind in export.arguments.items()
        ]
        run.call(functions[export.name], arguments)
    net.outputs = run.read(run.address(direction.out), size)
    return net
