"""Caches for the early rounds of AES on a counter (FACE: Park and Lee, 2018), in the state's own layout.

A batch is one counter for each lane. Batch n holds the counters that follow n * LANES, and only n indexes a cache. A
page is the batches of 256 counters, in which only the low byte changes. Its last batch extends into the next page, so
that batch is not cached.
"""

from collections.abc import Callable

from kernloom.modes import Block, xor
from kernloom.spec import *
from specs.aes.cipher import WORDS, Aes, begin, form

FACE = knob(
    "face",
    ["none", "rd1", "rd1+", "rd2+"],
    default="none",
    help="cache three columns of round 1; the fourth too, in 1 KB; or two rounds, in 4 KB",
)

PAGE = 256 // form.LANES
UNCACHED = PAGE - 1  # a batch that neither reads a cache nor fills one
EARLY_ROUNDS, _TABLE_BYTES = {"none": (0, 0), "rd1": (1, 4 * WORDS), "rd1+": (1, 1024), "rd2+": (2, 4096)}[FACE]
CACHE_WORDS = _TABLE_BYTES and WORDS + _TABLE_BYTES // 4  # the current page's constant part, and the table

Counters = Callable[[], Block]


@routine(may_inline=False)
def _four_first_columns(round_keys: Pointer, group: Pointer, iv: Pointer, slot: Word) -> None:
    """Computes round 1's first column for four batches. The counter's low byte reaches no other column."""
    diagonal = [(iv[i] ^ round_keys[i]) >> 8 * i & 0xFF for i in range(3)]
    lows = (form.LANES * u32(slot) + 1) * 0x01010101 + form.LANES * 0x03020100
    key = (round_keys[3] >> 24) * 0x01010101
    group[:WORDS] = form.first_columns(diagonal, [lows + lane * 0x01010101 ^ key for lane in range(form.LANES)])


def _after_one_round(aes: Aes, keys: Pointer, cache: Pointer, iv: Pointer, batch: Word, counters: Counters) -> Block:
    """Returns the state after round 1, of which three columns are the same throughout a page."""
    S, later = State("S", [u32(0)] * WORDS), (batch - 1) % PAGE
    for is_cached in branch(later < UNCACHED - 1):
        if is_cached:
            group = cache + WORDS + (later // 4 * WORDS if FACE == "rd1+" else 0)
            for _ in when((later % 4 | batch // PAGE if FACE == "rd1+" else later % 4) == 0):
                _four_first_columns(keys, group, iv, later + 1)
            S[:] = xor(form.first_column(group, later % 4), cache[:WORDS])
        else:
            S[:] = begin(aes, keys, counters())
            columns = zip(S, aes.round_key(keys, 1), form.FIRST_COLUMN, strict=True)
            cache[:WORDS] = [word ^ (word ^ key) & first for word, key, first in columns]
    return list(S)


def _after_two_rounds(aes: Aes, keys: Pointer, cache: Pointer, iv: Pointer, batch: Word, counters: Counters) -> Block:
    """Returns the state after round 2.

    The low byte and the other bytes have not yet met in an S-box, so each page equals the first page XOR a constant.
    """
    S, table = State("S", [u32(0)] * WORDS), cache + WORDS
    entry = table + batch % PAGE * WORDS
    for is_cached in branch((batch >= PAGE) & ((batch - 1) % PAGE < UNCACHED - 1)):
        if is_cached:
            S[:] = xor(entry[:WORDS], cache[:WORDS])
            continue
        S[:] = begin(aes, keys, counters())
        for is_first_page in branch(batch < PAGE):
            if is_first_page:
                entry[:WORDS] = S
            else:
                cache[:WORDS] = xor(list(S), table[:WORDS])
    return list(S)


after_early_rounds = _after_two_rounds if FACE == "rd2+" else _after_one_round
