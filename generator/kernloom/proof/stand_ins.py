"""Proves each stand-in of a spec equal to the routine that it replaces, in isolation and for all inputs."""

from __future__ import annotations

import tempfile
from pathlib import Path

from kernloom.machine.backend.assembly import assembly_text
from kernloom.machine.compiler import compile_for
from kernloom.passes.options import Options
from kernloom.proof.prover import Prover
from kernloom.proof.report import BOUNDED
from kernloom.proof.strict_harness import StrictHarness
from kernloom.run.calls import NativeInterface
from kernloom.run.harness import Failure
from kernloom.run.kernel import Implementation
from kernloom.run.toolchain import Toolchain
from kernloom.spec.arguments import Argument, Input, Output
from kernloom.spec.engine import Routine, current
from kernloom.spec.memory import Pointer
from kernloom.spec.model import Export, Spec
from kernloom.spec.passing import Shape, flatten
from kernloom.spec.tracer import Routines, trace
from kernloom.spec.words import WordType, u32, usize

_PREFIX = "alone"


def _stored(type: WordType) -> WordType:
    return u32 if type is usize else type


def _alone(spec: Spec, routine: Routine, shape: Shape, returns: Shape) -> Spec:
    """Returns a spec whose one export reads a routine's arguments, calls it, and writes them and its results."""

    def call(out: Pointer, in_: Pointer) -> None:
        arguments = shape.build(iter([type(in_.read(_stored(type))).value for type in shape.types()]))
        results = current().call(routine, arguments)
        for word in flatten((arguments, results))[1]:
            out.write(_stored(word.type)(word))

    given, returned = (sum(_stored(type).size for type in each.types()) for each in (shape, returns))
    kinds: dict[str, Argument] = {"out": Output(given + returned), "in_": Input(given)}
    export = Export(routine.symbol, call, kinds, False, None)
    return Spec(spec.name, spec.path, {}, "compile", spec.folder, exports={export.name: export})


def _prove(own: Implementation, alone: Spec, routine: Routine, toolchain: Toolchain) -> None:
    program = compile_for(trace(alone), own.core, Options(layout=routine.stand_in.layout), _PREFIX)
    with tempfile.TemporaryDirectory(prefix="kernloom-") as folder:
        (source := Path(folder, "stand_in.S")).write_text(assembly_text(program, []), "utf-8")
        lone = Implementation(
            f"the stand-in for {routine.symbol}", alone, own.core, NativeInterface(_PREFIX), [source], [], True
        )
        harness = StrictHarness(lone, lone.build(toolchain, "-O2"))
    # A stand-in has no length, and its buffers are only a way to pass it words.
    if (proof := Prover(harness).prove(with_induction=False)).verdict == BOUNDED:
        return
    where = routine.stand_in.where
    for name, listing in program.listings.items():
        for address, line in listing.placed(harness.image.symbols[name]):
            is_blamed = harness.code.place(address) == proof.instruction
            if is_blamed and line.instruction.origin.file == where[0]:
                where = line.instruction.origin.where
    reason = proof.reason.removeprefix(f"{_PREFIX}_{routine.symbol} ({lone.name}): ")
    raise Failure(
        f"{where[0]}:{where[1]}: {lone.name} is {proof.verdict}, with its words in a row as `in` and `out`: {reason}"
    )


def prove_stand_ins(own: Implementation, toolchain: Toolchain) -> list[str]:
    """Proves every stand-in, and returns the names of the routines that have one. Raises Failure."""
    if not own.core.target.machine(own.core).takes_stand_ins:
        return []
    routines, names = Routines(), []
    trace(own.compiled, routines)
    for (routine, shape), traced in routines.items():
        if routine.stand_in and traced:
            _prove(own, _alone(own.spec, routine, shape, traced.returns), routine, toolchain)
            names.append(routine.symbol)
    return names
