"""Improves a block of real instructions: it uses operands in memory, and the autoincrement mode."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from kernloom.ir.nodes import Origin
from kernloom.ir.ops import signed
from kernloom.machine.code import Instruction
from kernloom.targets.msp430.table import CG, SP, Operand, Operation, memory, number, register

_REACH = 12  # instructions between a load and the one that takes its place
_READS_THE_CARRY = ("addc", "subc", "rrc")


class Item(NamedTuple):
    """A real instruction, with the part of the spec that it came from."""

    operation: Operation
    origin: Origin
    passed: frozenset[int] = frozenset()  # the registers that a call or a return reads
    parent: Instruction | None = None  # the instruction that it was expanded from, which has the names of its values

    @property
    def result(self) -> int | None:
        written = self.operation.written
        return written.register if written and written.mode == "register" else None

    @property
    def reads(self) -> list[int]:
        operation = self.operation
        is_overwritten = operation.mnemonic == "mov" and self.result is not None
        return [*self.passed, *(x.register for x in operation.operands[: 2 - is_overwritten] if x.register != CG)]


def _is_dead(number: int, code: Sequence[Item], start: int, at_end: frozenset[int]) -> bool:
    for position in range(start, len(code)):
        if number in code[position].reads:
            return False
        if code[position].result == number:
            return True
    return number not in at_end


def _is_move(operation: Operation) -> bool:
    return operation.mnemonic == "mov" and not operation.is_byte


def _as_destination(place: Operand) -> Operand:
    return memory(place.register, place.value, is_source=False)


def _sink_load(code: list[Item], start: int, at_end: frozenset[int]) -> bool:
    """Folds a load into the only instruction that reads its value."""
    load, value = code[start].operation, code[start].result
    if load.mnemonic != "mov" or not load.source.is_memory or value is None:
        return False
    for position, item in enumerate(code[start + 1 : start + _REACH], start + 1):
        user = item.operation
        if value in item.reads:
            is_source = user.destination and user.source == register(value) and item.reads.count(value) == 1
            if not (is_source and user.is_byte == load.is_byte and _is_dead(value, code, position + 1, at_end)):
                return False
            code[position] = item._replace(operation=user._replace(source=load.source))
            del code[start]
            return True
        if user.kind in ("store", "call") or item.result in (value, load.source.register):
            return False
    return False


def _update_in_memory(code: list[Item], start: int, at_end: frozenset[int]) -> bool:
    """Merges a load, an operation and a store to the same place into one instruction."""
    if len(items := code[start : start + 3]) < 3 or (value := items[0].result) is None:
        return False
    load, change, store = (item.operation for item in items)
    if not (_is_move(load) and load.source.is_memory and items[1].result == value and items[1].reads.count(value) == 1):
        return False
    place = _as_destination(load.source)
    if change.is_byte or change.mnemonic == "mov" or store != Operation("mov", register(value), place):
        return False
    if place.register == value or not _is_dead(value, code, start + 3, at_end):
        return False
    changed = change._replace(destination=place) if change.destination else change._replace(source=place)
    code[start : start + 3] = [items[1]._replace(operation=changed)]
    return True


def _rebased(item: Item, base: int, ahead: int) -> tuple[Item, int]:
    """Adjusts an instruction to a base that is `ahead` bytes too high. Also returns how far ahead it is afterwards."""
    operation = item.operation
    source, destination = operation.source, operation.destination
    if source.is_memory and source.register == base:
        if source.value == ahead and destination and not destination.is_memory:
            source, ahead = Operand("increment", base), ahead + 2 - operation.is_byte
        else:
            source = memory(base, source.value - ahead, is_source=bool(destination))
    if destination and destination.is_memory and destination.register == base:
        destination = memory(base, destination.value - ahead, is_source=False)
    return item._replace(operation=operation._replace(source=source, destination=destination)), ahead


def _step_pointer(code: list[Item], start: int, at_end: frozenset[int]) -> None:
    """Autoincrements the base of consecutive reads, if it is dead after them or a later addition can compensate."""
    first = code[start].operation.source
    if first.mode != "indirect" or (base := first.register) == SP:
        return
    changed, ahead = list[Item](), 0
    for position in range(start, len(code) + 1):
        if _is_dead(base, code, position, at_end):
            break
        if position == len(code):
            return
        item, operation = code[position], code[position].operation
        if operation.mnemonic in ("add", "sub") and item.result == base and not operation.is_byte:
            starts_a_chain = any(i.operation.mnemonic in _READS_THE_CARRY for i in code[position + 1 : position + 2])
            if operation.source.register != CG or not isinstance(operation.source.value, int) or starts_a_chain:
                return
            rest = signed(operation.source.value * (-1) ** (operation.mnemonic == "sub") - ahead & 0xFFFF, 16)
            made_up = Operation("add" if rest > 0 else "sub", number(abs(rest)), register(base))
            changed += [item._replace(operation=made_up)] * bool(rest)
            position += 1
            break
        uses = [operand for operand in operation.operands if operand.register == base]
        if operation.may_jump or not all(x.mode in ("indirect", "indexed") and isinstance(x.value, int) for x in uses):
            return
        item, ahead = _rebased(item, base, ahead)
        changed.append(item)
    if sum(item.operation.cycles for item in changed) < sum(item.operation.cycles for item in code[start:position]):
        code[start:position] = changed


def _drop_needless(code: list[Item], start: int, at_end: frozenset[int]) -> bool:
    """Drops the clearing of a high byte that is never read, or a test for zero of what has just set the flags."""
    if len(items := code[start : start + 2]) < 2 or (result := items[0].result) is None:
        return False
    (first, second), value = (item.operation for item in items), register(result)
    if first.mnemonic in ("add", "sub", "and", "xor") and second == Operation("cmp", number(0), value):
        del code[start + 1]
        return True
    is_cleared = first == Operation("mov", value, value, is_byte=True)
    is_stored = second.kind == "store" and second.is_byte and second.source == value
    if is_cleared and is_stored and items[1].reads.count(result) == 1 and _is_dead(result, code, start + 2, at_end):
        del code[start]
        return True
    return False


def improved(items: Sequence[Item], at_end: frozenset[int]) -> list[Item]:
    code = list(items)
    for rule in (_sink_load, _update_in_memory, _step_pointer, _drop_needless):
        position = 0
        while position < len(code):
            position += not rule(code, position, at_end)
    return code
