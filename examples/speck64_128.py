"""Speck64/128 (Beaulieu and others, "The Simon and Speck families of lightweight block ciphers")."""

from kernloom.spec import *

UNROLL = knob("unroll", [1, 3, 9, 27], default=3, help="rounds per loop iteration")

ROUNDS = 27
ROUND_KEYS = Context("ctx", 4 * ROUNDS)


def speck_round(x, y, k):
    x = (x.ror(8) + y) ^ k
    return x, y.rol(3) ^ x


def inverse_round(x, y, k):
    y = (x ^ y).ror(3)
    return ((x ^ k) - y).rol(8), y


@export(ctx=Creates(ROUND_KEYS), key=Key(16))
def init(ctx, key):
    """Expands the key into the round keys."""
    k = Var(key.read(u32), "k")
    ell = State("l", key.read(u32, count=3))
    ctx[0] = k
    for i in count(ROUNDS - 1, unroll=UNROLL):
        new_ell, new_k = speck_round(ell[0], k, u32(i))
        ell.set(*ell[1:], new_ell)
        k.set(new_k)
        ctx[i + 1] = k


@export(ctx=Reads(ROUND_KEYS), out=Output(8, may_equal="in_"), in_=Input(8))
def encrypt(ctx, out, in_):
    """Encrypts one block. As in the designers' implementation guide, y comes first, and words are little-endian."""
    block = State("block", in_.read(u32, count=2)[::-1])
    for i in count(ROUNDS, unroll=UNROLL):
        block.set(*speck_round(*block, ctx[i]))
    out.write(block[::-1])


@export(inverse_of=encrypt)
def decrypt(ctx, out, in_):
    """Decrypts one block."""
    block = State("block", in_.read(u32, count=2)[::-1])
    for i in count(ROUNDS, unroll=UNROLL):
        block.set(*inverse_round(*block, ctx[ROUNDS - 1 - i]))
    out.write(block[::-1])


KEY, PLAIN, CIPHER = "0001020308090a0b1011121318191a1b", "2d4375747465723b", "8b024e4548a56f8c"
sizes(key=16, block=8)
known_answer(encrypt, key=KEY, in_=PLAIN, gives={"out": CIPHER})
benchmark(encrypt)
benchmark(decrypt)
benchmark(init)
