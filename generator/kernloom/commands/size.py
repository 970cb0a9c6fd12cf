"""Reports the flash and RAM of any firmware, and the difference between two builds."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from kernloom.boards.advice import Advice, advise
from kernloom.boards.firmware import ELSEWHERE, Firmware, SectionSpan, read_firmware
from kernloom.boards.link import MARK
from kernloom.generation.board import Board, built_in_boards, find_board

_MOST_SYMBOLS = 15


@dataclass
class RegionSize:
    name: str
    bytes: int
    capacity: int | None
    bytes_past_end: int = 0  # The last section ends this far beyond the memory.


@dataclass
class ItemSize:
    name: str
    bytes: int
    where: str


@dataclass
class BuildSize:
    file: str
    regions: list[RegionSize]
    sections: list[ItemSize]
    largest_symbols: list[ItemSize]
    advice: list[Advice]
    problems: list[str]  # Each says why the build does not fit the board.


@dataclass
class SizeReport:
    ok: bool  # whether the last build fits the board
    board: str | None
    builds: list[BuildSize]
    # The second build less the first, for regions, sections and symbols. The largest changes come first.
    changes: dict[str, dict[str, int]] = field(default_factory=dict)


def _region_size(name: str, used: int, spans: list[SectionSpan], board: Board | None) -> RegionSize:
    if not board or name == ELSEWHERE:
        return RegionSize(name, used, 0 if board else None)
    memory = board.memory[name]
    end = max([memory.stop, *(span.end for span in spans if span.memory == name)])
    return RegionSize(name, used, len(memory), end - memory.stop)


def _problems(regions: list[RegionSize], spans: list[SectionSpan], board: Board) -> Iterator[str]:
    for region in regions:
        own = [span for span in spans if span.memory == region.name]
        if region.name == ELSEWHERE:
            yield from (f"{_named(span)} lies at {span.start:#010x}, where {board.name} has no memory" for span in own)
        elif region.bytes_past_end:
            last = max(own, key=lambda span: span.end)
            yield f"{_named(last)} ends {region.bytes_past_end:,} bytes past the {region.name}, at {last.end:#010x}"
        elif (excess := region.bytes - len(board.memory[region.name])) > 0:
            yield f"sections overlap, and together need {excess:,} bytes more than the {region.name} has"


def _named(span: SectionSpan) -> str:
    runs_here = 0 <= span.start - span.section.address < span.section.size
    return span.section.name if runs_here else f"the load image of {span.section.name}"


def _section_sizes(firmware: Firmware, spans: list[SectionSpan]) -> list[ItemSize]:
    """Lists the sections, each with the memory that it is loaded into and then the one where it runs."""
    memories = defaultdict[int, dict[str, None]](dict)
    for span in sorted(spans, key=lambda span: span.start != span.section.load_address):
        memories[id(span.section)][span.memory] = None
    return [ItemSize(s.name, s.size, " + ".join(memories[id(s)])) for s in firmware.sections]


def _build_size(path: str | Path, firmware: Firmware, board: Board | None) -> BuildSize:
    spans = firmware.spans(board)
    regions = [_region_size(name, used, spans, board) for name, used in firmware.usage(board).items()]
    distinct = {(s.address, s.size): s for s in sorted(firmware.symbols, key=lambda s: s.name, reverse=True) if s.size}
    largest = sorted(distinct.values(), key=lambda symbol: (-symbol.size, symbol.name))[:_MOST_SYMBOLS]
    return BuildSize(
        str(path),
        regions,
        _section_sizes(firmware, spans),
        [ItemSize(symbol.name, symbol.size, symbol.section) for symbol in largest],
        advise(firmware),
        list(_problems(regions, spans, board)) if board else [],
    )


def _changes(before: Firmware, after: Firmware, board: Board | None) -> dict[str, dict[str, int]]:
    changes = {kind: Counter[str]() for kind in ("regions", "sections", "symbols")}
    for sign, firmware in ((-1, before), (1, after)):
        changes["regions"].update({name: sign * used for name, used in firmware.usage(board).items()})
        for section in firmware.sections:
            changes["sections"][section.name] += sign * section.size
        for symbol in firmware.symbols:
            changes["symbols"][symbol.name] += sign * symbol.size
    return {
        kind: {name: n for name, n in sorted(counts.items(), key=lambda c: (-abs(c[1]), c[0])) if n}
        for kind, counts in changes.items()
    }


def _board_of_a_test_image(firmware: Firmware) -> str | None:
    marks = (re.search(rf"{MARK} \w+ for ([\w-]+)\0".encode(), section.data) for section in firmware.sections)
    name = next((mark[1].decode() for mark in marks if mark), None)
    return name if name in built_in_boards() else None


def size(elf: str | Path, other: str | Path | None = None, *, board: str | Path | None = None) -> SizeReport:
    """Measures a linked firmware. With `other`, it measures both and reports what changed."""
    paths = [elf] if other is None else [elf, other]
    firmwares = [read_firmware(Path(path)) for path in paths]
    board = _board_of_a_test_image(firmwares[-1]) if board is None else board
    described = None if board is None else find_board(board)
    builds = [_build_size(path, firmware, described) for path, firmware in zip(paths, firmwares, strict=True)]
    changes = {} if other is None else _changes(firmwares[0], firmwares[1], described)
    return SizeReport(not builds[-1].problems, described.name if described else None, builds, changes)
