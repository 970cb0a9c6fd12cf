"""Every row of the table, in every mode, against Clang's assembler and mspdebug's simulator."""

from itertools import product
from random import Random

from kernloom.run.calls import MachineCall, Region
from kernloom.run.interpreter import Interpreter
from kernloom.run.toolchain import find_toolchain
from kernloom.targets.msp430.decoder import operation_at
from kernloom.targets.msp430.table import DOUBLE, GENERATED, JUMPS, Operand, Operation, memory, number, register
from support.builds import build_image
from support.mspdebug import call_in_mspdebug, cycles_in_mspdebug

# r13 and r14 hold operands, and r15 points to two more on the stack.
SOURCES = [register(13), memory(15), memory(15, 2), Operand("increment", 15), number(0x71), *map(number, GENERATED)]
EDGES = [0, 1, 0x7F, 0x80, 0xFF, 0x100, 0x7FFF, 0x8000, 0xFFFF]
RECORDED = ["sr", "r13", "r14", "r11", "2(r1)", "0(r1)"]


def rows():
    for mnemonic, is_byte, source, destination in product(
        DOUBLE, (False, True), SOURCES, (register(14), memory(15, 2), register(13))
    ):
        # Clang's assembler lacks MOV from an autoincremented source to memory, and the compiler never makes one.
        is_lacking = (mnemonic, source.mode) == ("mov", "increment") and destination.is_memory
        is_same_base = source.mode == "increment" and destination.is_memory
        if mnemonic != "dadd" and not is_lacking and (destination != register(13) or source == destination):
            yield Operation(mnemonic, source, memory(1, 2) if is_same_base else destination, is_byte)
    for mnemonic, source in product(("rrc", "rra", "swpb", "sxt", "rrc.b", "rra.b"), SOURCES[:3] * 4):
        yield Operation(mnemonic.removesuffix(".b"), source, None, mnemonic.endswith(".b"))


def image_of(lines, folder):
    (source := folder / "rows.s").write_text("\n".join([".global f", ".type f, %function", "f:", *lines, ""]))
    return build_image(find_toolchain(cpu="msp430"), "msp430", [source], [], ["f"])


def run_both_ways(trials, folder):
    """Each trial starts from random operands and flags. Gives its text, and what each simulator records after it."""
    random, lines = Random(0), ["sub #4, r1"]
    for trial in trials:
        for place in ("r13", "r14", "0(r1)", "2(r1)"):
            lines.append(f"mov #{random.choice([random.choice(EDGES), random.getrandbits(16)])}, {place}")
        lines += ["mov r1, r15", f"mov #{random.getrandbits(9) & 0x107}, sr", *trial, "call #record"]
    lines += ["add #4, r1", "clr r12", "ret", "record:", "mov sr, 0(r12)", "mov r15, r11", "sub r1, r11"]
    lines += [f"mov {x}, {2 * i}(r12)" for i, x in enumerate(["r13", "r14", "r11", "4(r1)", "2(r1)"], 1)]
    image, each = image_of([*lines, "add #12, r12", "ret"], folder), 2 * len(RECORDED)
    region = Region("records", bytes(each * len(trials)), True)
    ours = Interpreter(image, "msp430").run(MachineCall("f", [region])).memory[region]
    theirs = call_in_mspdebug(image, "f", folder, len(ours))[1]
    records = ([dict(zip(RECORDED, memoryview(x[at : at + each]).cast("H"), strict=True)) for x in (ours, theirs)]
               for at in range(0, len(ours), each))  # fmt: skip
    return [(trial, *pair) for trial, pair in zip(trials, records, strict=True)]


def test_each_row_is_assembled_to_its_size_and_decoded_to_itself(tmp_path):
    operations = list(rows())
    image = image_of(map(str, operations), tmp_path)
    address = image.symbols["f"]
    for operation in operations:
        assert operation_at(image.read, address) == operation
        address += operation.size


def test_each_row_does_what_it_does_in_mspdebug(tmp_path):
    results = run_both_ways([[str(operation)] for operation in rows()], tmp_path)
    assert [result for result in results if result[1] != result[2]] == []


def test_each_jump_goes_where_it_goes_in_mspdebug(tmp_path):
    trials = [[f"{jump} 1f", "swpb r13", "mov #1, r14", "1:"] for jump in JUMPS * 16]
    results = run_both_ways(trials, tmp_path)
    assert [result for result in results if result[1] != result[2]] == []


def test_cycles_follow_the_addressing_modes(tmp_path):
    expected = {
        "mov r5, r8": 1, "add #8, r5": 1, "and @r4, r5": 2, "add @r5+, r6": 2, "mov #20, r9": 2, "mov 2(r5), r7": 3,
        "add r5, 4(r6)": 4, "xor @r5, 8(r6)": 5, "mov #300, 0(r1)": 5, "add 4(r4), 6(r9)": 6, "br r9": 2,
        "br #0x2ae": 3, "ret": 3, "swpb r5": 1, "rrc @r9": 3, "rra 2(r7)": 4, "push r5": 3, "call r5": 4,
        "call #f": 5, "jne f": 2,
    }  # fmt: skip
    image = image_of(expected, tmp_path)
    address = image.symbols["f"]
    for text, cycles in expected.items():
        operation = operation_at(image.read, address)
        assert operation.cycles == cycles, text
        address += operation.size


def test_mspdebug_counts_the_same_cycles_except_for_generated_constants(tmp_path):
    """Which it takes for the memory operands whose encodings they borrow."""
    texts = [str(row) for row in rows() if row.mnemonic in ("mov", "xor", "rra") and row.source.mode != "constant"]
    texts = [*dict.fromkeys(texts), "push r13", "pop r14", "call #f", "call r13", "br #f", "br r13", "ret", "jne f"]
    image, addresses, ours = image_of(texts, tmp_path), [], {}
    address = image.symbols["f"]
    for text in texts:
        addresses.append(address)
        ours[text] = (operation := operation_at(image.read, address)).cycles
        address += operation.size
    assert ours == dict(zip(texts, cycles_in_mspdebug(image, addresses, tmp_path), strict=True))
