"""What an exploration found. results.json holds exactly this."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from kernloom.settings import Choice
from kernloom.version import __version__

FORMAT = 1


@dataclass
class Limits:
    max_flash: int | None = None
    max_ram: int | None = None
    constant_time: bool = False


@dataclass
class WorkloadCall:
    function: str
    arguments: dict[str, int]
    input: str  # a label, or "random"

    def __str__(self) -> str:
        arguments = ", ".join(f"{name}={value}" for name, value in self.arguments.items())
        return f"{self.function}({arguments})" + f" on {self.input} input" * (self.input != "random")


@dataclass(eq=False)
class Point:
    """One variant that was built, checked and measured."""

    name: str
    code: str  # "assembly" or "c"
    settings: dict[str, Choice]  # its knobs; C has `compiler` and `cflags` too
    cycles: int  # of the whole workload
    flash_bytes: int
    ram_bytes: int  # static
    stack_bytes: int
    context_bytes: int  # of the structs that the workload's calls take
    timing: str  # "constant time", "secret table indices" or "secret branches"
    steps: dict[str, int]  # the cycles in each step of the spec
    command: str = ""  # that generates it
    presets: list[str] = field(default_factory=list)  # that it is
    same_as: str | None = None  # an earlier point whose machine code is the same
    schedule: str | None = None  # the file that holds it, if a search made it
    fits: bool = True
    on_front: bool = False
    curve: list[tuple[int, int]] = field(default_factory=list)  # lengths and cycles, for the front and the presets

    @property
    def all_ram_bytes(self) -> int:
        return self.ram_bytes + self.stack_bytes + self.context_bytes


@dataclass
class Failed:
    code: str
    settings: dict[str, Choice]
    error: str


@dataclass
class Exploration:
    ok: bool  # whether anything fits
    spec: str
    title: str
    cpu: str
    board: str | None
    clock_hz: int | None
    toolchains: list[str]
    parameters: dict[str, Choice]
    workload: list[WorkloadCall]
    limits: Limits
    knobs: dict[str, str]  # the help of each one that was varied
    grid_points: int  # all combinations of those, whether they were tried or not
    variants: list[Point]
    failures: list[Failed]
    front: list[str]  # names, from the smallest to the fastest
    curve_of: str | None  # what a curve's lengths are, such as "encrypt: length"
    best: str | None  # the fastest that fits
    closest: str | None  # if none does
    command: str | None  # that generates the best again
    project_entry: str | None  # the same for kernloom.toml
    version: str = __version__
    cycles_are: str = "modelled"

    def point(self, name: str) -> Point:
        return next(point for point in self.variants if point.name == name)

    def text(self) -> str:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=2) + "\n"


def pareto_front(points: Iterable[Point]) -> list[Point]:
    """Those that no other equals or beats on both cycles and flash, the smallest first. Of a tie, the leaner."""
    front: list[Point] = []
    for point in sorted(points, key=lambda p: (p.flash_bytes, p.cycles, p.all_ram_bytes, not p.presets)):
        if not front or point.cycles < front[-1].cycles:
            front.append(point)
    return front
