from itertools import product

import pytest

from kernloom.ir.nodes import Origin
from kernloom.machine.allocation.allocate import allocate_registers
from kernloom.machine.allocation.coalesce import coalesce
from kernloom.machine.allocation.moves import settle
from kernloom.machine.allocation.parking import park
from kernloom.machine.allocation.recolour import recolour
from kernloom.machine.code import BasicBlock, InFrame, Procedure, Register, Slot, call, moves, pairs_of
from kernloom.machine.frame.stack import pack_frame
from kernloom.machine.liveness import Liveness
from support.toy_machine import (
    SP,
    TOY,
    R,
    compiled,
    constant,
    copy,
    make,
    outcome,
    random_program,
    returning,
    spill_slots,
    straight,
)


def allocated(seed):
    program = random_program(seed)
    for procedure in program:
        allocate_registers(procedure, TOY)
    return program


def move_weight(program):
    blocks = [block for procedure in program for block in procedure.blocks]
    return sum(b.weight for b in blocks for i in b.instructions for d, s in pairs_of(i) if d.number != s.number)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_program_keeps_its_result_through_every_pass(seed):
    program = random_program(seed)
    expected = outcome(program[-1])
    assert outcome(compiled(program)[-1]) == expected
    for procedure in program:
        if seed % 2:
            park(procedure, TOY)
        pack_frame(procedure, TOY, 0, 1000)
    assert outcome(program[-1]) == expected


@pytest.mark.parametrize("has_a_spare", [False, True])
def test_every_parallel_move_of_four_registers_becomes_the_right_sequence(has_a_spare):
    for sources in product(R[:4], repeat=4):
        start = [make("li", register, 10 + register.number) for register in R[:4]]
        if has_a_spare:
            start += [make("li", R[4], 1000), make("store", R[0], R[4], 0)]
        procedure = straight([], *start, moves(list(zip(R[:4], sources, strict=True)), Origin()), returning(*R[:4]))
        settle(procedure, TOY)
        assert outcome(procedure)[0] == [10 + source.number for source in sources]
        assert procedure.clobbers <= set(range(4 + has_a_spare))
        assert not has_a_spare or all(i.form.mnemonic != "xor" for i in procedure.instructions())


def test_a_copy_is_coalesced_unless_its_ends_come_to_differ():
    a, b, c = Register(), Register(), Register()
    procedure = straight([a], copy(b, a), copy(c, b), make("addi", c, c, 1), make("sub", c, c, b), returning(c))
    coalesce(procedure)
    assert [i.form.mnemonic for i in procedure.instructions()] == ["moves", "addi", "sub", "return"]


def crowded_loop(outsider):
    """Its loop needs every register, and `outsider` is used only before and after it."""
    values = [Register() for _ in TOY.allocatable]
    entry, head, back, after = BasicBlock(), BasicBlock(1, 8), BasicBlock(1, 8), BasicBlock()
    entry.instructions = [make("addi", value, outsider, i) for i, value in enumerate(values)]
    head.instructions = [*(make("add", value, value, values[0]) for value in values), make("cmp", *values[:2])]
    after.instructions = [make("add", values[0], values[0], outsider), returning(values[0])]
    entry.successors, head.successors, back.successors, head.condition = [head], [back, after], [head], "lt"
    return Procedure("f", True, [] if outsider.rematerialise else [outsider], [entry, head, back, after])


def test_a_value_that_a_loop_does_not_need_is_spilled_outside_it():
    allocate_registers(procedure := crowded_loop(Register()), TOY)
    assert [[i.kind for i in block.instructions if i.region] for block in procedure.blocks] == [
        ["store"],
        [],
        [],
        ["load"],
    ]


def test_a_constant_is_rematerialised_and_never_spilled():
    allocate_registers(procedure := crowded_loop(constant(7)), TOY)
    assert not spill_slots(procedure)
    assert [sum(i.form.mnemonic == "li" for i in block.instructions) for block in procedure.blocks] == [1, 0, 0, 1]


def test_recolouring_removes_moves_and_keeps_live_ranges_apart():
    programs = [allocated(seed) for seed in range(4)]
    given = sum(map(move_weight, programs))
    for program in programs:
        weight, expected = move_weight(program), outcome(program[-1])
        recolour(program, TOY, "speed", 0)
        assert outcome(program[-1]) == expected
        assert move_weight(program) <= weight
        for procedure in program:
            assert all(a.number != b.number for a, rest in Liveness(procedure).interference().items() for b in rest)
    assert sum(map(move_weight, programs)) < given / 2


@pytest.mark.parametrize("seed", range(4))
def test_a_caller_keeps_nothing_in_a_register_that_its_callee_loads_for_a_settled_routine(seed):
    """The settled routine only reads that register, so it is not among those that the routine clobbers."""
    x, y, kept = Register(), Register(), Register()
    settled = Procedure("settled", False, [x], [BasicBlock(instructions=[make("store", x, x, 0), returning()])])
    passing = [make("li", y, 4), make("store", y, y, 4), call(settled, [], [y], Origin()), returning()]
    middle = Procedure("middle", False, [], [BasicBlock(instructions=passing)])
    export = straight([kept], call(middle, [], [], Origin()), returning(kept))
    expected = outcome(export)
    compiled([settled])
    assert outcome(compiled([middle, export], seed)[-1]) == expected


def test_recolouring_depends_only_on_its_seed():
    def numbers(seed):
        recolour(program := allocated(1), TOY, "speed", seed)
        return [r.number for procedure in program for i in procedure.instructions() for r in i.registers]

    assert numbers(0) == numbers(0) != numbers(1)


def test_parking_takes_the_spills_that_pay_for_a_register():
    (procedure,) = compiled([crowded_loop(Register())])
    assert spill_slots(procedure)
    park(procedure, TOY)
    assert not spill_slots(procedure)
    assert len(procedure.clobbers & set(TOY.parking)) == 1


def packed(*code, reach=1000, saved_bytes=0, alignment=0):
    """Returns the frame, and the offset of each instruction that has a slot."""
    procedure = straight([R[0]], *code, returning(R[0]))
    procedure.results = [R[0]]
    frame = pack_frame(procedure, TOY, saved_bytes, reach, alignment)
    return frame, [i.operands[2] for i in procedure.instructions() if SP in i.operands]


def test_slots_share_a_word_only_if_they_are_never_live_together():
    a, b = Slot(), Slot()
    assert packed(TOY.spill(R[0], a), TOY.reload(R[0], a), TOY.spill(R[0], b), TOY.reload(R[0], b))[1] == [0, 0, 0, 0]
    assert packed(TOY.spill(R[0], a), TOY.spill(R[0], b), TOY.reload(R[0], a), TOY.reload(R[0], b))[1] == [0, 4, 0, 4]


def test_a_buffer_keeps_its_words_from_its_first_mention_on():
    slot, address = Slot(), make("addi", R[1], SP, InFrame(Slot("buffer", 16)))
    spill = [TOY.spill(R[0], slot), TOY.reload(R[0], slot)]
    assert packed(*spill, address)[0].size == 16
    assert packed(address, *spill)[0].size == 20


def test_secrets_come_first_and_the_frame_is_aligned():
    public, secret = Slot(), Slot(holds_secret=True)
    code = [access(R[0], slot) for access in (TOY.spill, TOY.reload) for slot in (public, secret)]
    frame, offsets = packed(*code, saved_bytes=4, alignment=16)
    assert (frame.size, frame.secret_offsets, frame.lent_word, offsets) == (12, [0], None, [4, 0, 4, 0])
    assert packed(*code, reach=0)[0].lent_word == 0
