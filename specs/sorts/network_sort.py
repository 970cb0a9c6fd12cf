"""A sorting network, ascending and in place.

Which elements it compares depends on n alone, so the data may be secret.
"""

from collections.abc import Sequence

from kernloom.spec import *
from specs.sorts.elements import ELEMENT, get, put, random_values
from specs.sorts.networks import Comparator, bitonic_levels, network

SIZES: list[int | str] = ["any", *range(2, 129)]
N = parameter("n", SIZES, default="any", help="a fixed number of elements, for straight-line code")


def run(comparators: Sequence[Comparator], places: Sequence[tuple[Pointer, int]]) -> None:
    """Applies comparators in registers. An element is loaded at its first use, and stored after its last."""
    held: dict[int, Word] = {}
    last_use = {element: position for position, pair in enumerate(comparators) for element in pair}
    for position, (i, j) in enumerate(comparators):
        with step("compare and exchange"):
            a, b = (held[element] if element in held else get(*places[element]) for element in (i, j))
            held[i], held[j] = select(a > b, b, a), select(a > b, a, b)
            for element in (i, j):
                if last_use[element] == position:
                    put(*places[element], held[element])


@routine(may_inline=False)
def level(data: Pointer, n: Word, distance: Word, is_mirrored: bool) -> None:
    """Applies one level of the bitonic network in memory. Places from n on count as maxima, which never move."""
    middle = Var(distance, "middle")
    for _ in loop_while(lambda: middle < n):
        upper, lower = data + middle, data + (middle - (1 if is_mirrored else distance))
        for i in count(select(n - middle < distance, n - middle, distance)):
            run([(0, 1)], [(lower + (-i if is_mirrored else i), 0), (upper + i, 0)])
        middle += 2 * distance


@routine
def levels(data: Pointer, n: Word, stride: int, size: int, is_mirrored: bool) -> None:
    """Applies several levels in one pass over memory, to `size` elements at a time that lie `stride` apart."""
    span, half = stride * size, size // 2
    is_first_pass = stride == 1 and is_mirrored
    comparators = network(size) if is_first_pass else bitonic_levels(size, is_mirrored)
    block = data.copy()
    for _ in count(n >> span.bit_length() - 1):
        for i in count(stride):
            lower = block + i
            upper = block + (stride - 1 - i) if is_mirrored else lower
            run(comparators, [(lower if j < half else upper, stride * j) for j in range(size)])
        block.skip(span)
    # What is left is less than a block, and goes a level at a time.
    left, distance = n & span - 1, Var(usize(span // 2), "distance")
    for _ in when(left > stride):
        if is_first_pass:
            merge_long_runs(block, left, 1)
            continue
        if is_mirrored:
            level(block, left, usize(distance), True)
            distance >>= 1
        halve(block, left, distance, stride)


def halve(data: Pointer, n: Word, distance: Var, smallest: int) -> None:
    """Applies single levels, halving the distance each time, down to `smallest`."""
    for _ in loop_while(lambda: distance >= smallest):
        level(data, n, usize(distance), False)
        distance >>= 1


def merge_long_runs(data: Pointer, n: Word, first: int, strides: Sequence[int] = (), size: int = 2) -> None:
    """Merges runs of `first` elements, then of twice as many, and so on.

    Each level with a distance of `first` or more is a pass of its own. The rest use `levels`, with the given strides.
    """
    length = Var(usize(first), "length")
    for _ in loop_while(lambda: length < n):
        level(data, n, usize(length), True)
        halve(data, n, Var(length >> 1, "distance"), first)
        for stride in reversed(strides):
            levels(data, n, stride, size, False)
        length <<= 1


if isinstance(N, int):
    FIXED = N

    @export(data=InOut(FIXED, element=ELEMENT))
    def sort(data: Pointer) -> None:
        """Sorts ascending."""
        run(network(FIXED), [(data, i) for i in range(FIXED)])

    known_answer(sort, data=range(FIXED, 0, -1), gives={"data": range(1, FIXED + 1)})
    benchmark(sort, data=random_values(FIXED))
else:
    LEVELS = knob("levels", [1, 2, 3], default=3, help="levels of the network in one pass over memory")
    STRIDES = knob("strides", [0, 1, 2, 3], default=1, help="how many of the smallest strides get passes of their own")

    @export("sort", data=InOut("n", element=ELEMENT), n=Length(also=(127, 513, 761), longest=4099))
    def sort_any(data: Pointer, n: Word) -> None:
        """Sorts ascending, by a bitonic network."""
        size = 1 << LEVELS
        strides = [size**i for i in range(STRIDES)]
        for position, stride in enumerate(strides):
            for top in [size] if stride == 1 else [2 << i for i in range(LEVELS)]:
                for _ in when(n > (stride * top // 2 if stride > 1 else 1)):
                    levels(data, n, stride, top, True)
                    for smaller in reversed(strides[:position]):
                        levels(data, n, smaller, size, False)
        merge_long_runs(data, n, size**STRIDES, strides, size)

    known_answer(sort_any, data=[5, 1, 4, 1, 3, 9, 2, 6, 5, 3, 8], gives={"data": [1, 1, 2, 3, 3, 4, 5, 5, 6, 8, 9]})
    tune_for(benchmark(sort_any, n=761, data=random_values(761)), flash_cap=4500)
    for n in (16, 100, 256):
        benchmark(sort_any, n=n, data=random_values(n))
