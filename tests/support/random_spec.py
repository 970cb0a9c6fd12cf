"""A random program that uses all of the spec language. The seed decides it while this file runs."""

from functools import reduce
from random import Random

from kernloom.spec import *

SEED = parameter("seed", range(10_000), default=0, help="which program")
DEPTH = parameter("depth", [1, 2], default=2, help="of nested loops and branches")
TYPES = [u8, u16, u32, u32, u32, u32, u32, u64, u64, i8, i16, i32, i64]


def constant(random, type):
    bits = type.ir.bits
    field = (1 << random.randrange(1, bits)) - 1 << random.randrange(bits)
    return random.choice([0, 1, 255, 4095, -1, -16, field, ~field, random.getrandbits(bits)]) % 2**bits


def comparison(random, a, b):
    return random.choice([a.__eq__, a.__ne__, a.__lt__, a.__le__, a.__gt__, a.__ge__])(b)


def expression(random, S, type, depth):
    if depth == 0:
        return type(random.choice(list(S)))
    bits, a = type.ir.bits, expression(random, S, type, depth - 1)
    b = expression(random, S, type, random.randrange(depth)) if random.random() < 0.7 else constant(random, type)
    distance, mask = random.randrange(bits), constant(random, type)
    narrow = random.choice([u16, u32, u32, i16, i32])
    choices = [
        lambda: a ^ b,
        lambda: a ^ b,
        lambda: a + b,
        lambda: a - b,
        lambda: b - a,
        lambda: a & ~type(b),
        lambda: a | ~type(b),
        lambda: ~a,
        lambda: (a >> distance) & mask ^ b,
        lambda: (a << distance) + b,
        lambda: a.ror(distance) ^ type(b).ror(mask),
        lambda: a & mask | type(b) & (mask ^ 2**bits - 1),
        lambda: select(comparison(random, a, b), a, mask),
        lambda: select(comparison(random, a, b), b, a),
        lambda: select((a < b) & (a != mask) | ((a & 1) == 0), a, ~a),
        lambda: a ^ Table("box", type, [constant(random, type) for _ in range(8)])[a & 7],
        lambda: a ^ Table("ramp", type, [mask + 3 * i & 2**bits - 1 for i in range(4)])[a & 3],
    ]
    long_ones = [
        lambda: a * b,
        lambda: type(saturate(a, narrow)) ^ minimum(maximum(a, mask), b),
        lambda: a.ror(type(b)),
        lambda: a << type(b) ^ b,
        lambda: a >> type(b) ^ b,
        lambda: type(narrow(a)) * type(narrow(type(b) >> distance)) + type(narrow(~a)) + type(u32(a) & mask % 2**32),
    ]
    return random.choice(choices + random.sample(long_ones, 3 if bits < 64 else 2))()


def statements(seed, S, data, public, depth):
    """`data` has 32 bytes. A run-time body is traced more than once, so each restarts from its seed."""
    random = Random(seed)
    for _ in range(random.randrange(2, 6)):
        kind, inner = random.randrange(12 if depth else 5), random.getrandbits(32)
        target, other, order = random.randrange(len(S)), random.randrange(len(S)), random.choice(["little", "big"])
        type, place, bound = S[target].type, random.randrange(17), random.randrange(6)
        if kind < 3:
            with step(f"step {kind}"):
                S[target] = S[target].ror(3) ^ expression(random, S, type, random.randrange(1, 4))
        elif kind == 3:
            data.store(S[other] ^ data.load(S[other].type, place + 3, order), place, order)
            S[target] += data.load(type, random.randrange(25), order)
        elif kind == 4:
            S[target], S[other] = type(S[other]), S[other].type(S[target])
        elif kind == 5:
            for holds in branch(comparison(random, public & 7, bound)):
                statements(inner + holds, S, data, public >> 1, depth - 1)
        elif kind == 6:
            for _ in when((public & bound) != 0):
                statements(inner, S, data, public + 1, depth - 1)
        elif kind in (7, 8):
            start, stop = random.choice([(0, public & 7), (public & 7, 4), (1, bound), (public & 3, public >> 1 & 7)])
            for i in count(start, stop, unroll=random.choice([1, 2, 4])):
                S[target] ^= type(data[2 * i + place]) + type(u32(i) * 5)
                statements(inner, S, data, public + i, depth - 1)
        elif kind == 9:
            left = Var(public & 7)
            for _ in loop_while(lambda: left > bound):
                statements(inner, S, data, usize(left), depth - 1)
                left -= 1
        else:
            S[target] ^= type(shared(inner % 2, S, data.copy(), public, depth - 1))


@routine
def shared(seed, S, data, public, depth):
    statements(SEED * 2 + seed, S, data, public, depth)
    return u32(S[0]) + u32(S[-1])


@export(out=Output(128), a=Input(128), message=Input("length"), b=Input(32), c=Input(1), length=Length())
def scramble(out, a, message, b, c, length):
    random = Random(SEED)
    S = State("v", [a.read(random.choice(TYPES)) for _ in range(random.choice([2, 5, 8, 14]))])
    data = scratch(32)
    for i in count(32):
        data[i] = b[i] ^ c[0]
    for i in count(length):
        S[0] = S[0].rol(1) ^ S[0].type(message[i])
    for part in range(2):
        statements(SEED * 7 + part, S, data, length, DEPTH)
    for i in range(16):
        out.write(u64(S[i % len(S)]) ^ data.load(u64, i % 4 * 8))


@export(out=Output(8), a=Input(128), length=Length(), secondary=True)
def afterwards(out, a, length):
    """It calls the routines of `scramble` once their registers are settled."""
    random = Random(SEED)
    S = State("v", [a.read(random.choice(TYPES)) for _ in range(random.choice([2, 5, 8, 14]))])
    data = scratch(32)
    for i in count(32):
        data[i] = u8(i)
    kept = [u32(word) for word in S] + [shared(seed, S, data.copy(), length, DEPTH - 1) for seed in (0, 1)]
    out.write(u64(S[0]) ^ u64(reduce(lambda x, y: x.ror(1) + y, kept)))
