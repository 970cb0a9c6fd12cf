"""The permutation Ascon-p (NIST SP 800-232, section 3)."""

from kernloom.spec import *

UNROLL = knob("unroll", [1, 2, 4, 12], default=2, help="rounds per iteration of the permutation's loop")

ROUND_CONSTANTS = Table("round_constants", u64, [0xF0 - 0x0F * i for i in range(12)])
SBOX = bytes.fromhex("04 0b 1f 14 1a 15 09 02 1b 05 08 12 1d 03 06 1c 1e 13 07 0e 00 0d 11 18 10 0c 01 19 16 0a 0f 17")


def substitute(S: State | list[Word]) -> None:
    """Applies SBOX to all 64 columns at once, in 15 operations if and-not and or-not count as one.

    This circuit uses up each input as early as it can, which keeps the fewest words alive.
    """
    with step("substitution"):
        x0, x1, x2, x3, x4 = S
        p = x1 ^ x2
        S[2] = (x3 | ~x4) ^ p
        q = x0 ^ x4
        r = x3 ^ x4
        S[3] = (x0 | r) ^ p
        S[1] = ((x3 ^ x1) | p) ^ q
        S[0] = ((p ^ q) | x1) ^ r
        S[4] = (x1 & ~q) ^ r


def _circuit(lowest_bit_first: list[Word]) -> list[Word]:
    S = lowest_bit_first[::-1]  # in the standard's table, S0 is the highest bit
    substitute(S)
    return S[::-1]


SBox("sbox", SBOX, _circuit)  # Loading fails unless the circuit agrees with the table on all 32 inputs.


def diffuse(S: State | list[Word]) -> None:
    """Applies the linear layer. Any order of these lines is correct, and this one needs the fewest register moves."""
    with step("linear diffusion"):
        S[1] = S[1] ^ S[1].ror(61) ^ S[1].ror(39)
        S[3] = S[3] ^ S[3].ror(10) ^ S[3].ror(17)
        S[0] = S[0] ^ S[0].ror(19) ^ S[0].ror(28)
        S[2] = S[2] ^ S[2].ror(1) ^ S[2].ror(6)
        S[4] = S[4] ^ S[4].ror(7) ^ S[4].ror(41)


def one_round(S: State | list[Word], i: Word | int) -> None:
    with step("constant addition"):
        S[2] ^= ROUND_CONSTANTS[i]
    substitute(S)
    diffuse(S)


@routine
def rounds_from(S: State, first: Word) -> None:
    for i in count(first, 12, unroll=UNROLL):
        one_round(S, i)


def permute(S: State, rounds: Word | int) -> None:
    """Applies Ascon-p[rounds], which is the last `rounds` of the 12 rounds."""
    rounds_from(S, 12 - usize(rounds))


def permuted(constants: list[int]) -> list[Word]:
    """Returns Ascon-p[12] of a constant state. The compiler folds it, so it costs the kernel nothing."""
    S = [u64(constant) for constant in constants]
    for i in range(12):
        one_round(S, i)
    return S
