"""Bubble sort, ascending and in place.

Its time grows with the square of n, and depends on the data. For secrets, or for speed, use network-sort.
"""

from kernloom.spec import *
from parts.sorting import ELEMENT, get, put, random_values

UNROLL = knob("unroll", [1, 2, 4, 8, 16], default=1, help="elements in one turn of a sweep's loop")
INTERLEAVE = knob("interleave", [1, 2, 3, 4, 6], default=1, help="passes in one sweep, each a step behind the other")
CARRY = knob("carry", ["register", "memory"], default="register", help="where a pass keeps the maximum so far")
BOUND = knob("bound", ["shrinking", "fixed"], default="shrinking", help="whether a sweep stops at the sorted end")
EARLY_EXIT = knob(
    "early_exit",
    ["no", "swaps", "check"],
    default="swaps",
    help="swaps stops after a pass that moved nothing; check also looks first whether there is anything to do",
)


def sweep_in_memory(data: Pointer, end: Word, passes: int, unroll: int, moved: Var) -> None:
    def order(upper: Word | int, is_last_pass: bool) -> None:
        a, b = get(data, upper - 1), get(data, upper)
        for _ in when(a > b):
            put(data, upper - 1, b)
            put(data, upper, a)
            if is_last_pass:
                moved.set(1)

    for first in range(1, passes):
        for behind in range(first):
            order(first - behind, False)
    for i in count(passes, end, unroll=unroll):
        for behind in range(passes):
            order(i - behind, behind == passes - 1)


def sweep_in_registers(data: Pointer, end: Word, passes: int, unroll: int, moved: Var) -> None:
    """Each pass keeps the larger word and hands the smaller one to the next, so only the last pass stores."""

    def through(maxima: State, number: int, word: Word) -> Word:
        for behind in range(number):
            pair = State("pair", [maxima[behind], word])
            for _ in when(pair[0] > pair[1]):
                pair.set(pair[1], pair[0])
                if behind == passes - 1:
                    moved.set(1)
            word, maxima[behind] = pair
        return word

    maxima = State("max", [get(data, 0)] * passes)
    for first in range(1, passes):
        maxima[first] = through(maxima, first, get(data, first))
    for i in count(passes, end, unroll=unroll):
        put(data, i - passes, through(maxima, passes, get(data, i)))
    for behind, word in enumerate(maxima):
        put(data, end - 1 - behind, word)


def is_unsorted(data: Pointer, n: Word) -> Word:
    found, previous = Var(u32(0), "found"), Var(get(data, 0), "previous")
    for i in count(1, n, unroll=UNROLL):
        word = get(data, i)
        for _ in when(previous > word):
            found.set(1)
        previous.set(word)
    return found


@export(data=InOut("n", element=ELEMENT, secret=False), n=Length(longest=300))
def sort(data: Pointer, n: Word) -> None:
    """Sorts ascending."""
    sweep = sweep_in_registers if CARRY == "register" else sweep_in_memory
    unsorted = Var(n, "unsorted")  # how many elements at the start may still be out of place
    if EARLY_EXIT == "check":
        for _ in when(n > 1):
            with step("check"):
                for _ in when(is_unsorted(data, n) == 0):
                    unsorted.set(0)
    # Single passes finish the few elements that are too few for a full sweep.
    for passes, unroll in {INTERLEAVE: UNROLL, 1: UNROLL if INTERLEAVE == 1 else 1}.items():
        for _ in loop_while(lambda: unsorted > passes):
            with step("sweep"):
                moved = Var(u32(0), "moved")
                sweep(data, unsorted if BOUND == "shrinking" else n, passes, unroll, moved)
                unsorted -= passes
                if EARLY_EXIT != "no":
                    for _ in when(moved == 0):
                        unsorted.set(0)


known_answer(sort, data=[5, 1, 4, 1, 3, 9, 2, 6], gives={"data": [1, 1, 2, 3, 4, 5, 6, 9]})

# Whoever picks this sort often has data that is in order already.
tune_for(
    benchmark(sort, "random", n=100, data=random_values(100)),
    benchmark(sort, "sorted", n=100, data=sorted(random_values(100))),
    flash_cap=1200,
)
benchmark(sort, "reversed", n=100, data=sorted(random_values(100), reverse=True))
for n in (16, 256):
    benchmark(sort, "random", n=n, data=random_values(n))
