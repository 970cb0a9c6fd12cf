"""Improves one variant against the cycle model, for as long as it is given.

First it allocates registers again, with other seeds and with the workload's own block counts. Then it anneals the
order and the registers of short stretches by a quick estimate, and tries alignments. The whole model judges each.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import count
from random import Random
from time import monotonic

from kernloom.generation.board import FlashInterface
from kernloom.generation.wait_states import cycles_of_each
from kernloom.machine.backend.assembly import simulate
from kernloom.machine.backend.variant import Variant
from kernloom.machine.code import BasicBlock, Instruction, Procedure
from kernloom.machine.compiler import allocate, program_of, selected
from kernloom.machine.core import Core
from kernloom.machine.listing import Line, Listing
from kernloom.machine.liveness import Live, Liveness, live_after_each
from kernloom.machine.program import Program
from kernloom.machine.scheduling.shuffle import renamed, reordered
from kernloom.machine.target import InstructionSet, Timed
from kernloom.spec.model import Case
from kernloom.spec.tracer import trace

_SHARE_OF_ALLOCATING = 0.5
_SHARE_OF_ALIGNING = 0.3  # of the later attempts, on a board
_STRETCH, _STEPS = 20, 80
_UNUSED_BLOCK = 0.05  # the share of its guessed weight that a block keeps if it never ran
_BYTES_FOR_A_CYCLE = 64


@dataclass
class _Candidate:
    procedures: list[Procedure]
    program: Program
    cost: tuple[int, int, int]  # flash over the limit, cycles, flash
    runs: Counter[BasicBlock]
    selected: list[list[BasicBlock]] = field(default_factory=list)  # the blocks before any was tidied away
    waiting: list[Procedure] = field(default_factory=list)  # the secondary ones, which are not allocated yet


@dataclass
class ScheduleSearch:
    variant: Variant
    core: Core
    flash: FlashInterface | None
    cases: list[Case]
    max_flash: int | None
    random: Random
    _timings: dict[Hashable, Timed] = field(default_factory=dict, init=False)  # a cache for the annealing

    @cached_property
    def _isa(self) -> InstructionSet:
        return self.core.target.isa(self.variant.options)

    def _judged(self, procedures: list[Procedure], listings: Sequence[Listing]) -> _Candidate:
        """Times a program on the workload, and counts how often each block ran."""
        program = program_of(listings, self.core, self.variant.options, self.variant.prefix)
        calls = [simulate(program, case, self.variant.spec) for case in self.cases]
        cycles = sum(sum(cycles_of_each(timeline, self.core.pipeline, self.flash)) for timeline in calls)
        hits, runs = (
            Counter(issued.address & 0xFFFFFF for timeline in calls for issued in timeline),
            Counter[BasicBlock](),
        )
        offsets = program.offsets()
        for procedure, listing in zip(procedures, listings, strict=True):
            for offset, line in listing.placed(offsets[listing.name]):
                block = procedure.blocks[max(line.block - 1, 0)]  # The prologue is a block of its own.
                runs[block] = max(runs[block], hits[offset])
        excess = 0 if self.max_flash is None else max(program.flash_bytes - self.max_flash, 0)
        return _Candidate(procedures, program, (excess, cycles, program.flash_bytes), runs)

    def _allocated(self, seed: int, profile: _Candidate | None) -> _Candidate:
        """Compiles the primary functions again. The counts of a `profile` replace the guessed weights of blocks."""
        everything = selected(trace(self.variant.spec), self.core, self.variant.options, self.variant.prefix)
        procedures, waiting = ([p for p in everything if p.is_secondary == tier] for tier in (False, True))
        for procedure, twins in zip(procedures, profile.selected, strict=True) if profile else ():
            assert profile
            calls = max(profile.runs[twins[0]], 1)
            for block, twin in zip(procedure.blocks, twins, strict=True):
                if twin in profile.runs:
                    block.weight = profile.runs[twin] / calls or block.weight * _UNUSED_BLOCK
        blocks = [list(procedure.blocks) for procedure in procedures]
        allocate(procedures, self.core, self.variant.options, seed)
        return replace(
            self._judged(procedures, list(map(self.core.target.listing_of, procedures))),
            selected=blocks,
            waiting=waiting,
        )

    def _timed(self, line: Line) -> Timed:
        instruction = line.instruction
        if (key := (instruction.form, instruction.operands, instruction.sets_flags, line.size)) not in self._timings:
            self._timings[key] = self._isa.timed(instruction, line.size)
        return self._timings[key]

    def _estimate(self, code: Sequence[Instruction], at_end: Live, runs: int) -> float:
        assert self.core.target.encoded
        lines = self.core.target.encoded(code, live_after_each(code, at_end))
        cycles = self.core.pipeline.cycles_in_line(map(self._timed, lines))
        fetching = self.flash.wait_states / self.flash.line_bytes / 2 if self.flash else 0
        return runs * cycles * _BYTES_FOR_A_CYCLE + sum(line.size for line in lines) * (1 + runs * fetching)

    def _anneal(self, procedure: Procedure, block: BasicBlock, runs: int) -> list[Instruction] | None:
        """Returns a block's instructions with one stretch improved, or None if the estimate finds no gain."""
        code, random = block.instructions, self.random
        start = max(random.randrange(len(code)) - _STRETCH // 2, 0)
        end = min(start + _STRETCH, len(code))
        before, after = code[max(start - 1, 0) : start], code[end : end + 1]
        lives = Liveness(procedure).after_each(block)
        usable = [self._isa.registers[number] for number in sorted(procedure.clobbers)]

        def estimate(stretch: list[Instruction]) -> float:
            return self._estimate([*before, *stretch, *after], lives[end - 1 + len(after)], runs)

        best = current = code[start:end]
        initial = lowest = cost = estimate(current)
        for _ in range(_STEPS):
            is_renaming = usable and random.random() < 0.5
            changed = renamed(current, lives[end - 1], usable, random) if is_renaming else reordered(current, random)
            if changed and changed != current and (new := estimate(changed)) <= cost + 2 * (random.random() < 0.1):
                current, cost = changed, new
                best, lowest = (current, cost) if cost <= lowest else (best, lowest)
        return [*code[:start], *best, *code[end:]] if lowest < initial else None

    def _realigned(self, block: BasicBlock, listing: Listing) -> tuple[list[Instruction], int]:
        """Returns a block's code with more or fewer `nop`s, or else a new alignment for its function."""
        assert self.flash
        code = block.instructions
        if self.random.random() < 0.25:
            return code, self.flash.line_bytes if listing.alignment == 2 else 2
        if code and code[0].kind == "padding" and self.random.random() < 0.5:
            return code[1:], listing.alignment
        nops = [self.core.target.restored("nop") for _ in range(self.random.randint(1, 3))]
        return [*filter(None, nops), *code], self.flash.line_bytes

    def _attempt(self, best: _Candidate) -> _Candidate:
        places = [(procedure, block) for procedure in best.procedures for block in procedure.blocks]
        is_aligning = bool(self.flash and self.flash.wait_states) and self.random.random() < _SHARE_OF_ALIGNING
        # Padding is cheapest where it runs seldom, and reordering pays where the most runs.
        rare = [bool(best.runs[block]) / (1 + best.runs[block]) for _, block in places]
        busy = [len(block.instructions) * (0.2 + best.runs[block] ** 0.5) for _, block in places]
        ((procedure, block),) = self.random.choices(places, rare if is_aligning else busy)
        old, listings = block.instructions, dict(best.program.listings)
        alignment = listings[procedure.name].alignment
        if is_aligning:
            block.instructions, alignment = self._realigned(block, listings[procedure.name])
        elif old and (improved := self._anneal(procedure, block, best.runs[block])):
            block.instructions = improved
        else:
            return best
        listings[procedure.name] = replace(self.core.target.listing_of(procedure), alignment=alignment)
        if (candidate := self._judged(best.procedures, list(listings.values()))).cost < best.cost:
            return candidate
        block.instructions = old
        return best

    def run(self, seconds: float, first_seed: int) -> Program:
        """Returns the best program found in time. Seed 0 starts from what `generate` makes, so it is never worse."""
        start, can_anneal = monotonic(), self.core.pipeline.rewards_order and self.core.target.encoded
        best, for_allocating = self._allocated(first_seed, None), seconds * (_SHARE_OF_ALLOCATING if can_anneal else 1)
        for attempts in count(1):
            if (monotonic() - start) * (attempts + 1) / attempts > for_allocating:
                break
            other = self._allocated(self.random.getrandbits(32), best if attempts % 4 else None)
            best = min(best, other, key=lambda candidate: candidate.cost)
        allocate(secondary := best.waiting, self.core, self.variant.options)
        while can_anneal and monotonic() - start < seconds:
            best = self._attempt(best)
        listings = [*best.program.listings.values(), *map(self.core.target.listing_of, secondary)]
        return program_of(listings, self.core, self.variant.options, self.variant.prefix)
