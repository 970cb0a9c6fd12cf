"""The commands for reading and writing specs: `list`, `new` and `show`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

import kernloom
from kernloom.base.settings import spelt
from kernloom.base.shell import command_line
from kernloom.cli import options
from kernloom.cli.printing import Command, Reply, table

if TYPE_CHECKING:
    from kernloom.commands.anf import NormalForm
    from kernloom.commands.describe import Catalogue, SpecDescription
    from kernloom.commands.show import Shown

_PREVIEW = 40  # lines


def _catalogue(listed: Catalogue) -> Iterator[str]:
    yield "Specs (`kernloom list SPEC` shows one's settings):"
    yield from table(list(listed.specs.items()), left=2)
    yield f"CPUs: {', '.join(listed.cpus)}"
    yield "Boards:"
    yield from table(list(listed.boards.items()), left=2)
    yield f"Presets: {', '.join(listed.presets)}"


def _description(spec: SpecDescription) -> Iterator[str]:
    yield from (f"{spec.name}: {spec.title}", "", *(f"{function};" for function in spec.functions))
    for kind, title in {"parameter": "Parameters, which change the results:", "knob": f"Knobs for {spec.cpu}:"}.items():
        if settings := [setting for setting in spec.settings if setting.kind == kind]:
            yield from ("", title)
        for setting in settings:
            values = set(setting.presets.values())
            by_preset = ", ".join(f"{preset} {value}" for preset, value in setting.presets.items())
            default = by_preset if len(values) > 1 else "required" if None in values else f"default {values.pop()}"
            default = "chosen by generate" if setting.is_compared else default
            yield f"  {setting.name} = {' | '.join(spelt(setting.choices, setting.takes_file))}  ({default})"
            yield f"      {setting.help}"


@click.command("list", cls=Command)
@click.argument("spec", required=False)
@options.cpu_option
@options.board_option
@options.set_option
def list_command(spec: str | None, cpu: str | None, board: str | None, settings: dict[str, str]) -> Reply:
    """List the specs, CPUs and boards, or one spec's functions and settings."""
    if spec is None:
        return Reply(asdict(listed := kernloom.catalogue()), _catalogue(listed))
    description = kernloom.describe(spec, cpu=cpu, board=board, parameters=settings)
    return Reply(asdict(description), _description(description))


@click.command("new", cls=Command)
@click.argument("name")
def new_command(name: str) -> Reply:
    """Write NAME.py, a small working spec to start from.

    A spec is a Python program, and runs with your user's permissions.
    """
    path = kernloom.new(name)
    spec, output = (command_line([str(each)]) for each in (path, path.parent / "generated" / path.stem))
    lines = [
        f"Wrote {path}. A spec is a Python program, and runs with your user's permissions.",
        "Put your algorithm in it, or try it as it is:",
        f"  kernloom generate {spec} -o {output} --bench",
        f"  kernloom verify {output}",
        f"  kernloom show {spec}",
    ]
    return Reply({"ok": True, "file": str(path)}, lines)


def _overview(shown: Shown) -> Iterator[str]:
    yield f"{shown.spec} on {shown.cpu}: {' '.join(f'{name}={value}' for name, value in shown.settings.items())}"
    yield f"Functions: {', '.join(shown.functions)}"
    yield from table([("stage", "lines"), *((stage.name, f"{stage.lines:,}") for stage in shown.stages)], left=1)
    lines = (shown.stages[0].text or "").splitlines()
    yield from ("", f"== {shown.stages[0].name} ==", *lines[:_PREVIEW])
    if len(lines) > _PREVIEW:
        yield f"... and {len(lines) - _PREVIEW:,} more lines"
    yield from ("", "--stage NAME prints a whole stage, --function NAME one function, and --anf the S-boxes.")


def _stages(shown: Shown) -> Iterator[str]:
    stages, previous = [stage for stage in shown.stages if stage.text is not None], None
    for stage in stages:
        if len(stages) > 1:
            yield f"== {stage.name} ==" if stage is stages[0] else f"\n== {stage.name} =="
        text = "(unchanged)" if stage.text and stage.text == previous else stage.text
        yield text or "(the function has no body of its own at this stage)"
        previous = stage.text


def _polynomials(sboxes: Sequence[NormalForm]) -> Iterator[str]:
    yield "Over GF(2): + is XOR, and * is AND."
    for sbox in sboxes:
        meaning = "x0 and y0 are the lowest bits" if sbox.kind == "table" else "at each bit of its words"
        yield from ("", f"{sbox.kind} {sbox.name}, of degree {sbox.degree}; {meaning}:")
        for output in sbox.outputs:
            yield f"  {output.name} = {' + '.join('*'.join(term) or '1' for term in output.terms) or '0'}"


@click.command("show", cls=Command)
@click.argument("spec")
@click.option("--stage", "stages", metavar="NAME", multiple=True, help="Print this stage, or all. May be repeated.")
@click.option("--function", metavar="NAME", help="Print only this export or routine.")
@click.option("--anf", is_flag=True, help="Print the algebraic normal form of each S-box instead.")
@click.option("--sbox", metavar="NAME", help="Print that form for only this table or step.")
@options.cpu_option
@options.board_option
@options.preset_option
@options.set_option
def show_command(spec: str, stages: tuple[str, ...], anf: bool, sbox: str | None, **given: Any) -> Reply:
    """Print a spec at the stages of the compiler, or its S-boxes as polynomials.

    With no option, it lists the stages and prints the start of the first.
    """
    if anf or sbox is not None:
        if stages or given["function"]:
            raise click.UsageError("--anf and --sbox print S-boxes, so they take no --stage or --function")
        sboxes = kernloom.anf(spec, sbox=sbox, settings=given["settings"])
        return Reply({"ok": True, "sboxes": list(map(asdict, sboxes))}, _polynomials(sboxes))
    shown = kernloom.show(spec, stages=stages or "traced", **options.chosen(given))
    return Reply({"ok": True, **asdict(shown)}, _stages(shown) if stages else _overview(shown))
