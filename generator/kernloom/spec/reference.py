"""Runs a spec on integers, with no compiler pass. Every check compares against this."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from kernloom.errors import SourceError
from kernloom.ir.nodes import Access, Type
from kernloom.ir.ops import signed
from kernloom.spec.arguments import Buffer
from kernloom.spec.engine import Engine, Value, running
from kernloom.spec.invocation import invoke
from kernloom.spec.model import Case, Export, Values, blaming_the_spec
from kernloom.spec.words import Condition, Word, usize

_SPACING = 1 << 40  # between buffers, so that an address tells which one it came from
UNWRITTEN = b"\xa5"


def _number(word: Word) -> int:
    value = word.value
    assert isinstance(value, int)
    return value


class Reference(Engine):
    def __init__(self) -> None:
        super().__init__()
        self.buffers = [("a null pointer", bytearray())]

    def allocate(self, name: str, data: bytes) -> int:
        self.buffers.append((name, bytearray(data)))
        return (len(self.buffers) - 1) * _SPACING

    def _locate(self, address: Word, size: int) -> tuple[bytearray, slice]:
        number = (_number(address) + _SPACING // 2) // _SPACING % len(self.buffers)
        (name, data), offset = self.buffers[number], _number(address) - number * _SPACING
        if not 0 <= offset <= len(data) - size:
            raise SourceError(f"{size} bytes at offset {offset} are outside {name}, of {len(data)} bytes")
        return data, slice(offset, offset + size)

    def load(self, type: Type, address: Word, access: Access) -> Value:
        data, span = self._locate(address, access.size)
        order = "big" if access.order == "big" else "little"
        return int.from_bytes(data[span], order, signed=access.signed) & type.mask  # type: ignore[arg-type]

    def store(self, address: Word, word: Word, access: Access) -> None:
        data, span = self._locate(address, access.size)
        low_first = _number(word).to_bytes(8, "little")[: access.size]
        data[span] = low_first[::-1] if access.order == "big" else low_first

    def scratch(self, size: int) -> Value:
        return self.allocate("the scratch buffer", UNWRITTEN * size)

    def branch(self, condition: Condition) -> Iterator[bool]:
        yield bool(condition.flag.value)

    def loop_while(self, condition: Callable[[], Condition]) -> Iterator[None]:
        while condition().flag.value:
            yield None

    def count(self, start: Word, stop: Word, unroll: int) -> Iterator[Word]:
        return (Word(usize, index) for index in range(_number(start), _number(stop)))


def run_reference(export: Export, inputs: Values, source: str = "") -> Case:
    case, engine = Case(export, inputs, source=source), Reference()
    values: list[Value] = []
    for name, kind in export.arguments.items():
        if isinstance(kind, Buffer):
            data = inputs[name] if kind.is_read else UNWRITTEN * kind.size(case.numbers)
            assert isinstance(data, bytes)
            values.append(engine.allocate(name, data))
        else:
            values.append(case.numbers[name])
    with running(engine), blaming_the_spec():
        status = invoke(export, values)
    case.status = None if status is None else signed(_number(status), 32)
    for (name, kind), (_, final) in zip(export.buffers.items(), engine.buffers[1:], strict=False):
        if kind.is_written:
            case.outputs[name] = bytes(final)
    return case
