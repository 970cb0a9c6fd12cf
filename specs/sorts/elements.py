"""What the sorts share: their element types and their inputs for benchmarks."""

from random import Random

from kernloom.spec import *

TYPE = parameter("type", ["i32", "u32", "i16", "u16"], default="i32", help="of the elements")
ELEMENT = {"i32": i32, "u32": u32, "i16": i16, "u16": u16}[TYPE]


def get(data: Pointer, index: Word | int) -> Word:
    """Loads an element as 32 bits, so that nothing has to be masked until it is stored."""
    return u32(data[index]) if ELEMENT is u16 else data[index]


def put(data: Pointer, index: Word | int, value: Word) -> None:
    data[index] = u16(value) if ELEMENT is u16 else value


def random_values(n: int) -> list[int]:
    bits, random = 8 * ELEMENT.size, Random(n)
    lowest = -(1 << bits - 1) if ELEMENT.signed else 0
    return [random.randrange(lowest, lowest + (1 << bits)) for _ in range(n)]
