"""Parameters, which change what a kernel computes, and knobs, which change only its cost."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from kernloom.errors import unknown

Choice = int | str

PRESETS = ("fast", "balanced", "small")
DEFAULT_PRESET, DEFAULT_CPU = "balanced", "cortex-m3"


@dataclass(frozen=True)
class Setting:
    name: str
    choices: tuple[Choice, ...]
    default: Choice
    help: str
    kind: Literal["knob", "parameter"] = "knob"

    def parse(self, given: Choice) -> Choice:
        """The choice that `given` spells: a command line gives text where a TOML file gives a number."""
        for choice in self.choices:
            if str(choice) == str(given):
                return choice
        raise unknown(f"value for {self.name}:", given, self.choices)
