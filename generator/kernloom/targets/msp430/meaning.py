"""What each MSP430 instruction does."""

from __future__ import annotations

from functools import partial, reduce

from kernloom.ir.ops import mask
from kernloom.machine.cpu import Cpu, Flag, Value
from kernloom.targets.msp430.table import CG, JUMPS, PC, SP, SR, Operand, Operation, register

FLAG_BITS = {"c": 0, "z": 1, "n": 2, "v": 8}  # where each lies in the status register
_TESTED = {"jeq": "z", "jne": "z", "jhs": "c", "jlo": "c", "jn": "n"}
_WITH_NEUTRAL_ZERO = frozenset({"add", "or", "xor", "shl", "shr"})


def _wide(cpu: Cpu, op: str, a: Value, b: Value) -> Value:
    """Computes on words that have room for a carry."""
    return a if b == 0 and op in _WITH_NEUTRAL_ZERO else cpu.op(op, 32, a, b)


def _bit(cpu: Cpu, value: Value, position: int) -> Value:
    return _wide(cpu, "and", _wide(cpu, "shr", value, position), 1)


def _plus(cpu: Cpu, number: int, offset: int) -> Value:
    """Adds a signed offset to the contents of a register."""
    return cpu.settled(cpu.w("add", cpu.get(number), offset & 0xFFFF) if offset else cpu.get(number))


def _address(cpu: Cpu, operand: Operand, size: int) -> Value:
    """Returns the address of an operand in memory, and increments its register if its mode says so."""
    if operand.mode == "absolute":
        return operand.value & 0xFFFF
    address = _plus(cpu, operand.register, operand.value)
    if operand.mode == "increment":
        cpu.put(operand.register, _plus(cpu, operand.register, 2 if operand.register == SP else size))
    return address


def _read(cpu: Cpu, operand: Operand, size: int) -> tuple[Value, Value]:
    """Returns the value of an operand, and its address if it has one."""
    if operand.mode == "register":
        if operand.register == SR:
            bits = (_wide(cpu, "shl", cpu.flags[name](), position) for name, position in FLAG_BITS.items())
            value = cpu.settled(reduce(partial(_wide, cpu, "or"), bits))
        else:
            value = cpu.get(operand.register)
        return value if size == 2 else _wide(cpu, "and", value, 0xFF), None
    if not operand.is_memory:
        return operand.value & mask(8 * size), None
    cpu.require_alignment(address := _address(cpu, operand, size), size)
    return cpu.load(address, size), address


def _store(cpu: Cpu, address: Value, size: int, value: Value) -> None:
    cpu.require_alignment(address, size)
    cpu.store(address, size, value)


def _write(cpu: Cpu, operand: Operand, address: Value, size: int, value: Value) -> None:
    if address is not None:
        _store(cpu, address, size, value)
    elif operand.register == PC:
        cpu.jump(value)
    elif operand.register == SR:
        cpu.flags = {name: partial(_bit, cpu, value, position) for name, position in FLAG_BITS.items()}
    elif operand.register != CG:
        cpu.put(operand.register, value)


def _with_flags(cpu: Cpu, result: Value, bits: int, carry: Flag | None = None, overflow: Flag = lambda: 0) -> Value:
    """Sets the flags by a result, and returns it. By default, the carry says that it is not zero."""
    result = cpu.settled(result)
    cpu.flags = {
        "c": carry or (lambda: _wide(cpu, "ne", result, 0)),
        "z": lambda: _wide(cpu, "eq", result, 0),
        "n": lambda: _bit(cpu, result, bits - 1),
        "v": overflow,
    }
    return result


def _sum(cpu: Cpu, x: Value, y: Value, carry: Value, bits: int) -> Value:
    def overflow() -> Value:
        return _bit(cpu, _wide(cpu, "and", _wide(cpu, "xor", x, result), _wide(cpu, "xor", y, result)), bits - 1)

    total = _wide(cpu, "add", _wide(cpu, "add", x, y), carry)
    carried = partial(_wide, cpu, "shr", total, bits)
    result = _with_flags(cpu, _wide(cpu, "and", total, mask(bits)), bits, carried, overflow)
    return result


def _of_two_operands(cpu: Cpu, mnemonic: str, source: Value, old: Value, bits: int) -> Value:
    if mnemonic == "xor":
        result = _wide(cpu, "xor", old, source)
        return _with_flags(cpu, result, bits, overflow=lambda: _bit(cpu, _wide(cpu, "and", source, old), bits - 1))
    if mnemonic in ("and", "bit"):
        return _with_flags(cpu, _wide(cpu, "and", old, source), bits)
    if mnemonic == "bic":
        return cpu.settled(_wide(cpu, "and", old, _wide(cpu, "xor", source, mask(bits))))
    if mnemonic == "bis":
        return cpu.settled(_wide(cpu, "or", old, source))
    subtracts = mnemonic in ("sub", "subc", "cmp")
    carry = cpu.settled(cpu.flags["c"]()) if mnemonic in ("addc", "subc") else int(subtracts)
    return _sum(cpu, old, _wide(cpu, "xor", source, mask(bits)) if subtracts else source, carry, bits)


def _of_one_operand(cpu: Cpu, mnemonic: str, old: Value, bits: int) -> Value:
    if mnemonic == "swpb":
        return cpu.settled(cpu.w("ror", old, 8))
    if mnemonic == "sxt":
        return _with_flags(cpu, cpu.sign_extended(old, 8), 16)
    top = _wide(cpu, "shl", cpu.flags["c"](), bits - 1) if mnemonic == "rrc" else _wide(cpu, "and", old, 1 << bits - 1)
    return _with_flags(cpu, _wide(cpu, "or", _wide(cpu, "shr", old, 1), top), bits, partial(_wide, cpu, "and", old, 1))


def _is_taken(cpu: Cpu, jump: str) -> Value:
    if jump == "jmp":
        return 1
    flags = cpu.flags
    flag = flags[_TESTED[jump]]() if jump in _TESTED else _wide(cpu, "xor", flags["n"](), flags["v"]())
    return cpu.settled(_wide(cpu, "xor", flag, 1) if jump in ("jne", "jlo", "jge") else flag)


def perform(cpu: Cpu, operation: Operation) -> None:
    mnemonic, source, destination, is_byte = operation
    size = 1 if is_byte else 2
    if mnemonic in JUMPS:
        return cpu.jump(source.value, _is_taken(cpu, mnemonic))
    if mnemonic in ("bic", "bis") and destination == register(SR) and source.mode == "constant":
        named = (name for name, position in FLAG_BITS.items() if source.value >> position & 1)
        cpu.flags = cpu.flags | dict.fromkeys(named, lambda: int(mnemonic == "bis"))  # the others stay independent
        return None
    value, address = _read(cpu, source, size)
    if mnemonic in ("push", "call"):
        cpu.put(SP, _plus(cpu, SP, -2))
        _store(cpu, cpu.get(SP), size, cpu.following if mnemonic == "call" else value)
        return cpu.jump(value) if mnemonic == "call" else None
    if not destination:
        value = _of_one_operand(cpu, mnemonic, value, 8 * size)
    elif mnemonic == "mov":
        address = _address(cpu, destination, size) if destination.is_memory else None
        value = cpu.settled(value)
    else:
        old, address = (cpu.following, None) if destination.register == PC else _read(cpu, destination, size)
        if mnemonic == "subc" and source == destination:  # only the borrow is left
            value = old = 0
        value = _of_two_operands(cpu, mnemonic, value, old, 8 * size)
    return None if mnemonic in ("cmp", "bit") else _write(cpu, destination or source, address, size, value)
