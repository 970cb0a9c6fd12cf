"""Every row against a real assembler and an emulator. A wrong row would fool all of the table's readers alike."""

from functools import partial
from random import Random

import pytest
import unicorn
from unicorn import arm_const

from kernloom.machine.code import Instruction
from kernloom.machine.memory_map import FLASH, RAM
from kernloom.machine.printer import instruction_text
from kernloom.machine.simulator import Numbers
from kernloom.run.toolchain import BuildError, find_toolchain
from kernloom.targets import CORES
from kernloom.targets.arm.listing import shortest
from kernloom.targets.arm.operands import CONDITIONS, FPU_REGISTERS, REGISTERS, SP, After, Shift
from kernloom.targets.arm.operations import linked
from kernloom.targets.arm.syntax import SYNTAX
from kernloom.targets.arm.table import FORMS, is_modified_immediate, make
from support.builds import build_image

RAM_SIZE = 0x8000
NUMBERS = [0, 1, 2, 4, 7, 8, 16, 31, 32, 62, 124, 128, 255, 256, 508, 512, 1020, 1024, 4095, 65535, -4, -255, -1020]
NUMBERS += [0xFF00FF00, 0x00AB00AB, 0x55555555, 0x80000000, 0x3FC00]
SHIFTS = [Shift(op, distance) for op in ("shl", "shr", "sar", "ror") for distance in (1, 3, 16, 31)]
OPERANDS = [*REGISTERS[:3] * 4, *REGISTERS, *FPU_REGISTERS, *NUMBERS, *SHIFTS, After(4), After(-255), After(255)]
WORDS = [0, 1, 31, 32, 33, 256, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF]
UC_REGISTERS = {
    register: getattr(arm_const, f"UC_ARM_REG_{register.name.upper()}")
    for register in (*REGISTERS[:15], *FPU_REGISTERS)
}


def is_defined(form, operands):
    if form.mnemonic in ("ubfx", "sbfx", "bfi", "bfc"):
        return sum(operands[-2:]) <= 32
    if len(form.written) == 2 and not form.width:
        return operands[0] is not operands[1]
    registers = [operand for operand in operands if operand in REGISTERS]
    return not form.width or len(set(registers)) == len(registers)


def samples():
    random = Random(0)
    for form in (form for forms in FORMS.values() for form in forms if form.kind not in ("branch", "padding")):
        for _ in range(24):
            operands = tuple(random.choice([x for x in OPERANDS if role.accepts(x)]) for role in form.roles)
            if is_defined(form, operands):
                sets_flags = form.flags == "optional" and random.random() < 0.5
                yield shortest(Instruction(form, operands, sets_flags), flags_are_free=random.random() < 0.5)


def assemble(texts, toolchain, folder):
    lines = [".syntax unified", ".thumb", ".fpu fpv4-sp-d16", ".global start", "start:"]
    lines += [f"at_{i}: {text}" for i, text in enumerate([*texts, "nop"])]
    (folder / "rows.s").write_text("\n".join(lines) + "\n")
    image = build_image(find_toolchain(toolchain), "cortex-m4", [folder / "rows.s"], [], ["start"])
    emulator = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
    emulator.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
    emulator.mem_map(FLASH, 1 << 20)
    emulator.mem_map(RAM, RAM_SIZE)
    for address, data in image.contents.items():
        emulator.mem_write(address, data)
    return emulator, [image.symbols[f"at_{i}"] for i in range(len(texts) + 1)]


def test_each_row_has_the_size_and_the_meaning_that_it_states(toolchain, tmp_path):
    lines, random = list(samples()), Random(1)
    texts = [instruction_text(line.instruction, SYNTAX, {}, {}) for line in lines]
    emulator, addresses = assemble(texts, toolchain, tmp_path)
    memory = random.randbytes(RAM_SIZE)
    cpu = Numbers(CORES["cortex-m4"].family)
    cpu.memory.update(enumerate(memory, RAM))
    emulator.mem_write(RAM, memory)
    for line, text, start, end in zip(lines, texts, addresses, addresses[1:], strict=False):
        instruction, form = line.instruction, line.instruction.form
        assert line.size == end - start, text
        for _ in range(4):
            values = {register: random.choice([*WORDS, *[random.getrandbits(32)] * 6]) for register in UC_REGISTERS}
            values[SP] = RAM + 0x2000
            if form.width:
                base, *index = instruction.registers[max(form.width // 4, 1) :]
                values |= {base: RAM + 0x2000} | dict.fromkeys(index, random.randrange(99))
            flags = random.getrandbits(4)
            cpu.registers.update({register.number: value for register, value in values.items()})
            cpu.flags = {name: partial(int, flags >> bit & 1) for bit, name in enumerate("VCZN")}
            for register, value in values.items():
                emulator.reg_write(UC_REGISTERS[register], value)
            emulator.reg_write(arm_const.UC_ARM_REG_APSR_NZCV, flags << 28)
            cpu.step(start, linked(line, start, {}))
            emulator.emu_start(start | 1, 0, count=1)
            assert {r: emulator.reg_read(n) for r, n in UC_REGISTERS.items()} == {
                r: cpu.get(r.number) for r in UC_REGISTERS
            }, text
            after = sum(cpu.flags[name]() << bit for bit, name in enumerate("VCZN"))
            assert after == emulator.reg_read(arm_const.UC_ARM_REG_APSR) >> 28, text
    assert emulator.mem_read(RAM, RAM_SIZE) == bytes(cpu.memory[RAM + i] for i in range(RAM_SIZE))


def test_each_condition_means_what_the_core_says(toolchain, tmp_path):
    texts = [
        f"it {name}; " + instruction_text(make("mov", REGISTERS[0], 1, condition=name), SYNTAX, {}, {})
        for name in CONDITIONS
    ]
    emulator, addresses = assemble(texts, toolchain, tmp_path)
    for holds, start, end in zip(CONDITIONS.values(), addresses, addresses[1:], strict=False):
        for flags in range(16):
            emulator.reg_write(arm_const.UC_ARM_REG_R0, 0)
            emulator.reg_write(arm_const.UC_ARM_REG_APSR_NZCV, flags << 28)
            emulator.emu_start(start | 1, end)
            assert emulator.reg_read(arm_const.UC_ARM_REG_R0) == holds(
                *(bool(flags >> bit & 1) for bit in (3, 2, 1, 0))
            )


@pytest.mark.parametrize(
    "value", [0x101, 0x1FE00001, 0x80000001, 0xFF0000FF, 0x00FF00FE, 0x1FE, 0xFF000000, 0x01010101]
)
def test_immediates_are_those_that_the_assembler_takes(value, toolchain, tmp_path):
    try:
        assemble([f"eor r0, r1, #{value}"], toolchain, tmp_path)
        is_taken = True
    except BuildError:
        is_taken = False
    assert is_modified_immediate(value) == is_taken
