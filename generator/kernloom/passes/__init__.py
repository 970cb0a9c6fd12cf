"""From a traced spec to a program on machine words. Both back ends start from what this makes."""

from __future__ import annotations

from kernloom.ir.nodes import Function
from kernloom.passes.fuse import fuse_tables
from kernloom.passes.induction import reduce_counted_loops
from kernloom.passes.inline import inline
from kernloom.passes.interleave import interleave
from kernloom.passes.lower import lower
from kernloom.passes.options import Options, WordMachine
from kernloom.passes.predicate import predicate_short_branches
from kernloom.passes.prune import prune
from kernloom.passes.rotate import rotate_loops
from kernloom.passes.unroll import unroll


def optimise(program: list[Function], options: Options, machine: WordMachine) -> list[Function]:
    program = fuse_tables(program, options)
    program = prune(inline(interleave(program, options), options))
    program = unroll(program)
    program = prune(lower(program, options, machine))
    if machine.is_processor:  # a C compiler shapes loops itself
        program = predicate_short_branches(program, options, machine)
        program = rotate_loops(program, options, machine)
        program = reduce_counted_loops(program, machine)
    return prune(program)
