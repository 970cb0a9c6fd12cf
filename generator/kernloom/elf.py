"""Opens an ELF file, or says in one line why it cannot."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from elftools.common.exceptions import ELFError
from elftools.construct import ConstructError
from elftools.elf.elffile import ELFFile

from kernloom.errors import KernloomError


@contextmanager
def open_elf(path: Path) -> Iterator[ELFFile]:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise KernloomError(f"{path}: {(error.strerror or 'cannot be read').lower()}") from None
    if not data.startswith(b"\x7fELF"):
        raise KernloomError(f"{path}: this is not an ELF file; a .bin, .hex or .map will not do")
    damaged = KernloomError(f"{path}: this ELF file is cut short or damaged")
    try:
        elf = ELFFile(io.BytesIO(data))
        ends = [elf["e_shoff"] + elf["e_shnum"] * elf["e_shentsize"]]
        ends += [s["sh_offset"] + s["sh_size"] for s in elf.iter_sections() if s["sh_type"] != "SHT_NOBITS"]
        ends += [segment["p_offset"] + segment["p_filesz"] for segment in elf.iter_segments() if segment["p_filesz"]]
        if max(ends) > len(data):
            raise damaged
        yield elf
    except (ELFError, ConstructError, struct.error, OverflowError, UnicodeDecodeError):
        raise damaged from None
