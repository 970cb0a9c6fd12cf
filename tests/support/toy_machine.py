"""A small instruction set for testing the machine passes, with random programs for it and an interpreter."""

from collections import defaultdict
from random import Random

from kernloom.base.watch import unwatched
from kernloom.ir.nodes import Origin
from kernloom.machine.code import (
    BasicBlock,
    InFrame,
    Instruction,
    Procedure,
    Register,
    Slot,
    call,
    moves,
    pairs_of,
    return_,
)
from kernloom.machine.compiler import schedule_and_allocate
from kernloom.machine.forms import Form, Role, Short
from kernloom.machine.liveness import remove_dead_code
from kernloom.machine.target import InstructionSet, PairwisePipeline
from kernloom.passes.options import Options

R = [
    Register(name, n, is_pinned=True)
    for n, name in enumerate(["r0", "r1", "r2", "r3", "r4", "r5", "lr", "sp", "p0", "p1", "p2"])
]
SP = R[7]
_OUT, _IN, _NUMBER = Role("", bool, writes=True), Role("", bool, reads=True), Role("", bool)
_ARITHMETIC = {"add": int.__add__, "sub": int.__sub__, "xor": int.__xor__}
FORMS = {
    **{name: Form(name, "", (_OUT, _IN, _IN), shorts=(Short(same=(0, 1)),)) for name in _ARITHMETIC},
    "li": Form("li", "", (_OUT, _NUMBER)),
    "addi": Form("addi", "", (_OUT, _IN, _NUMBER)),
    "mov": Form("mov", "", (_OUT, _IN)),
    "cmp": Form("cmp", "", (_IN, _IN), flags="always"),
    "load": Form("load", "", (_OUT, _IN, _NUMBER), "load", width=4),
    "store": Form("store", "", (_IN, _IN, _NUMBER), "store", width=4),
}


def make(mnemonic, *operands, **fields):
    return Instruction(FORMS[mnemonic], operands, **fields)


TOY = InstructionSet(
    registers=R,
    allocatable=tuple(range(7)),
    arguments=(0, 1, 2),
    callee_saved=frozenset(),
    link=6,
    low=frozenset(range(7)),
    move=lambda destination, source: make("mov", destination, source),
    exchange=lambda a, b: [make("xor", a, a, b), make("xor", b, b, a), make("xor", a, a, b)],
    spill=lambda register, slot: make("store", register, SP, InFrame(slot), region=slot),
    reload=lambda register, slot: make("load", register, SP, InFrame(slot), region=slot),
    parking=(8, 9, 10),
)


def _cycles(before, this):
    """A load takes two cycles unless it follows one, and an address that was just computed takes one more."""
    is_first_load = this.kind == "load" and not (before and before.kind == "load")
    return 1 + is_first_load + bool(before and before.results & this.address)


PIPELINE = PairwisePipeline(_cycles, taken_branch=1)


def constant(value):
    return Register(f"c{value}", rematerialise=lambda register: [make("li", register, value)])


def copy(destination, source):
    return moves([(destination, source)], Origin())


def returning(*registers):
    return return_(registers, Origin())


def straight(params, *code):
    """Returns an export of one block."""
    return Procedure("f", True, list(params), [BasicBlock(instructions=list(code))])


def random_code(random, values, pointer, length):
    """Returns straight-line code that updates `values`, and the four words at `pointer`."""
    code = []
    for _ in range(length):
        target, a, b = (random.choice(values) for _ in range(3))
        offset = 4 * random.randrange(4)
        code += random.choice(
            [
                [make("add", target, target, a)],
                [make("sub", target, a, b if b is not a else pointer)],
                [make("load", a, pointer, offset), make("add", target, target, a)],
                [make("store", a, pointer, offset)],
                [make("cmp", a, b), make("sub", target, target, a, condition="lt")],
            ]
        )
    return code


