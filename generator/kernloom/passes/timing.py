"""Classifies a spec's timing behaviour from its data flow, after the `tables` knob is applied."""

from __future__ import annotations

from enum import IntEnum

from kernloom.ir.nodes import Function
from kernloom.ir.secrecy import indexes_by_secrets
from kernloom.passes.fuse import fuse_tables
from kernloom.passes.options import Options

VERDICTS = ("constant time", "secret table indices", "secret branches")


class Timing(IntEnum):
    """What depends on secrets, from best to worst. Tracing rejects secret branches, so only a binary can have them."""

    FIXED = 0
    INDICES = 1
    BRANCHES = 2

    @property
    def verdict(self) -> str:
        return VERDICTS[self]


def timing_of(program: list[Function], options: Options) -> Timing:
    return Timing.INDICES if indexes_by_secrets(fuse_tables(program, options)) else Timing.FIXED
