"""A random block cipher, which every target can compile. The seed decides it while this file runs."""

from random import Random

from kernloom.spec import *

SEED = parameter("seed", range(10_000), default=0, help="which cipher")
_shape = Random(SEED)
WORD = _shape.choice([u8, u16, u32, u32, u32, u64])
BITS = WORD.ir.bits
WORDS = 4 if BITS == 8 else _shape.choice([2, 4])
BLOCK = WORDS * BITS // 8
ROUNDS = _shape.choice([2, 3, 4, 6])
ORDER = _shape.choice(["little", "big"])
BOX = Table("box", WORD, _shape.sample(range(16), 16))


def mixed(random, a, b):
    distance, constant = random.randrange(1, BITS), random.getrandbits(BITS)
    return random.choice(
        [
            lambda: a + b,
            lambda: a - (b ^ constant),
            lambda: a.ror(distance) ^ b,
            lambda: a ^ a.ror(distance) ^ a.ror(constant % BITS) ^ b,
            lambda: ~a & b.rol(distance),
            lambda: (a << distance) + (b >> constant % BITS),
            lambda: a & constant | b & (constant ^ 2**BITS - 1),
            lambda: BOX[a & 15] ^ BOX[a >> 4 & 15] << 4 ^ b,
            lambda: select(a < b, a ^ constant, b),
        ]
    )()


def run_round(S, K, number, backwards):
    """Each word is changed by a function of the others, so that the reverse order undoes the round."""
    for i in range(WORDS)[:: -1 if backwards else 1]:
        random = Random(SEED * WORDS + i)
        S[i] ^= mixed(random, mixed(random, S[i - 1], K[i] + WORD(number)), S[(i + 1) % WORDS])


def run_block(key, out, in_, backwards):
    K = [key.read(WORD, ORDER) for _ in range(WORDS)]
    S = State("x", [in_.read(WORD, ORDER) for _ in range(WORDS)])
    for i in count(ROUNDS):
        run_round(S, K, ROUNDS - 1 - i if backwards else i, backwards)
    for word in S:
        out.write(word, ORDER)


@export(key=Key(BLOCK), out=Output(BLOCK, may_equal="in_"), in_=Input(BLOCK))
def encrypt(key, out, in_):
    run_block(key, out, in_, backwards=False)


@export(inverse_of=encrypt)
def decrypt(key, out, in_):
    run_block(key, out, in_, backwards=True)