def _random_procedure(random, name, callee):
    pointer, *params = (Register(name) for name in ("pointer", "x", "y"))
    values = [*params, *(Register(f"v{i}") for i in range(random.randrange(2, 9) if callee else 2))]
    blocks = [BasicBlock(instructions=[make("addi", value, params[i % 2], i) for i, value in enumerate(values[2:])])]

    def begin(depth):
        blocks.append(BasicBlock(depth, 4.0**depth))
        return blocks[-1]

    def fill(depth, nesting):
        for _ in range(random.randrange(2, 4)):
            kind, block, (a, b, c) = random.randrange(6 if nesting else 4), blocks[-1], random.sample(values, 3)
            block.instructions += random_code(random, values, pointer, 2)
            if kind == 0:
                block.instructions.append(make("xor", a, a, constant(random.randrange(100))))
            elif kind == 1:
                block.instructions += [copy(kept := Register(), a), copy(a, b), copy(b, c), copy(c, kept)]
            elif kind < 4 and callee:
                block.instructions.append(call(callee, [a, c], [pointer, b, a], Origin()))
            elif kind == 4:
                block.instructions.append(make("cmp", a, b))
                block.condition, ends = "lt", []
                for _ in range(2):
                    block.successors.append(begin(depth))
                    fill(depth, nesting - 1)
                    ends.append(blocks[-1])
                ends[0].successors, ends[1].successors = [join := begin(depth)], [join]
            elif kind == 5:
                block.instructions.append(make("li", counter := Register("counter"), 0))
                block.successors = [head := begin(depth + 1)]
                fill(depth + 1, nesting - 1)
                latch = blocks[-1]
                latch.instructions += [make("addi", counter, counter, 1), make("cmp", counter, constant(3))]
                latch.condition, latch.successors = "lt", [begin(depth + 1), begin(depth)]
                latch.successors[0].successors = [head]

    fill(0, 2 if callee else 1)
    blocks[-1].instructions += [make("sub", values[0], value, values[0]) for value in values[1:]]
    blocks[-1].instructions.append(returning(*values[: 1 if callee else 2]))
    procedure = Procedure(name, bool(callee), [pointer, *params], blocks)
    remove_dead_code(procedure)
    return procedure


def random_program(seed):
    """Returns a routine and an export that calls it, on virtual registers. Both have loops and branches."""
    random = Random(seed)
    routine = _random_procedure(random, "routine", None)
    return [routine, _random_procedure(random, "export", routine)]


def compiled(program, seed=0, pipeline=PIPELINE):
    schedule_and_allocate(program, TOY, pipeline, Options(schedule="list", goal="speed"), seed, unwatched)
    return program


def _place(register):
    return register if register.number is None else register.number


class _Interpreter:
    """Runs code at any stage: on virtual registers, on live ranges, or on machine registers with a packed frame."""

    def __init__(self):
        self.memory = defaultdict(int, {1000 + 4 * i: 7919 * i + 13 for i in range(4)})
        self._steps_left = 100_000

    def run(self, procedure, registers):
        def value(x):
            if isinstance(x, Register):
                return x.rematerialise(x)[0].operands[1] if x.rematerialise else registers.get(_place(x), 0xBAD)
            return x

        block, is_less, frame = procedure.blocks[0], False, defaultdict(int)
        while True:
            for instruction in block.instructions:
                self._steps_left -= 1
                if not self._steps_left:
                    raise TimeoutError
                mnemonic, inputs = instruction.form.mnemonic, [value(x) for x in instruction.operands]
                if instruction.condition and not is_less:
                    continue
                results = []
                if mnemonic == "return":
                    return inputs
                if mnemonic == "call":
                    results = self._call(instruction.callee, [value(r) for r in instruction.reads], registers)
                elif mnemonic == "moves":
                    results = [value(source) for _, source in pairs_of(instruction)]
                elif mnemonic == "cmp":
                    is_less = inputs[0] < inputs[1]
                elif mnemonic in ("load", "store"):
                    is_local = instruction.operands[1] is SP
                    memory, address = (frame, inputs[2]) if is_local else (self.memory, inputs[1] + inputs[2])
                    if mnemonic == "store":
                        memory[address] = inputs[0]
                    results = [memory[address]]
                else:
                    results = [_ARITHMETIC.get(mnemonic, lambda *terms: sum(terms))(*inputs[1:]) % 2**32]
                registers.update(zip(map(_place, instruction.writes), results, strict=False))
            block = block.successors[0 if is_less else -1]

    def _call(self, callee, arguments, registers):
        if any(param.number is None for param in callee.params):
            return self.run(callee, dict(zip(callee.params, arguments, strict=True)))
        registers[TOY.link] = 0xCA11
        return self.run(callee, registers)


def outcome(export):
    """Returns what an export gives for one fixed input, and what it leaves in memory."""
    interpreter = _Interpreter()
    try:
        results = interpreter.run(export, dict(zip(map(_place, export.params), (1000, 31337, 271828), strict=False)))
    except TimeoutError:
        return None
    return results, dict(interpreter.memory)


def spill_slots(procedure):
    return list(dict.fromkeys(i.region for i in procedure.instructions() if isinstance(i.region, Slot)))
