"""Follows real calls through the printed assembly: each read must spell its value as the write before it did."""

import re
from random import Random

import pytest

from kernloom.generation.output.render import render
from kernloom.generation.variant import Request
from kernloom.machine.backend.assembly import simulate
from kernloom.machine.code import Register
from kernloom.machine.listing import Line, Listing
from kernloom.machine.printer import instruction_text, listing_text
from kernloom.spec.cases import random_case
from kernloom.targets import core_of
from support.tools import ROOT

RANDOM_SPEC = str(ROOT / "tests/support/random_spec.py")


def spellings(listing, syntax, tables):
    """Yields for each instruction how the text spells the registers that it reads, and those that it writes."""
    text = listing_text(listing, syntax, tables)
    registers = dict(re.findall(r"(\w+) \.req (\w+)", text))
    assert len({alias.lower() for alias in registers}) == text.count(" .req ") == text.count(".unreq ")
    printed = [line for line in text.splitlines() if re.match(r"    (?!\.cfi|\.unreq|/\*|\w+ \.req)", line)]
    for line, instruction in zip(printed, (line.instruction for line in listing.code), strict=True):
        code, _, comment = line.partition("/*")
        form, operands = instruction.form, instruction.operands
        resolved = re.sub(r"(?<=[ \[{])\w+", lambda word: registers.get(word[0], word[0]), code.strip())
        assert resolved == instruction_text(instruction, syntax, tables, {}).strip()
        mentions = [*form.written, *form.read]
        spelt = [operands[position].name for position in mentions]
        if comment:
            spelt = re.split(", | <- ", comment.removesuffix("*/").strip())
        elif registers:
            names = registers.keys() | {x.name for x in instruction.registers}
            words = [word for word in re.findall(r"\w+", code)[1:] if word in names]
            shown = [int(n) for n in re.findall(r"{(\d+)}", form.syntax) if isinstance(operands[int(n)], Register)]
            spelt = [dict(zip(shown, words, strict=True))[position] for position in mentions]
        pairs = [(operands[position], spelling) for position, spelling in zip(mentions, spelt, strict=True)]
        written = pairs[: len(form.written)]
        yield pairs if instruction.condition else pairs[len(written) :], written


@pytest.mark.parametrize("cpu", ["cortex-m3", "cortex-m0plus", "rv32i", "msp430"])
@pytest.mark.parametrize(
    ("spec", "settings"),
    [("ascon-aead128", {}), ("bubble-sort", {}), (RANDOM_SPEC, {"seed": 4, "depth": 1})],
    ids=["ascon", "sort", "random"],
)
def test_a_value_has_one_spelling_from_its_write_to_its_last_read(spec, settings, cpu, tmp_path):
    rendered = render(Request((spec,), tmp_path, cpu, "small", settings), is_draft=True)
    (variant,), (program,) = rendered.variants, rendered.programs.values()
    lines, starts = {}, program.offsets()
    for name, listing in program.listings.items():
        spelt = spellings(listing, program.core.target.syntax, program.tables)
        lines |= {offset: (name, *each) for (offset, _), each in zip(listing.placed(starts[name]), spelt, strict=True)}
    export, named = next(iter(variant.spec.exports.values())), 0
    path = simulate(program, random_case(export, dict.fromkeys(export.numbers, 37), Random(1)), variant.spec)
    base, held = path[0].address - starts[f"{program.prefix}_{export.name}"], {}
    for offset in (each.address - base for each in path):
        function, reads, writes = lines[offset]
        if offset == starts[function]:
            held = {key: spelling for key, spelling in held.items() if spelling[0] != function}
        for register, spelling in reads:
            if held.get(register, ("",))[0] == function:
                assert held[register][1] == spelling, f"{function} at {offset - starts[function]}"
                named += spelling != register.name
        held |= {register: (function, spelling) for register, spelling in writes}
    assert named > 20


def test_names_that_an_assembler_would_mistake_stay_apart_or_go_into_comments():
    target = core_of("cortex-m3").target
    r0, r1, r2 = target.registers[:3]
    names = [("x", "X", "x"), ("x_r2", "add", "r1"), ("a+b", "x", "")]
    listing = Listing("f", True, [Line(target.restored("add", r0, r1, r2, names=each), 4) for each in names], 0)
    assert [line.split() for line in listing_text(listing, target.syntax, {}).splitlines() if "req" not in line] == [
        ["add", "x,", "X_r1,", "x_r2"],
        ["add", "x_r2_r0,", "add_,", "r1_"],
        ["add", "r0,", "x_r1_,", "r2", "/*", "a+b", "<-", "x_r1_,", "r2", "*/"],
    ]
