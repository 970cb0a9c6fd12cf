"""The verdict on one implementation, with what it rests on."""

from __future__ import annotations

from dataclasses import dataclass, field

from kernloom.run.decode import Place
from kernloom.run.failure import Failure
from kernloom.spec.model import Pieces

PROVED, BOUNDED, NOT_PROVED, REFUTED = VERDICTS = "proved", "bounded", "not proved", "refuted"  # the best first


@dataclass
class ProvedFunction:
    """A function that is right for every length, address and allowed overlap."""

    function: str
    invariants: int  # one for each place at which a loop of the code keeps step with one of the spec
    constant_time: bool  # if false, the proof says nothing about its timing


@dataclass
class ProvedCall:
    """A call with fixed lengths and addresses that is right for all data."""

    function: str
    arguments: dict[str, int]
    pieces: Pieces | None
    placement: str
    paths: int
    also_in_place: bool


@dataclass
class Proof:
    spec: str
    implementation: str
    verdict: str = BOUNDED
    reason: str = ""  # why it is not proved
    step: Place | None = None  # the first step of the spec that differs
    instruction: Place | None = None
    inputs: dict[str, str | int] | None = None  # inputs that were run and fail
    functions: list[ProvedFunction] = field(default_factory=list)  # if it is proved
    calls: list[ProvedCall] = field(default_factory=list)  # if it is not
    instructions: int = 0  # the distinct instructions that the proof has covered
    one_sided_branches: list[Place] = field(default_factory=list)
    lemmas: int = 0
    shapes: dict[str, int] = field(default_factory=dict)  # the distinct lemmas that each method decided
    warnings: list[str] = field(default_factory=list)
    every_length: bool = False
    not_covered: list[str] = field(default_factory=list)  # each completes "proved, but not for ..."

    def refute(self, failure: Failure) -> None:
        self.verdict, self.reason, self.inputs = REFUTED, str(failure), failure.inputs
