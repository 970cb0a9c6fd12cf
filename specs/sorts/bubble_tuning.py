"""Bubble sort's knobs, and the faster forms of its passes.

A sweep makes several passes in one loop over the data, each pass one element behind the one before it.
"""

from kernloom.spec import *
from specs.sorts.elements import get, put

UNROLL = knob("unroll", [1, 2, 4, 8, 16], default=1, help="elements per iteration of a sweep's loop")
INTERLEAVE = knob("interleave", [1, 2, 3, 4, 6], default=1, help="passes in one sweep, each a step behind the other")
CARRY = knob("carry", ["register", "memory"], default="register", help="where a pass keeps the maximum so far")
BOUND = knob("bound", ["shrinking", "fixed"], default="shrinking", help="whether a sweep stops at the sorted end")
EARLY_EXIT = knob(
    "early_exit",
    ["no", "swaps", "check"],
    default="swaps",
    help="swaps stops after a pass that moved nothing; check also looks first whether there is anything to do",
)
SINGLE_PASS_UNROLL = UNROLL if INTERLEAVE == 1 else 1  # after wide sweeps, single passes see only a few elements


def sweep_in_memory(data: Pointer, end: Word, passes: int, unroll: int, moved: Var) -> None:
    """Makes `passes` passes over data[0:end] by swapping in memory, and sets `moved` if the last one swaps."""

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
    """Does the same with fewer stores: each pass keeps the larger word and hands the smaller one to the next pass."""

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
    for i in count(1, n, unroll=8):
        word = get(data, i)
        for _ in when(previous > word):
            found.set(1)
        previous.set(word)
    return found


def head_start(data: Pointer, n: Word, unsorted: Var) -> None:
    """Reduces `unsorted` as far as the knobs allow. Single passes sort what is then left."""
    if EARLY_EXIT == "check":
        for _ in when(n > 1):
            with step("check"):
                for _ in when(is_unsorted(data, n) == 0):
                    unsorted.set(0)
    if INTERLEAVE == 1:
        return
    sweep = sweep_in_registers if CARRY == "register" else sweep_in_memory
    for _ in loop_while(lambda: unsorted > INTERLEAVE):
        with step("sweep"):
            moved = Var(u32(0), "moved")
            sweep(data, unsorted if BOUND == "shrinking" else n, INTERLEAVE, UNROLL, moved)
            unsorted -= INTERLEAVE
            if EARLY_EXIT != "no":
                for _ in when(moved == 0):
                    unsorted.set(0)
