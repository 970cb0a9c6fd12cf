"""The permutation Ascon-p (NIST SP 800-232).

It is a building block. On its own it protects nothing.
"""

from kernloom.spec import *
from specs.ascon import permutation

STATE = parameter(
    "state",
    ["plain", "interleaved"],
    default="plain",
    help="five u64, or for each its even and its odd bits as two u32",
)


def load(state: Pointer, i: int) -> Word:
    return state[i] if STATE == "plain" else zip_bits(state[2 * i], state[2 * i + 1])


def store(state: Pointer, i: int, word: Word) -> None:
    if STATE == "plain":
        state[i] = word
    else:
        state[2 * i], state[2 * i + 1] = unzip_bits(word)


@export(
    state=InOut(5, element=u64) if STATE == "plain" else InOut(10, element=u32),
    rounds=Number(range(1, 13)),
    returns_status=True,
)
def permute(state: Pointer, rounds: Word) -> Word:
    """Applies the last `rounds` rounds to the state."""
    status = Var(i32(-1), "status")
    for _ in when(rounds - 1 < 12):
        S = State("S", [load(state, i) for i in range(5)])
        permutation.permute(S, rounds)
        for i in range(5):
            store(state, i, S[i])
        status.set(0)
    return status


def elements(words: list[int]) -> list[int]:
    return words if STATE == "plain" else [int(f"{word:064b}"[first::2], 2) for word in words for first in (1, 0)]


# The standard lists this as the state of Ascon-Hash256 after its initialization.
HASH_STATE = [0x9B1E5494E934D681, 0x4BC3A01E333751D2, 0xAE65396C6B34B81A, 0x3C7FD4A4D56A4DB3, 0x1A5C464906C5976D]
known_answer(
    permute, state=elements([0x0000080100CC0002, 0, 0, 0, 0]), rounds=12, gives={"state": elements(HASH_STATE)}
)

tune_for(benchmark(permute, rounds=12), flash_cap=4000)
for rounds in (8, 6):
    benchmark(permute, rounds=rounds)
