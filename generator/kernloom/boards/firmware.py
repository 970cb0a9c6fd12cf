"""Reads the sections and symbols of a linked program, and finds the memory that each section lies in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from elftools.elf.constants import SH_FLAGS

from kernloom.base.elf import open_elf
from kernloom.base.errors import KernloomError
from kernloom.generation.board import Board
from kernloom.machine.backend import AddressFinder
from kernloom.targets import backend_for_elf

ELSEWHERE = "elsewhere"
_WIDEST_PADDING = 1024  # Sections with a larger gap between them are not taken to follow one another.


@dataclass
class Section:
    name: str
    address: int
    load_address: int | None  # None if the file holds no contents for it
    size: int
    is_writable: bool
    data: bytes
    is_list_of_functions: bool  # It lists constructors or destructors, and compilers mark it writable.


@dataclass(frozen=True)
class Symbol:
    name: str
    address: int
    size: int
    is_function: bool
    section: str


class SectionSpan(NamedTuple):
    """The addresses that a section takes in one memory, or would take if the memory were large enough."""

    section: Section
    memory: str
    start: int
    end: int


def _runs(sections: Sequence[Section]) -> Iterator[list[SectionSpan]]:
    """Groups the spans that follow one another. A section that start-up code copies has two."""
    spans = [
        SectionSpan(s, ELSEWHERE, at, at + s.size)
        for s in sections
        for at in {s.address, s.load_address}
        if at is not None
    ]
    run, end = list[SectionSpan](), 0
    for span in sorted(spans, key=lambda span: span.start):
        if run and span.start > end + _WIDEST_PADDING:
            yield run
            run = []
        run.append(span)
        end = max(end, span.end)
    yield run


def _spans_on(memories: Mapping[str, range], sections: Sequence[Section]) -> Iterator[SectionSpan]:
    """Places sections in a board's memories. An overflow counts as its memory's, unless another begins there."""

    def holder(address: int) -> str | None:
        return next((name for name, memory in memories.items() if address in memory), None)

    for run in _runs(sections):
        name = ELSEWHERE
        for span in run:
            name, start = holder(span.start) or name, span.start
            while name != ELSEWHERE and start < (end := memories[name].stop) < span.end and (following := holder(end)):
                yield span._replace(memory=name, start=start, end=end)
                name, start = following, end
            yield span._replace(memory=name, start=start)


def _is_in_ram(span: SectionSpan) -> bool:
    """Whether start-up code clears this span or copies a section to it, which proves that it is RAM."""
    return span.start != span.section.load_address


def _spans_without_a_board(sections: Sequence[Section]) -> Iterator[SectionSpan]:
    """Tells flash from RAM by the layout. A writable section, such as of constructors, is no RAM among the code."""
    runs = list(_runs(sections))
    with_code = [any(not _is_in_ram(p) and not p.section.is_writable for p in run) for run in runs]
    for run, has_code in zip(runs, with_code, strict=True):
        # A program that is loaded into RAM as a whole has its data among its code.
        is_flash = has_code and not any(_is_in_ram(span) and span.section.is_writable for span in run)
        for span in run:
            section = span.section
            if not _is_in_ram(span):
                yield span._replace(memory="flash")
            may_stay = is_flash and (len(runs) > 1 or section.is_list_of_functions)
            if _is_in_ram(span) or (section.is_writable and section.address == span.start and not may_stay):
                yield span._replace(memory="ram")


@dataclass
class Firmware:
    sections: list[Section]
    symbols: list[Symbol]
    entry: int
    code_mark: int  # the low bit that is set in a pointer to a function
    addresses_in: AddressFinder | None

    def spans(self, board: Board | None) -> list[SectionSpan]:
        """Places the sections in the memories. Initialised data takes room both in flash and in RAM."""
        return list(_spans_on(board.memory, self.sections) if board else _spans_without_a_board(self.sections))

    def usage(self, board: Board | None) -> dict[str, int]:
        used = dict.fromkeys(board.memory if board else ("flash", "ram"), 0)
        for span in self.spans(board):
            used[span.memory] = used.get(span.memory, 0) + span.end - span.start
        return used


def _section(section: Any, segments: list[Any]) -> Section:
    address, offset, load_address = section["sh_addr"], section["sh_offset"], None
    if section["sh_type"] != "SHT_NOBITS":
        holders = [s for s in segments if 0 <= offset - s["p_offset"] < s["p_filesz"]]
        load_address = holders[0]["p_paddr"] + offset - holders[0]["p_offset"] if holders else address
    is_writable = bool(section["sh_flags"] & SH_FLAGS.SHF_WRITE)
    is_list = section["sh_type"] in ("SHT_PREINIT_ARRAY", "SHT_INIT_ARRAY", "SHT_FINI_ARRAY")
    data = b"" if load_address is None else section.data()
    return Section(section.name, address, load_address, section["sh_size"], is_writable, data, is_list)


def read_firmware(path: Path) -> Firmware:
    with open_elf(path) as elf:
        if backend := backend_for_elf(elf["e_machine"]):
            backend.require("size")
        if elf["e_type"] == "ET_REL":
            raise KernloomError(f"{path}: this is an object file; give the linked firmware")
        segments = list(elf.iter_segments("PT_LOAD"))
        code_mark = backend.core.family.convention.code_mark if backend and backend.core else 0
        sections = {
            index: _section(section, segments)
            for index, section in enumerate(elf.iter_sections())
            if section["sh_flags"] & SH_FLAGS.SHF_ALLOC and section["sh_size"]
        }
        if not sections:
            raise KernloomError(f"{path}: it has no section that takes memory; were its section headers stripped?")
        symbols = []
        for symbol in (symbol for table in elf.iter_sections("SHT_SYMTAB") for symbol in table.iter_symbols()):
            kind = symbol["st_info"]["type"]
            if symbol["st_shndx"] in sections and kind in ("STT_FUNC", "STT_OBJECT"):
                address = symbol["st_value"] & ~(code_mark if kind == "STT_FUNC" else 0)
                section = sections[symbol["st_shndx"]].name
                symbols.append(Symbol(symbol.name, address, symbol["st_size"], kind == "STT_FUNC", section))
        addresses_in = backend.addresses_in if backend else None
        return Firmware(list(sections.values()), symbols, elf["e_entry"] & ~code_mark, code_mark, addresses_in)
