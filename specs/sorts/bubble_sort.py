"""Bubble sort, ascending and in place.

Its time grows with the square of n, and depends on the data. For secrets, or for speed, use network-sort.
"""

from kernloom.spec import *
from specs.sorts.bubble_tuning import BOUND, CARRY, EARLY_EXIT, SINGLE_PASS_UNROLL, head_start, sweep_in_registers
from specs.sorts.elements import ELEMENT, get, put, random_values


def one_pass(data: Pointer, end: Word, moved: Var) -> None:
    """Swaps each pair of neighbours that is out of order, which carries the largest of data[0:end] to its end."""
    for i in count(1, end, unroll=SINGLE_PASS_UNROLL):
        a, b = get(data, i - 1), get(data, i)
        for _ in when(a > b):
            put(data, i - 1, b)
            put(data, i, a)
            moved.set(1)


@export(data=InOut("n", element=ELEMENT, secret=False), n=Length(longest=300))
def sort(data: Pointer, n: Word) -> None:
    """Sorts ascending."""
    unsorted = Var(n, "unsorted")  # how many elements at the start may still be out of place
    head_start(data, n, unsorted)  # only for speed: the loop below sorts without it
    for _ in loop_while(lambda: unsorted > 1):
        with step("sweep"):
            moved, end = Var(u32(0), "moved"), unsorted if BOUND == "shrinking" else n
            if CARRY == "memory":
                one_pass(data, end, moved)
            else:
                sweep_in_registers(data, end, 1, SINGLE_PASS_UNROLL, moved)
            unsorted -= 1
            if EARLY_EXIT != "no":
                for _ in when(moved == 0):
                    unsorted.set(0)


known_answer(sort, data=[5, 1, 4, 1, 3, 9, 2, 6], gives={"data": [1, 1, 2, 3, 4, 5, 6, 9]})

# Bubble sort is often chosen for data that is already in order, so tuning weighs that case too.
tune_for(
    benchmark(sort, "random", n=100, data=random_values(100)),
    benchmark(sort, "sorted", n=100, data=sorted(random_values(100))),
    flash_cap=1200,
)
benchmark(sort, "reversed", n=100, data=sorted(random_values(100), reverse=True))
for n in (16, 256):
    benchmark(sort, "random", n=n, data=random_values(n))
