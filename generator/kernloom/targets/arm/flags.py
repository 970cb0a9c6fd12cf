"""The condition flags N, Z, C and V: how instructions set them, and how conditions read them."""

from __future__ import annotations

from functools import cache

from kernloom.machine.cpu import Cpu, Flag, Value
from kernloom.targets.arm.operands import CONDITIONS, OPPOSITE

FLAG_NAMES = ("N", "Z", "C", "V")
Flags = dict[str, Flag]
# A subtraction also leaves its operands among the flags, so that a condition is one comparison of them. Each
# comparison takes them in order or exchanged.
_COMPARED = "compared"
_COMPARISONS = {"eq": ("eq", 1), "lo": ("ltu", 1), "hi": ("ltu", -1), "lt": ("lts", 1), "gt": ("lts", -1)}

_Decision = int | tuple[str, "_Decision", "_Decision"]  # the answer, or a flag and what follows if it is set or clear


@cache
def _decision(condition: str, known: tuple[bool, ...] = ()) -> _Decision:
    """Turns the definition of a condition into a decision tree over the flags that matter to it."""
    if len(known) == len(FLAG_NAMES):
        return int(CONDITIONS[condition](*known))
    yes, no = (_decision(condition, (*known, value)) for value in (True, False))
    return yes if yes == no else (FLAG_NAMES[len(known)], yes, no)


def _outcome(cpu: Cpu, decision: _Decision) -> Value:
    if isinstance(decision, int):
        return decision
    yes, no = _outcome(cpu, decision[1]), _outcome(cpu, decision[2])
    return yes if yes == no else cpu.w("select", cpu.flags[decision[0]](), yes, no)


def holds(cpu: Cpu, condition: str) -> Value:
    if _COMPARED in cpu.flags and condition in _COMPARISONS:
        op, direction = _COMPARISONS[condition]
        return cpu.w(op, *cpu.flags[_COMPARED]()[::direction])
    if _COMPARED in cpu.flags and OPPOSITE[condition] in _COMPARISONS:
        return cpu.op("xor", 1, holds(cpu, OPPOSITE[condition]), 1)
    return _outcome(cpu, _decision(condition))


def under_guard(cpu: Cpu, flags: Flags) -> Flags:
    """Returns flags that are the new ones where the running instruction's condition holds, and else the old."""

    def merged(name: str) -> Flag:
        value = cpu.w("select", cpu.guard, flags[name](), cpu.flags[name]())
        return lambda: value

    return {name: merged(name) for name in FLAG_NAMES}


def _flags_of(cpu: Cpu, result: Value, carry: Flag, overflow: Flag) -> Flags:
    return {"N": lambda: cpu.field(result, 31, 1), "Z": lambda: cpu.w("eq", result, 0), "C": carry, "V": overflow}


def flags_of_logic(cpu: Cpu, result: Value, carry: Flag | None) -> Flags:
    """A logical instruction keeps V, and keeps C unless its shifter gives one."""
    return _flags_of(cpu, result, carry or cpu.flags["C"], cpu.flags["V"])


def flags_of_sum(cpu: Cpu, a: Value, b: Value, carry: Value, result: Value) -> Flags:
    def carried() -> Value:
        return cpu.w("select", carry, cpu.w("leu", result, a), cpu.w("ltu", result, a))

    def overflowed() -> Value:
        return cpu.field(cpu.w("and", cpu.w("xor", a, result), cpu.w("xor", b, result)), 31, 1)

    return _flags_of(cpu, result, carried, overflowed)


def flags_of_difference(cpu: Cpu, a: Value, b: Value, result: Value) -> Flags:
    return {
        "N": lambda: cpu.field(result, 31, 1),
        "Z": lambda: cpu.w("eq", a, b),
        "C": lambda: cpu.w("leu", b, a),
        "V": lambda: cpu.op("xor", 1, cpu.w("lts", a, b), cpu.field(result, 31, 1)),
        _COMPARED: lambda: (a, b),
    }
