"""Scores candidates for each preset, and picks three whose names are true."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import log
from statistics import fmean

from kernloom.base.settings import Choice

# The weights of log cycles and log flash. Twice the flash must save `fast` 1.4% of its cycles, and `balanced` 21%.
_WEIGHTS = {"fast": (150, 3), "balanced": (90, 30), "small": (0, 150)}
_LEAD_OF_THE_FIRST = 0.03  # `balanced` keeps the spec's defaults, unless another candidate is worth this many cycles


@dataclass(frozen=True, eq=False)
class Candidate:
    values: dict[str, Choice]  # of the knobs that are compared
    cycles: tuple[int, ...]  # of each timed call
    flash_bytes: int
    timing: int  # the constant-time verdict, as a `Timing`

    def score(self, preset: str) -> int:
        """Lower is better. It is rounded, so that no machine's logarithm can decide a tie."""
        for_cycles, for_flash = _WEIGHTS[preset]
        return round(1000 * (for_cycles * fmean(map(log, self.cycles)) + for_flash * log(self.flash_bytes)))

    def is_as_fast_as(self, other: Candidate, tolerance: float = 0) -> bool:
        return all(own <= (1 + tolerance) * its for own, its in zip(self.cycles, other.cycles, strict=True))


def presets_among(candidates: Sequence[Candidate], flash_cap: int | None) -> dict[str, Candidate]:
    """Picks the presets. Against `balanced`, `fast` is slower in no call, `small` is no larger, and neither leaks more.

    The first candidate wins ties, and no pick has a weaker timing verdict than it has.
    """
    first = candidates[0]
    safe = [candidate for candidate in candidates if candidate.timing <= first.timing]
    most_flash = max(flash_cap or float("inf"), min(candidate.flash_bytes for candidate in safe))
    allowed = [candidate for candidate in safe if candidate.flash_bytes <= most_flash]
    lead = round(1000 * _WEIGHTS["balanced"][0] * _LEAD_OF_THE_FIRST)
    fast, balanced = min(
        ((f, b) for b in allowed for f in allowed if f.is_as_fast_as(b) and f.timing <= b.timing),
        key=lambda pair: pair[0].score("fast") + pair[1].score("balanced") - lead * (pair[1] is first),
    )
    small = min((c for c in allowed if c.timing <= balanced.timing), key=lambda c: (c.flash_bytes, c.score("fast")))
    return {"fast": fast, "balanced": balanced, "small": small}
