"""Each pass is given faults. Whenever one changes a program's result, the check must blame that pass."""

from copy import copy as shallow_copy
from random import Random

import pytest

from kernloom.base.errors import CheckError
from kernloom.ir.nodes import Origin
from kernloom.machine import compiler
from kernloom.machine.allocation import parking
from kernloom.machine.code import InFrame, Register, Slot, call, moves
from kernloom.machine.frame import stack
from kernloom.machine.validation import validate
from support.toy_machine import SP, TOY, R, compiled, constant, make, outcome, random_program, returning, straight

PASSES = {
    "register allocation": (compiler, "allocate_registers"),
    "recolouring": (compiler, "recolour"),
    "move sequencing": (compiler, "settle"),
    "scheduling": (compiler, "list_schedule"),
    "copy propagation": (parking, "_propagate_copies"),
}


def damage(procedure, random):
    """Drops an instruction, swaps two, or gives one another register, slot or constant."""
    code = random.choice([block for block in procedure.blocks if len(block.instructions) > 2]).instructions
    position, kind = random.randrange(len(code) - 2), random.randrange(3)
    if kind == 0:
        del code[position]
    elif kind == 1:
        code[position : position + 2] = code[position + 1], code[position]
    elif code[position].operands and not code[position].callee:
        operands = list(code[position].operands)
        which = random.randrange(len(operands))
        if code[position].region and which:
            code[position] = (TOY.spill if code[position].kind == "store" else TOY.reload)(operands[0], Slot())
        else:
            operands[which] = operands[which] + 4 if isinstance(operands[which], int) else random.choice(R[:6])
            code[position] = code[position].with_operands(operands)


@pytest.mark.parametrize("name", PASSES)
def test_a_fault_that_changes_the_result_is_blamed_on_its_pass(name, monkeypatch):
    (module, function), harmful = PASSES[name], 0
    sound = getattr(module, function)

    class Harmless(Exception):
        pass

    def faulty(subject, *arguments):
        sound(subject, *arguments)
        if subject is export or subject is program:
            damage(export, Random(seed))
            if outcome(export) == expected:
                raise Harmless

    monkeypatch.setattr(module, function, faulty)
    for seed in range(16):
        _, export = program = random_program(seed)
        expected = outcome(export)
        with pytest.raises((CheckError, Harmless)) as caught:
            for procedure in compiled(program):
                parking.park(procedure, TOY)
        if caught.type is CheckError:
            harmful += 1
            assert f"{name} went wrong in export, block" in str(caught.value)
    assert harmful >= 5


def spilling_programs():
    return (compiled(random_program(seed)) for seed in range(8))


def test_two_slots_that_are_parked_in_one_register_are_caught(monkeypatch):
    monkeypatch.setattr(parking._Spills, "best", lambda self, *_: dict.fromkeys(self.shadows.values(), 10))
    with pytest.raises(CheckError, match="parking went wrong"):
        for program in spilling_programs():
            parking.park(program[-1], TOY)


def test_two_slots_that_are_packed_into_one_word_are_caught(monkeypatch):
    monkeypatch.setattr(stack, "_placed", lambda slots, *_, **__: dict.fromkeys(slots, 0))
    with pytest.raises(CheckError, match="slot packing went wrong"):
        for program in spilling_programs():
            stack.pack_frame(program[-1], TOY, 0, 1000)


@pytest.mark.parametrize("position", [1, 0], ids=["live across the first mention", "stored after it"])
def test_a_slot_that_is_packed_into_a_buffer_is_caught(position):
    slot, buffer = Slot(), Slot("buffer", 16)
    code = [TOY.spill(R[0], slot), TOY.reload(R[0], slot), returning(R[0])]
    code.insert(position, make("addi", R[1], SP, InFrame(buffer)))
    procedure = straight([R[0]], *code)
    procedure.is_settled, procedure.results = True, [R[0]]
    validate("packing", shallow_copy(procedure), procedure, TOY, {buffer: 0, slot: 16})
    with pytest.raises(CheckError, match="uses the memory of a buffer"):
        validate("packing", shallow_copy(procedure), procedure, TOY, {buffer: 0, slot: 12})


def allocation(params, *code):
    procedure = straight(params, *code)
    procedure.results = code[-1].reads
    return procedure


def test_the_error_names_the_pass_the_procedure_and_the_instruction():
    a, b, c = Register(), Register(), Register()
    old = straight([a, b], make("sub", c, a, b), returning(c))
    new = allocation(R[:2], make("sub", R[0], R[1], R[0], origin=Origin("cipher.py", 12)), returning(R[0]))
    with pytest.raises(CheckError) as caught:
        validate("register allocation", old, new, TOY)
    assert str(caught.value) == (
        "Kernloom's register allocation went wrong in f, block 0: "
        "`sub r0, r1, r0` (from cipher.py:12) does not read the values that it read before"
    )


def test_a_constant_may_be_made_again_but_not_another():
    a = Register()
    old = straight([a], make("add", a, a, constant(5)), returning(a))

    def making(value):
        return allocation(R[:1], make("li", R[1], value), make("add", R[0], R[0], R[1]), returning(R[0]))

    validate("rematerialisation", old, making(5), TOY)
    with pytest.raises(CheckError, match="`add r0, r0, r1`"):
        validate("rematerialisation", old, making(6), TOY)


@pytest.mark.parametrize("kept_in", R[1:7], ids=lambda register: register.name)
def test_a_value_survives_a_call_only_where_the_callee_and_the_call_write_nothing(kept_in):
    callee, a = allocation([], make("li", R[1], 1), make("li", R[2], 2), returning()), Register()
    calling = call(callee, [], [], Origin())
    old = straight([a], calling, returning(a))
    new = allocation(R[:1], moves([(kept_in, R[0])], Origin()), calling, returning(kept_in))
    if kept_in in R[3:6]:
        validate("allocation", old, new, TOY)
    else:
        with pytest.raises(CheckError, match="`return"):
            validate("allocation", old, new, TOY)
