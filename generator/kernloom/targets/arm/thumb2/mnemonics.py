"""The groups of instructions that the pipelines tell apart, including those that only hand-written code has."""

from __future__ import annotations

import re

from kernloom.machine.target import Timed

SHIFTS = frozenset({"lsl", "lsr", "asr", "ror"})
DIVISIONS = frozenset({"udiv", "sdiv"})
FIELDS = frozenset({"ubfx", "sbfx", "bfi", "bfc", "rev", "rev16", "revsh", "rbit", "pkhbt", "pkhtb"})
EXTENSIONS = re.compile("[su]xt[bh](16)?")
MULTIPLIES = re.compile("mul|ml[as]|[su]m(ul|la|ls|ua|us|m|aa).*")
SIMD = re.compile("[su]xt.*|(s|u|q|sh|uh|uq|qd)(add|sub|asx|sax)(8|16)?|[su]sat(16)?|usada?8|sel|clz")
_FLEXIBLE = frozenset(
    {"and", "orr", "eor", "bic", "orn", "add", "sub", "rsb", "adc", "sbc", "mov", "mvn", "cmp", "cmn", "tst", "teq"}
)


def has_rotated_constant(this: Timed) -> bool:
    """Whether the immediate is a rotated byte, which takes the shifter. A repeated byte does not."""
    if this.size == 2 or this.mnemonic not in _FLEXIBLE or this.constant is None:
        return False
    value = this.constant & 0xFFFFFFFF
    return value > 0xFF and value >> 16 != value & 0xFFFF
