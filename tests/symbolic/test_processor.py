"""The symbolic processor against Unicorn, on random encodings."""

from collections import Counter
from random import Random

import numpy as np
import unicorn
from unicorn import arm_const

from kernloom.machine.cpu import Fault
from kernloom.machine.memory_map import FLASH, RAM
from kernloom.run.decode import Disassembly
from kernloom.run.image import Image
from kernloom.symbolic.memory import Area, Memory, OutOfBounds, Unsupported
from kernloom.symbolic.paths import Path
from kernloom.symbolic.processor import Processor
from kernloom.symbolic.terms import Terms, first_sample
from kernloom.targets import CORES
from kernloom.targets.arm.table import FORMS

WORDS = [0, 1, 31, 32, 33, 255, 256, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF]
REGISTERS = [getattr(arm_const, f"UC_ARM_REG_{name}") for name in [*(f"R{i}" for i in range(13)), "SP", "LR"]]
SIZE = 0x2000
# The first halfword's fixed bits and free bits, and the second's, for each group of 32-bit instructions.
GROUPS = [
    (0xEA00, 0x01FF, 0x0000, 0x7FFF),
    (0xF000, 0x07FF, 0x0000, 0x7FFF),
    (0xE800, 0x01FF, 0x0000, 0xFFFF),
    (0xF800, 0x01FF, 0x0000, 0xFFFF),
    (0xF800, 0x017F, 0x0000, 0xF03F),
    (0xFA00, 0x00FF, 0xF000, 0x0FBF),
    (0xFB00, 0x00FF, 0x0000, 0xFF3F),
    (0xFB00, 0x00FF, 0xF000, 0x0F3F),
    (0xFBC0, 0x000F, 0x00C0, 0xFF1F),
    (0xFBE0, 0x000F, 0x0060, 0xFF0F),
    (0xFB90, 0x002F, 0xF0F0, 0x0F0F),
    (0xEAC0, 0x000F, 0x0020, 0x7FCF),
    (0xFA0F, 0x0050, 0xF080, 0x0F3F),
    (0xF340, 0x008F, 0x0000, 0x1FCF),
    (0xEA90, 0x000F, 0x0F00, 0x70FF),
    (0xE900, 0x003F, 0x0000, 0x1FFF),
    (0xF36F, 0x0000, 0x0000, 0x7FDF),
    (0xEA4F, 0x0010, 0x0030, 0x0F0F),
    (0xE8D0, 0x000F, 0xF000, 0x001F),
]


class Sampling(Path):
    def decide(self, condition):
        return bool(condition.lanes[0])


def encoding(random):
    if random.random() < 0.35:
        return random.randrange(0xE800).to_bytes(2, "little")
    first, first_free, second, second_free = random.choice(GROUPS)
    halves = first | random.getrandbits(16) & first_free, second | random.getrandbits(16) & second_free
    if random.random() < 0.2:
        halves = halves[0], halves[1] & ~0x7000
    if halves[0] & 0xFFD0 == 0xFA90:  # these name their one source twice
        halves = halves[0] & ~15 | halves[1] & 15, halves[1]
    return b"".join(half.to_bytes(2, "little") for half in halves)


def is_predictable(text, has_condition):
    name, words = text.split()[0], text.replace(",", " ").translate(str.maketrans("", "", "[]{}!")).split()[1:]
    registers = [word for word in words if not word.startswith("#")]
    if name.startswith(("ldr", "str", "ldm", "stm", "umull", "smull", "umlal", "smlal", "umaal")):
        return (
            len(set(registers)) == len(registers)
            and "pc" not in words[:1]
            and "sp" not in words[:1]
            and "pc" not in words[2:]
        )
    is_jump = name[0] == "b" and name[:3] not in ("bic", "bfi", "bfc")
    return not {"pc", "sp"} & set(words[: None if name not in ("add", "addw", "subw") else 1]) and not (
        has_condition and (is_jump or name[:2] in ("cb", "it"))
    )


def test_each_instruction_does_what_the_emulator_does():
    random, seen = Random(0), Counter()
    data = random.randbytes(SIZE)
    for turn in range(40_000):
        start, has_condition = FLASH + 0x1000 + 2 * random.randrange(2), turn % 4 == 0
        code = bytes([random.randrange(14) << 4 | 8, 0xBF]) * has_condition + encoding(random)
        disassembly = Disassembly(Image({start: code}, {}, {}, 0, 0), CORES["cortex-m4"])
        decoded = disassembly[start + 2 * has_condition]
        name = decoded.text.split()[0].removesuffix(".w")
        if seen[name] >= 30 or not is_predictable(decoded.text, has_condition) or decoded.timed.kind == "predicate":
            continue
        is_access = decoded.timed.kind in ("load", "store", "multiple")
        pool = [RAM + 0x800, RAM + 0x840, 4, 8] if is_access else [*WORDS, *(random.getrandbits(32) for _ in range(9))]
        values, flags = [random.choice(pool) for _ in range(13)] + [RAM + 0x1000, FLASH + 1], random.getrandbits(4)

        terms = Terms(turn)

        def unknown(name, value, bits):
            samples = terms.random.integers(0, 1 << bits, 64, np.uint64)
            samples[0] = value
            return terms.unknown(name, bits, samples)

        memory = Memory(terms, 32, None)
        memory.areas = [Area("RAM", RAM, list(data), True)]
        processor = Processor(Sampling(terms), disassembly, memory)
        processor.registers = [
            v if is_access or random.random() < 0.3 else unknown(i, v, 32) for i, v in enumerate(values)
        ]
        for bit, flag in enumerate("VCZN"):
            unknown(flag, flags >> bit & 1, 1)
        try:
            for address in (start, start + 2)[: 1 + has_condition]:
                following = processor.step(address)
        except (Unsupported, OutOfBounds, Fault):
            continue

        emulator = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)  # an old one may be inside an IT block
        emulator.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
        emulator.mem_map(FLASH, 1 << 20)
        emulator.mem_map(RAM, SIZE)
        emulator.mem_write(start, code + b"\xfe\xe7")
        emulator.mem_write(RAM, data)
        for register, value in zip(REGISTERS, values, strict=True):
            emulator.reg_write(register, value)
        emulator.reg_write(arm_const.UC_ARM_REG_APSR_NZCV, flags << 28)
        try:
            emulator.emu_start(start | 1, start + len(code), count=2 if has_condition else 1)
        except unicorn.UcError:
            continue
        text = f"{decoded.text} ({code.hex()}) on {[hex(value) for value in values]}, flags {flags:04b}"
        assert list(map(first_sample, processor.registers)) == list(map(emulator.reg_read, REGISTERS)), text
        after = sum(first_sample(processor.flags[flag]()) << bit for bit, flag in enumerate("VCZN"))
        assert after == emulator.reg_read(arm_const.UC_ARM_REG_APSR) >> 28, text
        assert following == emulator.reg_read(arm_const.UC_ARM_REG_PC), text
        if is_access:
            stored = [c if isinstance(c, int) else first_sample(c[0]) >> 8 * c[1] & 0xFF for c in memory.areas[0].cells]
            assert bytes(stored) == emulator.mem_read(RAM, SIZE), text
        seen[name] += 1
    missing = {
        name for name in (*FORMS, "umull", "smlal", "ldm", "stmdb", "push", "rrxs") if not seen[name] + seen[name + "s"]
    }
    assert missing <= {"nop", "bl", "bx", "vmov"} and seen.total() > 2000
