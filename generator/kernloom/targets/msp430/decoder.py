"""Reads the MSP430's three formats of instruction from their bytes."""

from __future__ import annotations

from collections.abc import Iterator

from kernloom.ir.ops import signed
from kernloom.machine.family import Decoded, Read
from kernloom.machine.target import Timed
from kernloom.targets.msp430.table import CG, DOUBLE, JUMPS, NAMES, PC, SINGLE, SP, SR, Operand, Operation, register

_CONSTANTS = {(CG, 0): 0, (CG, 1): 1, (CG, 2): 2, (CG, 3): -1, (SR, 2): 4, (SR, 3): 8}


def _indexed(number: int, address: int, word: int) -> Operand:
    if number in (PC, SR):
        return Operand("absolute", value=word + address * (number == PC) & 0xFFFF)
    return Operand("indexed", number, signed(word, 16) if word >= 0xFF00 else word)


def _source(number: int, mode: int, words: Iterator[tuple[int, int]]) -> Operand:
    if (number, mode) in _CONSTANTS:
        return Operand("constant", value=_CONSTANTS[number, mode])
    if (number, mode) == (PC, 3):
        return Operand("immediate", value=next(words)[1])
    if mode == 1:
        return _indexed(number, *next(words))
    return Operand("register" if mode == 0 else "indirect" if mode == 2 else "increment", number)


def operation_at(read: Read, address: int) -> Operation | None:
    """Decodes an instruction. Returns None for DADD, RETI, MSP430X instructions and reads of the program counter."""
    data = read(address, 6)
    words = ((address + at, int.from_bytes(data[at : at + 2], "little")) for at in (0, 2, 4))
    word = next(words)[1]
    low, mode, is_byte = word & 15, word >> 4 & 3, bool(word & 0x40)
    if word >> 13 == 1:
        target = address + 2 + 2 * signed(word & 0x3FF, 10) & 0xFFFF
        return Operation(JUMPS[word >> 10 & 7], Operand("immediate", value=target))
    if word >> 14:
        source = _source(word >> 8 & 15, mode, words)
        destination = _indexed(low, *next(words)) if word & 0x80 else register(low)
        found = Operation(DOUBLE[(word >> 12) - 4], source, destination, is_byte)
    elif word >> 10 == 4 and (code := word >> 7 & 7) < len(SINGLE):
        found = Operation(SINGLE[code], _source(low, mode, words), None, is_byte)
    else:
        return None
    return None if found.mnemonic == "dadd" or found.source.register == PC or len(data) < found.size else found


def decode_msp430(read: Read, address: int) -> Decoded:
    if not (operation := operation_at(read, address)):
        return Decoded(f".word {int.from_bytes(read(address, 2), 'little'):#06x}", Timed("data", "", 2))
    operands, source = operation.operands, operation.source
    is_direct = operation.kind == "branch" and source.mode == "immediate" and operation.mnemonic in ("mov", *JUMPS)
    return Decoded(
        str(operation),
        operation.timed,
        operation,
        may_jump=operation.may_jump,
        moves_stack=operation.mnemonic in ("push", "call") or any(x.register == SP for x in operands),
        targets=(source.value,) * is_direct,
        is_conditional=operation.mnemonic in JUMPS[:-1],
        constants=(signed(source.value & 0xFFFF, 16),) * (source.mode in ("constant", "immediate")),
        registers=frozenset(NAMES[x.register] for x in operands),
    )
