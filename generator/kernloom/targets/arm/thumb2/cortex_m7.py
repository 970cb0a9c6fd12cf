"""The Cortex-M7's timing, with code and data in tightly coupled memory (docs/timing.md has the rules).

It starts up to two instructions in a cycle, in order. Times here count from that cycle: addresses, the shifter of an
operand and the early ALU work at 0, and the late ALUs at 1.
"""

from __future__ import annotations

from collections.abc import Hashable
from functools import lru_cache
from typing import NamedTuple

from kernloom.machine.target import Pipeline, Progress, Timed
from kernloom.targets.arm.thumb2.mnemonics import DIVISIONS, FIELDS, MULTIPLIES, SHIFTS, SIMD, has_rotated_constant

_EARLY, _LATE, _STORED = 0, 1, 3
_FLAGS = frozenset({"flags"})
_DIVISION_CYCLES = 12
_SHIFTER, _FIELD_UNIT, _MULTIPLIER_OR_STORE, _BRANCH = 1, 2, 4, 8  # the units of which there is only one


class _Needs(NamedTuple):
    """When an instruction needs its operands, which units it takes, and when its result is ready."""

    early: frozenset[Hashable]  # the registers that it reads at 0
    reads_at: int = _LATE  # when it reads the others
    reads_loads_at: int = _LATE  # when it reads a loaded word, since not every unit has a bypass for those
    ready_at: int = 2
    units: int = 0
    must_be_older: bool = False  # it can only be the first of a pair
    alone_for: int = 0  # the cycles in which nothing else can start
    can_be_early: bool = False  # whether the early ALU can run it


def _needs_to_compute(this: Timed) -> _Needs:
    name, none = this.mnemonic, frozenset[Hashable]()
    if name in DIVISIONS:
        return _Needs(none, must_be_older=True, alone_for=_DIVISION_CYCLES)
    if MULTIPLIES.fullmatch(name):
        return _Needs(none, _LATE, _EARLY, ready_at=3, units=_MULTIPLIER_OR_STORE)
    if name == "vmov":
        return _Needs(none, ready_at=4)
    if name in FIELDS:
        early = this.shifted if name[:3] == "pkh" else this.operands - (this.results if name[:2] == "bf" else none)
        return _Needs(early, _LATE, _EARLY, units=_FIELD_UNIT | _SHIFTER, must_be_older=True)
    if SIMD.fullmatch(name):
        return _Needs(none, units=_FIELD_UNIT, must_be_older=True)
    if name not in SHIFTS and (this.shifted or has_rotated_constant(this)):
        return _Needs(this.shifted, _LATE, _EARLY if this.shifted else _LATE, units=_SHIFTER)
    return _Needs(none, can_be_early=name in SHIFTS or name in ("add", "sub", "addw", "subw", "mov", "movw"))


@lru_cache(maxsize=4096)
def _needs(this: Timed) -> _Needs:
    match this.kind:
        case "alu":
            return _needs_to_compute(this)
        case "load":
            return _Needs(this.address, ready_at=2 if this.mnemonic == "ldr" else 3)
        case "store":
            return _Needs(this.address, _STORED, _STORED, units=_MULTIPLIER_OR_STORE)
        case "multiple":
            return _Needs(this.address, _STORED, _STORED, must_be_older=True, alone_for=(this.words + 1) // 2)
    return _Needs(this.address, units=0 if this.kind == "predicate" else _BRANCH)


def _can_pair(older: Timed, needs: _Needs) -> bool:
    taken = _needs(older).units | _SHIFTER * (older.mnemonic in SHIFTS)
    return not (needs.must_be_older or needs.units & taken)


def _may_share_a_bank(older: Timed, younger: Timed) -> bool:
    """Whether two loads may need the same bank. Even and odd words have one each, so offsets from one base tell."""
    if not older.kind == younger.kind == "load":
        return False
    if older.address != younger.address or older.constant is None or younger.constant is None:
        return True
    return not (older.constant ^ younger.constant) & 4


class _CortexM7(Pipeline):
    def issue(self, progress: Progress, this: Timed) -> Progress:
        now, last, has_room, pending = progress
        needs, operands_ready = _needs(this), 0
        start = now if has_room and last and _can_pair(last, needs) else now + 1
        operands = this.operands | _FLAGS if this.mnemonic in ("adc", "sbc") else this.operands
        for results, ready, is_loaded in pending:
            if not results.isdisjoint(needs.early):
                start = max(start, ready)
            elif not results.isdisjoint(operands):
                start = max(start, ready - (needs.reads_loads_at if is_loaded else needs.reads_at))
                operands_ready = max(operands_ready, ready)
        is_early, end = needs.can_be_early and operands_ready <= start, start + max(needs.alone_for - 1, 0)
        if last and start == now:  # it is the younger of two
            is_early = is_early and this.mnemonic in SHIFTS and not _needs(last).units & _SHIFTER
            end += _may_share_a_bank(last, this)
        coming = [result for result in pending if result[1] > end]
        coming.append((this.results, end + (1 if is_early else needs.ready_at), this.mnemonic == "ldr"))
        if this.stepped:
            coming.append((this.stepped, end + 1, False))
        if this.sets_flags:
            coming.append((_FLAGS, end + 2, False))
        return Progress(end, this, start > now and not needs.alone_for, tuple(coming))

    def skip(self, progress: Progress, this: Timed) -> Progress:
        return self.issue(progress, this)


CORTEX_M7 = _CortexM7(taken_branch=0, mispredicted=6)
