"""The Xoodoo[12] permutation (Daemen, Hoffert, Van Assche and Van Keer, "The design of Xoodoo and Xoofff")."""

from kernloom.spec import *

UNROLL = knob("unroll", [1, 2, 3, 4, 6, 12], default=1, help="rounds per loop iteration")

C = Table("C", u32, [0x058, 0x038, 0x3C0, 0x0D0, 0x120, 0x014, 0x060, 0x02C, 0x380, 0x0F0, 0x1A0, 0x012])


def shifted(plane, t, v):
    """The cyclic shift that moves the bit at (x, z) to (x + t, z + v)."""
    return [plane[(x - t) % 4].rol(v) for x in range(4)]


def xor(first, second):
    return [a ^ b for a, b in zip(first, second, strict=True)]


def xoodoo_round(A, constant):
    with step("theta"):
        P = xor(xor(A[0], A[1]), A[2])
        E = xor(shifted(P, 1, 5), shifted(P, 1, 14))
        for plane in A:
            plane[:] = xor(plane, E)
    with step("rho west"):
        A[1][:] = shifted(A[1], 1, 0)
        A[2][:] = shifted(A[2], 0, 11)
    with step("iota"):
        A[0][0] ^= constant
    with step("chi"):
        B = [[~A[(y + 1) % 3][x] & A[(y + 2) % 3][x] for x in range(4)] for y in range(3)]
        for y in range(3):
            A[y][:] = xor(A[y], B[y])
    with step("rho east"):
        A[1][:] = shifted(A[1], 0, 1)
        A[2][:] = shifted(A[2], 2, 8)


@export(state=InOut(12, element=u32))
def permute(state):
    """Applies 12 rounds. Lane x of plane y is state[4 * y + x]."""
    A = [State(f"A{y}", state[4 * y : 4 * y + 4]) for y in range(3)]
    for i in count(12, unroll=UNROLL):
        xoodoo_round(A, C[i])
    state[0:12] = [*A[0], *A[1], *A[2]]


ZEROS_PERMUTED = [
    *(0x89D5D88D, 0xA963FCBF, 0x1B232D19, 0xFFA5A014),
    *(0x36B18106, 0xAFC7C1FE, 0xAEE57CBE, 0xA77540BD),
    *(0x2E86E870, 0xFEF5B7C9, 0x8B4FADF2, 0x5E4F4062),
]
known_answer(permute, state=[0] * 12, gives={"state": ZEROS_PERMUTED})  # from the designers' XKCP
benchmark(permute)
