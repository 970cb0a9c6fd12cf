"""A finished Thumb-2 program, and what it takes of flash and stack."""

from __future__ import annotations

from dataclasses import dataclass, field

from kernloom.ir.nodes import Table
from kernloom.targets.thumb2.cores import Core
from kernloom.targets.thumb2.listing import Listing
from kernloom.targets.thumb2.operands import HalfAddress
from kernloom.text import unique


@dataclass
class Program:
    core: Core
    prefix: str
    listings: dict[str, Listing]
    has_tables_in_ram: bool = False
    has_code_in_ram: bool = False
    tables: dict[Table, str] = field(init=False)  # each with its symbol

    def __post_init__(self) -> None:
        lines = [line for listing in self.listings.values() for line in listing.code]
        used = dict.fromkeys(x.table for line in lines for x in line.instruction.operands if isinstance(x, HalfAddress))
        self.tables = {}
        for table in used:
            self.tables[table] = unique(f"{self.prefix}_{table.name}", [*self.listings, *self.tables.values()])

    def offsets(self) -> dict[str, int]:
        """Where each function starts if a linker keeps their order, and under "" where the last ends."""
        offsets = {"": 0}
        for name, listing in self.listings.items():
            offsets[name] = offsets[""] + -offsets[""] % listing.alignment
            offsets[""] = offsets[name] + listing.size
        return offsets

    @property
    def flash_bytes(self) -> int:
        return self.offsets()[""] + sum(len(table.values) * table.bits // 8 for table in self.tables)

    def _depth(self, listing: Listing) -> int:
        instructions = [line.instruction for line in listing.code]
        callees = {self.listings[i.operands[0]].name for i in instructions if i.form.mnemonic == "bl"}
        return listing.frame_bytes + max((self._depth(self.listings[name]) for name in callees), default=0)

    @property
    def stack_bytes(self) -> int:
        return max(map(self._depth, self.listings.values()))
