"""Seeded edits of a generated kernel's assembly."""

import re
import shutil
from random import Random

from kernloom.run.harness import Failure, Harness
from kernloom.run.kernel import open_kernels
from kernloom.run.plan import PLACEMENTS
from kernloom.run.toolchain import BuildError, find_toolchain
from kernloom.spec.cases import forged, in_two_pieces, random_case
from support.tools import ROOT

_INSTRUCTION = re.compile(r"    ([a-z]+) +(?!\.req)([^/]*[^/ ])")
_FAMILIES = [
    ["eor", "orr", "and", "bic", "add", "sub"],
    ["eors", "orrs", "ands", "adds", "subs"],
    ["lsl", "lsr", "asr", "ror"],
    ["ldr", "ldrh", "ldrb"],
    ["str", "strh", "strb"],
    ["beq", "bne", "blo", "bls", "bhi", "bhs", "blt"],
    ["cbz", "cbnz"],
    ["mov", "mvn", "rev"],
]


def _changed(mnemonic, operands, random):
    words = re.split(r"(#?-?\w+)", operands)
    position = random.randrange(1, len(words), 2)
    word, kind = words[position], random.random()
    family = next((family for family in _FAMILIES if word in family), None)
    if kind < 0.15:
        return "nop"
    if kind < 0.35:
        mnemonic = random.choice(next((family for family in _FAMILIES if mnemonic in family), [mnemonic]))
    elif word.startswith("#"):
        number = int(word[1:], 0)
        words[position] = f"#{random.choice([number + 1, number - 1, number ^ 4, number * 2])}"
    else:
        words[position] = random.choice(family) if family else f"r{random.randrange(13)}"
    return f"{mnemonic:7} {''.join(words)}"


def one_instruction(lines, random):
    places = [(i, match) for i, line in enumerate(lines) if (match := _INSTRUCTION.match(line))]
    position, match = random.choice(places)
    return position, "    " + _changed(match[1], match[2], random)


def rare_fault(lines, random):
    """Returns an edit that flips one bit when one word of the state has one particular value."""
    step, places = "", []
    for position, line in enumerate(lines):
        step = line.strip() if line.startswith("    /*") or line.endswith(":") else step
        if step in ("/* substitution */", "/* linear diffusion */", "/* round */") and line.startswith("    eor"):
            places.append(position)
    position = random.choice(places)
    register, value = lines[position].split()[1].rstrip(","), random.randrange(1, 255) * 0x01010101
    return position, f"{lines[position]}\n    cmp {register}, #{value}; it eq; eoreq {register}, {register}, #1"


# Faults that calls of fixed lengths miss. Each goes into Magma's CTR, whose arguments are (ctx, out, in, length, iv).


def _on_entry(function, text_for):
    def edit(lines, random):
        position = lines.index(f"{function}:")
        return position, f"{function}: {text_for(random)}"

    return edit


def _if_equal(register, value, then):
    return f"movw r12, #{value & 0xFFFF}; movt r12, #{value >> 16}; cmp {register}, r12; it eq; {then}"


def _late_iteration(lines, random):
    """Ends the loop over blocks one early, if it comes to a certain large count."""
    start = lines.index("magma_ctr_bytes:")
    position = next(i for i in range(start, len(lines)) if lines[i].startswith("    subs    blocks, "))
    count = lines[position].split()[2].rstrip(",")
    return position, f"    cmp {count}, #1 << {random.randrange(8, 28)}; it eq; subeq {count}, #1; {lines[position]}"


def _count_cut_short(lines, random):
    position, _ = _late_iteration(lines, random)
    count = lines[position].split()[2].rstrip(",")
    return position, f"    ubfx {count}, {count}, #0, #{random.randrange(8, 28)}; {lines[position]}"


BEYOND_FIXED_CALLS = {
    "a length cut short": _on_entry("magma_ctr", lambda random: f"ubfx r3, r3, #0, #{random.randrange(11, 32)}"),
    "a count cut short": _count_cut_short,
    "a late iteration": _late_iteration,
    "one alignment": _on_entry(
        "magma_ctr", lambda random: f"and r12, r2, #255; cmp r12, #{random.randrange(9, 247)}; it eq; lsreq r3, #1"
    ),
    "a high address": _on_entry(
        "magma_ctr", lambda random: f"lsr r12, r{random.choice('12')}, #24; cmp r12, #{random.randrange(128, 256)}; "
        "it eq; lsreq r3, #1"
    ),
    "in place only": _on_entry(
        "magma_ctr",
        lambda random: f"cmp r1, r2; bne 1f; {_if_equal('r3', random.randrange(1200, 9999), 'subeq r3, #1')}; 1:",
    ),
    "a stored counter": _on_entry(
        "magma_ctr_update",
        lambda random: "push {r4}; ldr r4, [r0, #12]; "
        f"{_if_equal('r4', random.randrange(1, 255) << 24 | 1, 'addeq r4, #2')}; str r4, [r0, #12]; pop {{r4}}",
    ),
}  # fmt: skip


def mutant(kernel, folder, seed, edit=one_instruction):
    """Copies a kernel to `folder` with one edit that still assembles, and returns the number of that line."""
    random, path = Random(seed), next(shutil.copytree(ROOT / "generated" / kernel, folder).glob("*.S"))
    lines = path.read_text().splitlines()
    while True:
        position, line = edit(lines, random)
        path.write_text("\n".join([*lines[:position], line, *lines[position + 1 :], ""]))
        try:
            if line.split() != lines[position].partition("/*")[0].split() and harness_of(folder):
                return position + 1
        except BuildError:
            continue


def harness_of(folder):
    own = open_kernels(folder)[0].implementations[0]
    return Harness(own, own.build(find_toolchain(), "-O2"))


def changes_a_result(folder):
    """Whether the kernel fails a concrete call, on lengths and data that the prover has not seen."""
    harness, random = harness_of(folder), Random(99)
    exports = [export for export in harness.implementation.exports if export.stands_alone]
    try:
        for attempt in range(300):
            export = exports[attempt % len(exports)]
            numbers = {name: random.randrange(random.choice([10, 40, 140])) for name in export.numbers}
            case = random_case(export, numbers, random, is_extreme=random.random() < 0.3, longest_direct=0)
            for each in [case, *([forged(case, attempt % 32)] if export.tag else [])]:
                harness.run(each, random.choice(PLACEMENTS))
            if export.streaming:
                harness.run(in_two_pieces(case))
    except Failure:
        return True
    return False
