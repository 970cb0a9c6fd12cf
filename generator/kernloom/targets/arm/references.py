"""Finds the addresses that Thumb code refers to, so that `size` can tell which functions are unused."""

import re
from collections.abc import Iterator


def addresses_in(code: bytes, address: int) -> Iterator[int]:
    """Yields the targets of a function's branches, and the addresses that it builds with MOVW and MOVT."""
    import capstone  # Only `size` needs it here.

    decoder = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
    decoder.skipdata = True
    low_halves: dict[str, int] = {}
    for _, _, mnemonic, operands in decoder.disasm_lite(code, address):
        register, found, number = operands.rpartition("#")
        if found and re.fullmatch(r"0x[0-9a-f]+|\d+", number):
            if mnemonic.startswith("movw"):
                low_halves[register] = int(number, 0)
            elif mnemonic.startswith("movt"):
                yield int(number, 0) << 16 | low_halves.get(register, 0) & ~1
            elif mnemonic.startswith(("b", "cb")) and int(number, 0) != address:
                yield int(number, 0)
