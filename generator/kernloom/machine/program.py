"""A finished program, and what it takes of flash and stack."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from kernloom.base.text import private_symbol
from kernloom.ir.nodes import Table
from kernloom.machine.code import AddressOf, Instruction
from kernloom.machine.core import Core
from kernloom.machine.listing import Listing


@dataclass
class Program:
    core: Core
    prefix: str
    listings: dict[str, Listing]
    has_tables_in_ram: bool = False
    has_code_in_ram: bool = False
    is_execute_only: bool = False
    tables: dict[Table, str] = field(init=False)  # each with its symbol

    def __post_init__(self) -> None:
        used = dict.fromkeys(x.table for each in self.instructions() for x in each.operands if isinstance(x, AddressOf))
        self.tables = {}
        for table in used:
            self.tables[table] = private_symbol(self.prefix, table.name, [*self.listings, *self.tables.values()])

    def instructions(self) -> Iterator[Instruction]:
        return (line.instruction for listing in self.listings.values() for line in listing.code)

    @property
    def features(self) -> frozenset[str]:
        """The extensions of the instruction set that the program really uses."""
        return frozenset(instruction.form.feature for instruction in self.instructions()) - {""}

    def offsets(self) -> dict[str, int]:
        """Returns where each function starts if a linker keeps their order. The key "" has the end of the last."""
        offsets = {"": 0}
        for name, listing in self.listings.items():
            offsets[name] = offsets[""] + -offsets[""] % listing.alignment
            offsets[""] = offsets[name] + listing.size
        return offsets

    @property
    def flash_bytes(self) -> int:
        return self.offsets()[""] + sum(len(table.values) * table.bits // 8 for table in self.tables)

    def _callees(self, listing: Listing) -> set[str]:
        return {
            x for line in listing.code for x in line.instruction.operands if isinstance(x, str) and x in self.listings
        }

    def only(self, exports: Iterable[str]) -> Program:
        """Returns the part of the program that a linker keeps for these exports."""
        kept = {f"{self.prefix}_{name}" for name in exports}
        for name, listing in reversed(self.listings.items()):
            kept |= self._callees(listing) if name in kept else set()
        return replace(self, listings={name: listing for name, listing in self.listings.items() if name in kept})

    def _depth(self, listing: Listing) -> int:
        depths = [self._depth(self.listings[name]) for name in self._callees(listing)]
        return listing.frame_bytes + max(depths, default=0)

    @property
    def stack_bytes(self) -> int:
        return max(map(self._depth, self.listings.values()))
