import re
from collections import Counter
from dataclasses import replace
from pathlib import Path

import kernloom
from kernloom.generation.board import find_board
from kernloom.generation.output.render import render
from kernloom.generation.variant import Request
from kernloom.generation.wait_states import cycles_of_each
from kernloom.machine.backend.assembly import simulate
from kernloom.run.benchmark import Meter
from kernloom.run.harness import Harness
from kernloom.run.kernel import on_board, open_kernels
from kernloom.run.toolchain import find_toolchain
from kernloom.spec.cases import benchmark_case, case_of, streamed, with_inverses
from kernloom.spec.model import Benchmark


def _in_odd_pieces(length):
    size = max(7, length // 20 | 1)
    return [size] * (length // size) + [length % size]


class Built:
    """A generated and assembled kernel, to check against independent answers."""

    def __init__(self, spec_or_folder, folder=None, preset="balanced", cpu=None, **settings):
        if folder:
            kernloom.generate(spec_or_folder, folder, cpu=cpu, preset=preset, settings=settings, verify=False)
        (kernel,) = open_kernels(folder or spec_or_folder)
        self.spec = kernel.spec
        toolchain = find_toolchain(cpu=kernel.implementations[0].core.name)
        self.harnesses = [Harness(each, each.build(toolchain, "-O2")) for each in kernel.implementations]

    def expect(self, function, gives, **inputs):
        """Checks one answer in assembly and in C, forwards and inverted, in one call and streamed."""
        cases = with_inverses(self.spec, [case_of(self.spec.exports[function], inputs, gives, "an independent answer")])
        for case in [case for case in cases if case.export.streaming]:
            for cut in (_in_odd_pieces, lambda n: [n // 3, n - n // 3]):
                lengths = {name: cut(case.numbers[name]) for name in case.export.streaming.lengths}
                cases.append(replace(case, pieces=(case.pieces or streamed(case, cut).pieces) | lengths))
        for harness in self.harnesses:
            for case in cases:
                harness.run(case)


def cycles_of(report, function, *numbers, label=None):
    (cycles,) = [
        case.cycles
        for case in report.cases
        if case.function.endswith(function)
        and tuple(case.arguments.values()) == numbers
        and label in (None, case.label)
    ]
    return cycles


def other_knob_values(spec, **parameters):
    knobs = [knob for knob in kernloom.describe(spec, parameters=parameters).settings if knob.kind == "knob"]
    knobs = [knob for knob in knobs if knob.name not in ("r9", "execute_only")]
    return [(knob.name, value) for knob in knobs for value in knob.choices if value != knob.presets["balanced"]]


def cycles_of_each_call(folder, function, *calls, board=None):
    """Times the given calls as `bench` would, without running its other benchmarks."""
    own = open_kernels(folder)[0].implementations[0]
    own = on_board(own, find_board(board)) if board else own
    meter = Meter(Harness(own, own.build(find_toolchain(), "-O3")), board and find_board(board).flash_interface)
    return [meter.cycles(benchmark_case(Benchmark(own.spec.exports[function], numbers))) for numbers in calls]


def cycles_of_one_call(folder, function, board=None, **numbers):
    return cycles_of_each_call(folder, function, numbers, board=board)[0]


def modelled_cycles(spec, function, *calls, board=None, timed_on=None, **settings):
    """Models the `fast` preset's cycles on the M3 or a board, without assembling it, which halves the time."""
    rendered = render(Request((spec,), Path(), None, "fast", settings, board=board), is_draft=True)
    (variant,), (program,) = rendered.variants, rendered.programs.values()
    cases = [benchmark_case(Benchmark(variant.reference.exports[function], numbers)) for numbers in calls]
    flash = timed_on and find_board(timed_on).flash_interface
    return [sum(cycles_of_each(simulate(program, case, variant.spec), program.core.pipeline, flash)) for case in cases]


def stated_flash(folder):
    """Returns the flash size from the assembly's header comment, which another test checks against `bench`."""
    return int(re.search(r"Flash:[\s*]+(\d+)", next(folder.glob("*.S")).read_text())[1])


def covering_settings(spec, **parameters):
    """Returns a few sets of knobs that together use every value. Each differs from `balanced` in up to three."""
    pairs = other_knob_values(spec, **parameters)
    count = max(-(-len(pairs) // 3), *Counter(name for name, _ in pairs).values())
    return [dict(pairs[start::count]) for start in range(count)]


def distinct_specs():
    """Returns one built-in spec of each kind. The others differ from one of these only in a few numbers."""
    kinds = ("ascon-aead128", "ascon-permutation", "ascon-cxof128", "ascon-mac-v13")
    names = [name for name in kernloom.catalogue().specs if name in kinds or not name.startswith(("ascon", "sha3"))]
    firsts = {}
    for name in names:
        firsts.setdefault(re.sub(r"\d+", "", name), name)
    return list(firsts.values())
