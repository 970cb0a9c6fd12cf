"""The one-time authenticator Poly1305 (RFC 8439, section 2.5), for messages of whole blocks.

A number is a list of 32-bit limbs, the lowest first. The accumulator has a fifth limb, which is at most 4 between
blocks.
"""

from kernloom.spec import *

BLOCK_BYTES = 16
CLAMP = [0x0FFFFFFF, 0x0FFFFFFC, 0x0FFFFFFC, 0x0FFFFFFC]

# The index of each field of the state, in words. The limbs of r are followed by 5/4 of its last three.
R, S, ACCUMULATOR, WORDS = 0, 7, 11, 16


def add(a: list[Word], b: list[Word]) -> list[Word]:
    """Adds two numbers, and drops the carry out of the top limb of `a`. The number `b` may have fewer limbs."""
    limbs, carry = [], u64(0)
    for i, limb in enumerate(a):
        total = u64(limb) + (u64(b[i]) if i < len(b) else 0) + carry
        limbs.append(u32(total))
        carry = total >> 32
    return limbs


def times_r(a: list[Word], r: list[Word]) -> list[Word]:
    """Returns a number below 5 * 2^128 that equals a * r modulo P = 2^130 - 5. The top limb of `a` is at most 6.

    A product at 2^128 or above has a limb of r that clamping made a multiple of 4, and 2^130 is 5 modulo P. So it
    counts 5/4 times, four limbs lower. The negative indices of `r` give its limbs with that factor.
    """

    def column(i: int, carry: Word) -> tuple[Word, Word]:
        with step("multiplication"):
            total = u64(carry) + (u64(a[4] * r[i - 4]) if i else 0)
            for j in range(4):
                total += u64(a[j]) * u64(r[i - j])
            return u32(total), u32(total >> 32)

    # The highest column comes first, so that what lies above 2^130 can start the chain of carries.
    highest, carry = column(3, u32(0))
    with step("reduction"):
        top = a[4] * r[0] + carry
        limbs, carry = [], (top & ~3) + (top >> 2)
    for i in range(3):
        limb, carry = column(i, carry)
        limbs.append(limb)
    return limbs + add([highest, top & 3], [carry])


def set_up(state: Pointer, key: Pointer) -> None:
    r = [limb & mask for limb, mask in zip(key.load(u32, count=4), CLAMP, strict=True)]
    state[R:S] = *r, *(limb + (limb >> 2) for limb in r[1:])
    state[S:ACCUMULATOR] = key.load(u32, 16, count=4)
    state[ACCUMULATOR:WORDS] = [0] * 5


@routine(name="authenticate_blocks", may_inline=False)
def absorb(state: Pointer, data: Pointer, blocks: Word) -> None:
    accumulator, r, block = State("a", state[ACCUMULATOR:WORDS]), state[R:S], data.copy()
    for _ in count(blocks):
        with step("add a block"):
            total = add(list(accumulator), [*block.read(u32, count=4), u32(1)])
        accumulator[:] = times_r(total, r)
    state[ACCUMULATOR:WORDS] = accumulator


def tag(state: Pointer) -> list[Word]:
    with step("tag"):
        a = state[ACCUMULATOR:WORDS]
        # This is 1 if a is P or more, so that a + 5 reaches 2^130. A carry passes the middle limbs if all are ones.
        excess = add([a[0], a[1] & a[2] & a[3], a[4]], [u32(5)])[2] >> 2
        # Modulo 2^128, subtracting P is adding 5.
        return add(add(a[:4], state[S:ACCUMULATOR]), [excess + (excess << 2)])
