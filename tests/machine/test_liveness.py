import pytest

from kernloom.machine.code import FLAGS, BasicBlock, Procedure, Register
from kernloom.machine.liveness import LOOP_EXIT, Liveness, remove_dead_code
from support.toy_machine import copy, make, random_program, returning, straight


def is_read_before_written(register, block, start, seen):
    for instruction in block.instructions[start:]:
        if register in instruction.reads or register in instruction.writes:
            return register in instruction.reads
    unseen = [successor for successor in block.successors if successor not in seen]
    seen.update(unseen)
    is_tested = register is FLAGS and bool(block.condition)
    return is_tested or any(is_read_before_written(register, successor, 0, seen) for successor in unseen)


@pytest.mark.parametrize("seed", range(5))
def test_a_register_is_live_where_some_path_reads_it_before_writing_it(seed):
    _, export = random_program(seed)
    liveness, registers = Liveness(export), {FLAGS, *(r for i in export.instructions() for r in i.registers)}
    for block in export.blocks:
        for position, live in enumerate(liveness.after_each(block), 1):
            assert live == {r for r in registers if is_read_before_written(r, block, position, set())}


def loop(*body, result):
    entry, head, back, after = BasicBlock(), BasicBlock(1), BasicBlock(1), BasicBlock()
    head.instructions, head.condition, after.instructions = list(body), "lt", [returning(result)]
    entry.successors, head.successors, back.successors = [head], [back, after], [head]
    return Procedure("f", True, blocks=[entry, head, back, after])


def test_a_use_after_a_loop_is_further_off_than_any_use_inside_it():
    near, far, later = Register(), Register(), Register()
    procedure = loop(make("addi", near, near, 1), make("cmp", near, far), result=later)
    distances = Liveness(procedure).at_start[procedure.blocks[1]]
    assert (distances[near], distances[far]) == (0, 1)
    assert distances[later] >= LOOP_EXIT


def test_a_result_may_share_a_register_only_with_what_is_dead_or_what_it_copies():
    a, b, c, d = (Register(name) for name in "abcd")
    liveness = Liveness(straight([a, b], make("add", c, a, b), copy(d, c), returning(b, c, d)))
    assert liveness.interference() == {a: {b}, b: {a, c, d}, c: {b, d}, d: {b, c}}
    assert liveness.interference(copies_may_share=True)[d] == {b}


def test_dead_code_goes_across_blocks_but_stores_and_tested_flags_stay():
    a, b, c = Register(), Register(), Register()
    kept = [make("store", a, a, 0), make("cmp", a, a)]
    procedure = loop(make("load", c, b, 0), *kept, result=a)
    procedure.blocks[0].instructions = [make("addi", b, a, 4)]
    remove_dead_code(procedure)
    assert [block.instructions for block in procedure.blocks[:2]] == [[], kept]
