"""Runs linked MSP430 code in mspdebug's simulator, which shares nothing with Kernloom's interpreter."""

import re
from itertools import pairwise

from support.tools import require, run

_START, _STACK, BUFFER = 0xFF00, 0xFE00, 0xD000


def _words(*words):
    return b"".join(word.to_bytes(2, "little") for word in words).hex(" ")


def cycles_in_mspdebug(image, addresses, folder):
    """Returns the cycles of the single instruction at each address."""
    (folder / "image.elf").write_bytes(image.elf)
    commands = ["prog image.elf", "simio add tracer clock"]
    for address in addresses:
        commands += [f"set 0 {address:#x}", *(f"set {n} {BUFFER:#x}" for n in (1, 13, 15)), "step", "simio info clock"]
    output = run(require("mspdebug"), "-n", "sim", *commands, cwd=folder, input="", timeout=120)
    return [after - before for before, after in pairwise([0, *map(int, re.findall(r"MCLK: +(\d+)\nSMCLK", output))])]


def call_in_mspdebug(image, symbol, folder, size=0):
    """Calls `int symbol(void *buffer)`. Returns its result, and `size` bytes of the buffer."""
    (folder / "image.elf").write_bytes(image.elf)
    # call #symbol; mov r12, &(BUFFER - 2); jmp $
    start = _words(0x12B0, image.symbols[symbol], 0x4C82, BUFFER - 2, 0x3FFF)
    commands = ["prog image.elf", f"mw {_START:#x} {start}", f"set 0 {_START:#x}", f"set 1 {_STACK:#x}"]
    commands += [f"set 12 {BUFFER:#x}", f"setbreak {_START + 8:#x}", "run", f"save_raw {BUFFER - 2:#x} {size + 2} dump"]
    run(require("mspdebug"), "-q", "-n", "sim", *commands, cwd=folder, input="", timeout=120)
    dump = (folder / "dump").read_bytes()
    return int.from_bytes(dump[:2], "little"), dump[2:]
