"""The permutation Ascon-p (NIST SP 800-232, section 3)."""

from kernloom.spec import State, Table, Word, count, knob, routine, step, u64, usize

UNROLL = knob("unroll", [1, 2, 4, 12], default=2, help="rounds in one turn of the permutation's loop")

ROUND_CONSTANTS = Table("round_constants", u64, [0xF0 - 0x0F * i for i in range(12)])
ROTATIONS = [(19, 28), (61, 39), (1, 6), (10, 17), (7, 41)]


def substitute(x0: Word, x1: Word, x2: Word, x3: Word, x4: Word) -> tuple[Word, ...]:
    """The 5-bit S-box on 64 columns at once: 15 operations where and-not and or-not count as one.

    Each input is used up as early as it can be, which keeps the fewest words alive.
    """
    p = x1 ^ x2
    y2 = (x3 | ~x4) ^ p
    q = x0 ^ x4
    r = x3 ^ x4
    y3 = (x0 | r) ^ p
    y1 = ((x3 ^ x1) | p) ^ q
    y0 = ((p ^ q) | x1) ^ r
    y4 = (x1 & ~q) ^ r
    return y0, y1, y2, y3, y4


@routine
def rounds_from(S: State, first: Word) -> None:
    for i in count(first, 12, unroll=UNROLL):
        with step("constant addition"):
            S[2] ^= ROUND_CONSTANTS[i]
        with step("substitution"):
            S.set(*substitute(*S))
        with step("linear diffusion"):
            for j, (a, b) in enumerate(ROTATIONS):
                S[j] ^= (S[j] ^ S[j].ror(b - a)).ror(a)  # x ^ (x >>> a) ^ (x >>> b)


def permute(S: State, rounds: Word | int) -> None:
    """Ascon-p[rounds]: the last `rounds` of the 12."""
    rounds_from(S, 12 - usize(rounds))
