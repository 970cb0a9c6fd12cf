"""The back ends of the Cortex-M cores, with the knobs that only they have."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from kernloom.base.settings import Choice, Setting
from kernloom.machine.backend.assembly import AssemblyBackend
from kernloom.machine.core import Core
from kernloom.passes.options import Options
from kernloom.targets.arm.cores import CORES
from kernloom.targets.arm.references import addresses_in


def _constraint(name: str, help: str, *choices: str) -> dict[str, Setting]:
    return {name: Setting(name, choices, choices[0], help, is_constraint=True)}


class CortexM(AssemblyBackend):
    elf_machine, addresses_in = "EM_ARM", staticmethod(addresses_in)

    def __init__(self, core: Core) -> None:
        super().__init__(core)
        self.knobs |= _constraint("r9", "reserved leaves r9 alone, as -ffixed-r9 does", "free", "reserved")
        if core.target.name == "thumb2":
            self.knobs |= _constraint(
                "execute_only", "yes marks code that nothing reads, as -mpure-code does", "no", "yes"
            )
        if core.can_have_fpu:
            self.knobs |= _constraint(
                "spills", "fpu also spills to s0 to s15, and needs the FPU turned on", "stack", "fpu"
            )

    def options(self, values: Mapping[str, Choice], own: Collection[str]) -> Options:
        knobs = {name: value for name, value in values.items() if name not in own}
        return replace(
            super().options(values, own),
            reserved_registers=("r9",) if knobs.get("r9") == "reserved" else (),
            is_execute_only=knobs.get("execute_only") == "yes",
            spills_to_fpu=knobs.get("spills") == "fpu",
        )

    def header_notes(self, options: Options) -> Iterator[str]:
        for name in options.reserved_registers:
            yield f"The assembly leaves {name} alone. The C does so only under -ffixed-{name}."
        if options.spills_to_fpu:
            yield (
                "The assembly spills to s0 to s15, and clears them before it returns. Enable the FPU (in CPACR) before "
                "any call, and have task switches save its registers. A build with no FPU gets the C."
            )
        if options.is_execute_only:
            yield "The assembly is marked execute-only; tables are in .rodata. The C needs -mpure-code."


BACKENDS = [CortexM(core) for core in CORES]
