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

from kernloom.base.errors import KernloomError
from kernloom.base.files import ELF_FILE, read_bytes

_MOST_SYMBOLS = 500_000


@contextmanager
def open_elf(path: Path) -> Iterator[ELFFile]:
    data = read_bytes(path, ELF_FILE)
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
        if sum(table.num_symbols() for table in elf.iter_sections("SHT_SYMTAB")) > _MOST_SYMBOLS:
            raise KernloomError(
                f"{path}: it has more than {_MOST_SYMBOLS:,} symbols, which is the limit for an ELF file"
            )
        yield elf
    except (ELFError, ConstructError, struct.error, OverflowError, UnicodeDecodeError):
        raise damaged from None
