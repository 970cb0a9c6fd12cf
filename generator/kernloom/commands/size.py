"""The flash and RAM of any firmware, and the difference between two builds."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from kernloom.boards.description import Board, built_in_boards, find_board
from kernloom.boards.link import MARK
from kernloom.footprint.advice import Advice, advise
from kernloom.footprint.firmware import Firmware, read_firmware

_MOST_SYMBOLS = 15


@dataclass
class RegionSize:
    name: str
    bytes: int
    capacity: int | None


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

    @property
    def fits(self) -> bool:
        return all(region.capacity is None or region.bytes <= region.capacity for region in self.regions)


@dataclass
class SizeReport:
    ok: bool  # whether the last build fits the board
    board: str | None
    builds: list[BuildSize]
    # The second build less the first, for regions, sections and symbols. The largest changes come first.
    changes: dict[str, dict[str, int]] = field(default_factory=dict)


def _build_size(path: str | Path, firmware: Firmware, board: Board | None) -> BuildSize:
    capacities = {name: region.bytes for name, region in board.memory.items()} | {"elsewhere": 0} if board else {}
    distinct = {(s.address, s.size): s for s in sorted(firmware.symbols, key=lambda s: s.name, reverse=True) if s.size}
    largest = sorted(distinct.values(), key=lambda symbol: (-symbol.size, symbol.name))[:_MOST_SYMBOLS]
    return BuildSize(
        str(path),
        [RegionSize(name, used, capacities.get(name)) for name, used in firmware.usage(board).items()],
        [ItemSize(s.name, s.size, " + ".join(firmware.regions_of(s, board))) for s in firmware.sections],
        [ItemSize(symbol.name, symbol.size, symbol.section) for symbol in largest],
        advise(firmware),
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
    contents = b"".join(section.data for section in firmware.sections).decode("latin-1")
    found = re.search(rf"{MARK} \w+ for ([\w-]+)\0", contents)
    return found[1] if found and found[1] in built_in_boards() else None


def size(elf: str | Path, other: str | Path | None = None, *, board: str | Path | None = None) -> SizeReport:
    paths = [elf] if other is None else [elf, other]
    firmwares = [read_firmware(Path(path)) for path in paths]
    board = _board_of_a_test_image(firmwares[-1]) if board is None else board
    described = None if board is None else find_board(board)
    builds = [_build_size(path, firmware, described) for path, firmware in zip(paths, firmwares, strict=True)]
    changes = {} if other is None else _changes(firmwares[0], firmwares[1], described)
    return SizeReport(builds[-1].fits, described.name if described else None, builds, changes)
