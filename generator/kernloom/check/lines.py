"""Which line of which source file each instruction came from, by the debugging information."""

from __future__ import annotations

from bisect import bisect_right
from pathlib import Path
from typing import NamedTuple

from elftools.elf.elffile import ELFFile


class SourceLine(NamedTuple):
    file: str
    line: int


def _text(name: bytes) -> str:
    return name.decode(errors="replace")


class LineTable:
    def __init__(self, elf: ELFFile) -> None:
        rows: dict[int, SourceLine | None] = {}
        dwarf = elf.get_dwarf_info() if elf.get_section_by_name(".debug_line") else None
        for program in map(dwarf.line_program_for_CU, dwarf.iter_CUs()) if dwarf else ():
            if not program:
                continue
            # Before DWARF 5, files and folders count from 1.
            first = int(program["version"] < 5)
            folders = [""] * first + list(map(_text, program["include_directory"]))
            files = [""] * first + [str(Path(folders[f.dir_index], _text(f.name))) for f in program["file_entry"]]
            for state in (entry.state for entry in program.get_entries() if entry.state):
                if state.end_sequence:
                    rows.setdefault(state.address, None)
                elif state.line:
                    rows[state.address] = SourceLine(files[state.file], state.line)
        self._addresses, self._rows = sorted(rows), rows

    def find(self, address: int) -> SourceLine | None:
        position = bisect_right(self._addresses, address)
        return self._rows[self._addresses[position - 1]] if position else None
