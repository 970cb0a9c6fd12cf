"""Defines `with Function(...)`, and the loops and conditions inside one."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import cached_property
from typing import Self

from kernloom.base.errors import SourceError, unknown, user_line
from kernloom.base.version import __version__
from kernloom.ir.nodes import Origin
from kernloom.machine.backend.assembly import assembly_text
from kernloom.machine.code import FLAGS, BasicBlock, Instruction, Procedure, Register, Slot, return_
from kernloom.machine.compiler import finish
from kernloom.machine.liveness import Liveness
from kernloom.machine.selection import ASSUMED_ITERATIONS
from kernloom.machine.stand_in import StandIn
from kernloom.passes.options import COMPILER_KNOBS, Options
from kernloom.targets import CORES, DEFAULT_CPU

_SCHEDULES = ("list", "source")

_open: ContextVar[Function | None] = ContextVar("function", default=None)


def _enclosing() -> Function:
    if not (function := _open.get()):
        raise SourceError("this belongs inside `with Function(...)`")
    return function


class Function:
    """A C-callable function of 32-bit arguments. Each instruction is a method: `f.eor(d, a, b, ror(7))`."""

    def __init__(
        self, name: str, *arguments: str, cpu: str = DEFAULT_CPU, schedule: str = "list", layout: str = "plain"
    ) -> None:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise SourceError(f"{name!r} is not a C name")
        if not (core := CORES.get(cpu)) or not core.target.dialect:
            raise SourceError(str(unknown("CPU", cpu, (other for other in CORES if CORES[other].target.dialect))))
        for kind, value, choices in (
            ("schedule", schedule, _SCHEDULES),
            ("layout", layout, COMPILER_KNOBS["layout"].choices),
        ):
            if value not in choices:
                raise SourceError(str(unknown(kind, value, choices)))
        self._core, self._dialect, self._isa = core, core.target.dialect, core.target.isa(Options())
        self._schedule, self._layout, self._step = schedule, layout, ""
        self._where, self._has_ended = user_line(), False
        self.arguments = tuple(Register(argument) for argument in arguments)
        in_registers = len(self._isa.arguments)
        for position, argument in enumerate(self.arguments[in_registers:]):
            argument.argument_slot = Slot("incoming", offset=4 * position)
        self._procedure = Procedure(name, True, list(self.arguments[:in_registers]), [BasicBlock()])
        self._results: tuple[Register, ...] = ()
        self._depth = 0

    def register(self, name: str = "") -> Register:
        """Returns a new virtual register. There may be any number of them, since the allocator spills as it must."""
        return Register(name)

    def registers(self, names: str) -> tuple[Register, ...]:
        """Returns a new virtual register for each name in a string."""
        return tuple(map(Register, names.replace(",", " ").split()))

    def comment(self, text: str) -> None:
        """Labels the instructions that follow, in the generated assembly."""
        self._step = text

    def constant(self, register: Register, value: int) -> None:
        """Loads any 32-bit value, in as few instructions as possible."""
        if not isinstance(register, Register) or type(value) is not int or not -(1 << 31) <= value < 1 << 32:
            raise SourceError("constant() takes a register and a 32-bit number")
        for instruction in self._dialect.load_constant(register, value % (1 << 32)):
            self._emit(replace(instruction, origin=Origin(*user_line())))

    def returns(self, *registers: Register) -> None:
        """Names the registers whose values at the end are the results. Only a stand-in may have more than two."""
        if not registers or not all(isinstance(register, Register) for register in registers) or self._depth:
            raise SourceError("returns() takes a register for each result, and stands outside any Loop or When")
        self._results = registers

    def __getattr__(self, spelling: str) -> Callable[..., None]:
        if spelling.startswith("_"):
            raise AttributeError(spelling)
        self._dialect.check_mnemonic(spelling)
        return lambda *operands: self._emit(self._dialect.instruction(self._core, spelling, operands))

    @property
    def _current(self) -> BasicBlock:
        if _open.get() is not self:
            raise SourceError(f"this is outside `with Function({self._procedure.name!r}, ...)`")
        if self._procedure.blocks[-1].successors:
            raise SourceError("nothing can reach this, after repeat()")
        return self._procedure.blocks[-1]

    def _emit(self, instruction: Instruction) -> None:
        instruction.origin = instruction.origin._replace(step=self._step)
        self._current.instructions.append(instruction)

    def _start(self, block: BasicBlock) -> None:
        if not self._procedure.blocks[-1].successors:
            self._procedure.blocks[-1].successors = [block]
        self._procedure.blocks.append(block)

    def _fork(self, condition: str, target: BasicBlock, holds: bool = True) -> None:
        """Jumps to `target` if `condition` is as `holds` says. The edge gets a block of its own, for the allocator."""
        here = self._current
        edge = BasicBlock(target.loop_depth, min(here.weight, target.weight), successors=[target])
        rest = BasicBlock(here.loop_depth, here.weight)
        here.condition, here.successors = self._dialect.condition(condition), [edge, rest] if holds else [rest, edge]
        self._procedure.blocks += [edge, rest]

    def _refuse_unset_registers(self, origin: Origin) -> None:
        arriving = {*self.arguments, *(self._isa.registers[n] for n in self._isa.arguments[: len(self.arguments)])}
        unset = [r for r in Liveness(self._procedure).at_start[self._procedure.blocks[0]] if r not in arriving]
        for instruction in self._procedure.instructions():
            for register in instruction.reads:
                if register in unset and register is not FLAGS:
                    name = register.name or "a register"
                    raise SourceError(f"{name} may be read before it is written", instruction.origin.where)
        for block in self._procedure.blocks:
            for instruction in block.instructions:
                if instruction.condition or instruction.form.reads_flags:
                    raise SourceError("no instruction has set the flags yet", instruction.origin.where)
                if FLAGS in instruction.writes:
                    return
            if block.condition:
                raise SourceError("a Loop or When tests the flags before any instruction sets them", origin.where)

    def __enter__(self) -> Self:
        self._token = _open.set(self)
        return self

    def __exit__(self, error: type | None, *details: object) -> None:
        try:
            if error is None:
                self._finish()
        finally:
            _open.reset(self._token)

    def _finish(self) -> None:
        origin, result = Origin(*user_line()), self._isa.registers[self._isa.arguments[0]]
        if not self._results and any(result in instruction.writes for instruction in self._procedure.instructions()):
            self._results = (result,)
        self._emit(return_(self._results, origin))
        self._refuse_unset_registers(origin)
        if len(set(self._isa.allocatable) - self._procedure.pinned_numbers()) < 4 and any(
            not register.is_pinned for i in self._procedure.instructions() for register in i.registers
        ):
            raise SourceError("the fixed registers leave fewer than 4 for the virtual ones")
        self._has_ended = True

    def _ended(self) -> Procedure:
        if not self._has_ended:
            raise SourceError("the assembly exists once the `with Function(...)` block has ended")
        return self._procedure.copy()

    @cached_property
    def _text(self) -> str:
        procedure = self._ended()
        if len(self._results) > 2:
            raise SourceError("a C function returns one register, or two for a uint64_t", self._where)
        program = finish([procedure], self._core, Options(schedule=self._schedule), procedure.name)
        cost = f"Flash: {program.flash_bytes} bytes. Stack: {program.stack_bytes} bytes."
        head = [f"Generated by Kernloom {__version__} for {self._core.name}, from its assembler DSL.", cost]
        return assembly_text(program, head)

    def assembly(self) -> str:
        """Returns the text of a .S file."""
        return self._text

    def _stand_in(self) -> StandIn:
        procedure = self._ended()
        if procedure.pinned_numbers():
            raise SourceError("a stand-in becomes part of other code, so it takes virtual registers only", self._where)
        procedure.blocks[-1].instructions.pop()
        features = frozenset(i.form.feature for i in procedure.instructions() if i.form.feature)
        return StandIn(procedure, self.arguments, self._results, self._layout, features, self._where)


class Loop:
    """A loop whose body runs once, and again at each `repeat`. Reaching the end of the body leaves the loop."""

    def __enter__(self) -> Self:
        self._function = _enclosing()
        outer = self._function._current
        self._head = BasicBlock(outer.loop_depth + 1, outer.weight * ASSUMED_ITERATIONS)
        self._end = BasicBlock(outer.loop_depth, outer.weight)
        self._function._start(self._head)
        self._function._depth += 1
        self._is_open = True
        return self

    def _inside(self) -> Function:
        if not getattr(self, "_is_open", False):
            raise SourceError("this is outside the loop's `with` block")
        return self._function

    def repeat_if(self, condition: str) -> None:
        self._inside()._fork(condition, self._head)

    def break_if(self, condition: str) -> None:
        self._inside()._fork(condition, self._end)

    def repeat(self) -> None:
        self._inside()._current.successors = [self._head]

    def __exit__(self, error: type | None, *details: object) -> None:
        self._is_open, blocks = False, self._function._procedure.blocks
        self._function._depth -= 1
        if not blocks[-1].successors and not blocks[-1].instructions:  # The last block is only the way out.
            blocks[-1].loop_depth, blocks[-1].weight = self._end.loop_depth, self._end.weight
        self._function._start(self._end)
        if error is None and not any(self._end in block.successors for block in blocks):
            raise SourceError("this loop never ends; it needs a break_if()")


class When:
    """`with When("eq"):` branches around its body unless the condition holds."""

    def __init__(self, condition: str) -> None:
        self._condition = condition

    def __enter__(self) -> None:
        self._function = _enclosing()
        self._end = BasicBlock(self._function._current.loop_depth, self._function._current.weight)
        self._function._fork(self._condition, self._end, holds=False)
        self._function._depth += 1

    def __exit__(self, *details: object) -> None:
        self._function._depth -= 1
        self._function._start(self._end)
