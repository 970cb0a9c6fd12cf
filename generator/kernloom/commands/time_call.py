"""Applies the cycle model to one call into any linked program."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from kernloom.base.errors import CheckError, KernloomError
from kernloom.generation.board import find_board
from kernloom.generation.wait_states import cycles_on
from kernloom.machine.cpu import Fault
from kernloom.run.calls import MachineCall, Region
from kernloom.run.emulator import Emulator
from kernloom.run.image import load_image


def time_call(elf: str | Path, function: str, arguments: Sequence[int | bytes], *, board: str | Path) -> int:
    """Returns the modelled cycles of a call, with warm caches. Bytes are passed as a pointer to a copy in RAM.

    The program's flash must start at 0x08000000 and its RAM at 0x20000000. Its data counts as initialised.
    """
    described, image = find_board(board), load_image(Path(elf))
    if function not in image.symbols:
        raise KernloomError(f"{elf} has no symbol {function}")
    words = [x if isinstance(x, int) else Region(f"argument {i}", x, True) for i, x in enumerate(arguments, 1)]
    emulator = Emulator(image, described.core.name, traces=True)
    try:
        return cycles_on(
            described, emulator.timeline(emulator.run(MachineCall(function, [*words])), described.core.pipeline)
        )
    except Fault as fault:
        raise CheckError(f"{function}: {fault}") from None
