"""BLAKE2s-256 with no key (RFC 7693)."""

from kernloom.spec import *

UNROLL = knob("unroll", [1, 2, 10], default=1, help="rounds per loop iteration")

IV = [0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A, 0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19]
ROWS = """0123456789ABCDEF EA489FD61C02B753 B8C052FDAE367194 7931DCBE265A40F8 905724AFE1BC683D
          2C6A0B834D75FE19 C51FED4A0763928B DB7EC13950F4862A 6FE9B308C2D714A5 A2847615FB9E3CD0"""
SIGMA = Table("sigma", u8, [int(digit, 16) for row in ROWS.split() for digit in row])
COLUMNS = [(0, 4, 8, 12), (1, 5, 9, 13), (2, 6, 10, 14), (3, 7, 11, 15)]
DIAGONALS = [(0, 5, 10, 15), (1, 6, 11, 12), (2, 7, 8, 13), (3, 4, 9, 14)]


def G(v, a, b, c, d, x, y):
    for word, first, second in ((x, 16, 12), (y, 8, 7)):
        v[a] += v[b] + word
        v[d] = (v[d] ^ v[a]).ror(first)
        v[c] += v[d]
        v[b] = (v[b] ^ v[c]).ror(second)


@routine
def compress(h, block, t, final):
    m = scratch(64).view(u32)
    m[0:16] = block.load(u32, 0, count=16)
    v = State("v", [*h[0:8], *map(u32, IV)])
    v[12] ^= u32(t)
    v[13] ^= u32(t >> 32)
    v[14] ^= final
    for i in count(10, unroll=UNROLL):
        for j, words in enumerate(COLUMNS + DIAGONALS):
            with step("G"):
                G(v, *words, m[SIGMA[16 * i + 2 * j]], m[SIGMA[16 * i + 2 * j + 1]])
    h[0:8] = [h[i] ^ v[i] ^ v[i + 8] for i in range(8)]


@export(out=Output(32), data=Input("length"), length=Length(also=(127, 128, 129)))
def hash(out, data, length):
    """Hashes a whole message."""
    h, last = scratch(32).view(u32), scratch(64)
    h[0:8] = [u32(IV[0] ^ 0x01010020), *map(u32, IV[1:])]
    blocks = select(length == 0, length, length - 1) // 64
    for i in count(blocks):
        compress(h, data, u64(64 * (i + 1)), u32(0))
        data.skip(64)
    last.store([u32(0)] * 16, 0)
    for i in count(length - 64 * blocks):
        last[i] = data[i]
    compress(h, last, u64(length), u32(0xFFFFFFFF))
    out.write(h[0:8])


known_answer(hash, data=b"abc", gives={"out": "508c5e8c327c14e2e1a72ba34eeb452f37458b209ed63a294d999b4c86675982"})
benchmark(hash, length=256)
