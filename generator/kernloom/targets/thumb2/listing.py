"""The final instructions in order, each in its shortest encoding, with IT instructions, labels and branches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from kernloom.machine.code import FLAGS, BasicBlock, Instruction, Procedure
from kernloom.machine.liveness import Live, Liveness
from kernloom.targets.thumb2.isa import THUMB2
from kernloom.targets.thumb2.operands import OPPOSITE
from kernloom.targets.thumb2.table import if_then, make


@dataclass
class Line:
    instruction: Instruction
    size: int
    otherwise: list[Line] | None = None  # what replaces a branch whose target is out of its reach
    block: int = -1  # that it came from, by position


@dataclass
class Listing:
    name: str
    exported: bool
    lines: list[Line | str]  # a string is a label
    frame_bytes: int
    alignment: int = 2

    @property
    def code(self) -> list[Line]:
        return [line for line in self.lines if isinstance(line, Line)]

    def placed(self, start: int) -> Iterator[tuple[int, Line]]:
        """Each instruction with its address. A symbol's lowest bit only marks Thumb code."""
        return zip(accumulate((line.size for line in self.code), initial=start & ~1), self.code, strict=False)

    @property
    def size(self) -> int:
        return sum(line.size for line in self.code)


def shortest(instruction: Instruction, flags_are_free: bool) -> Line:
    """Most 16-bit encodings set the flags outside an IT block, and never inside one."""
    operands = instruction.operands
    for short in instruction.form.shorts:
        if instruction.condition:
            suits_flags = not instruction.sets_flags
        else:
            suits_flags = short.sets_flags == instruction.sets_flags or (short.sets_flags and flags_are_free)
        is_low = all(operands[position].number in THUMB2.low for position in short.low)
        is_tied = not short.same or operands[short.same[0]] is operands[short.same[1]]
        if suits_flags and is_low and is_tied and short.fits(operands):
            names = instruction.names
            if short.same == (0, 2) and instruction.form.mnemonic != "mul":
                operands, names = (operands[0], *operands[:0:-1]), (*names[:1], *names[:0:-1])
            sets_flags = short.sets_flags and not instruction.condition
            return Line(replace(instruction, operands=operands, names=names, sets_flags=sets_flags), 2)
    return Line(instruction, instruction.form.size)


def _with_if_then(lines: list[Line]) -> Iterator[Line]:
    position = 0
    while position < len(lines):
        first, end = lines[position].instruction, position + 1
        if first.condition:
            pattern, both = "", (first.condition, OPPOSITE[first.condition])
            while len(pattern) < 3 and end < len(lines) and FLAGS not in lines[end - 1].instruction.writes:
                if lines[end].instruction.condition not in both:
                    break
                pattern += "te"[both.index(lines[end].instruction.condition)]
                end += 1
            yield Line(Instruction(if_then(pattern), (first.condition,), origin=first.origin), 2)
        yield from lines[position:end]
        position = end


def encoded(instructions: Sequence[Instruction], live_after: Sequence[Live]) -> list[Line]:
    lines = []
    for instruction, live in zip(instructions, live_after, strict=True):
        if instruction.callee:
            instruction = make("bl", instruction.callee.name, origin=instruction.origin)
        lines.append(shortest(instruction, FLAGS not in live))
    return list(_with_if_then(lines))


def _branch(label: str, condition: str = "") -> Line:
    instruction = make("b", label, condition=condition)
    return Line(instruction, 2, otherwise=[Line(instruction, 4)])


def _reach(line: Line) -> range:
    if line.instruction.form.mnemonic != "b":
        return range(128)
    return range(-256, 256) if line.instruction.condition else range(-2048, 2048)


def _relax(lines: list[Line | str]) -> list[Line | str]:
    """Every branch starts short and grows when it must, as in an assembler."""
    while True:
        addresses = list(accumulate((0 if isinstance(line, str) else line.size for line in lines), initial=0))
        labels = {line: address for line, address in zip(lines, addresses, strict=False) if isinstance(line, str)}
        grown: list[Line | str] = []
        for line, address in zip(lines, addresses, strict=False):
            if isinstance(line, Line) and line.otherwise:
                distance = labels[line.instruction.operands[-1]] - address - 4
                grown += [line] if distance in _reach(line) else line.otherwise
            else:
                grown.append(line)
        if all(new is old for new, old in zip(grown, lines, strict=False)):
            return grown
        lines = grown


class _Layout:
    def __init__(self, procedure: Procedure) -> None:
        self._procedure, self._liveness = procedure, Liveness(procedure)
        self._labels = {block: f".L{procedure.name}_{i}" for i, block in enumerate(procedure.blocks)}

    def _leave(self, block: BasicBlock, following: BasicBlock | None, lines: list[Line]) -> None:
        *conditional, last = block.successors
        if conditional:
            taken, condition = conditional[0], block.condition
            if taken is following:
                taken, last, condition = last, taken, OPPOSITE[condition]
            branch = _branch(self._labels[taken], condition)
            test = lines[-1].instruction if lines else branch.instruction
            is_zero_test = test.form.mnemonic == "cmp" and test.operands[1:] == (0,) and not test.condition
            is_only_use = not any(FLAGS in self._liveness.at_start[s] for s in block.successors)
            if is_zero_test and is_only_use and condition in ("eq", "ne") and test.operands[0].number in THUMB2.low:
                fused = make("cbz" if condition == "eq" else "cbnz", test.operands[0], self._labels[taken])
                branch = Line(replace(fused, names=test.names, origin=test.origin), 2, [lines.pop(), branch])
            lines.append(branch)
        if last is not following:
            lines.append(_branch(self._labels[last]))

    def lines(self) -> list[Line | str]:
        blocks, laid = self._procedure.blocks, list[Line | str]()
        for position, (block, following) in enumerate(zip(blocks, [*blocks[1:], None], strict=True)):
            lines = encoded(block.instructions, self._liveness.after_each(block))
            if block.successors:
                self._leave(block, following, lines)
            for line in (*lines, *(longer for short in lines for longer in short.otherwise or ())):
                line.block = position
            laid += [self._labels[block], *lines]
        targets = {
            x for line in laid if isinstance(line, Line) for x in line.instruction.operands[-1:] if isinstance(x, str)
        }
        return _relax([line for line in laid if isinstance(line, Line) or line in targets])


def lay_out(procedure: Procedure, frame_bytes: int) -> Listing:
    return Listing(procedure.name, procedure.exported, _Layout(procedure).lines(), frame_bytes)
