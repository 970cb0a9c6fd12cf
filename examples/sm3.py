"""SM3 (GB/T 32905-2016)."""

from kernloom.spec import *

UNROLL = knob("unroll", [1, 4, 16, 48], default=4, help="rounds per loop iteration")

IV = [0x7380166F, 0x4914B2B9, 0x172442D7, 0xDA8A0600, 0xA96F30BC, 0x163138AA, 0xE38DEE4D, 0xB0FB0E4E]
T = [0x79CC4519] * 16 + [0x7A879D8A] * 48
ROTATED_T = Table("T", u32, [(t << j % 32 | t >> 32 - j % 32) & 0xFFFFFFFF for j, t in enumerate(T)])


@routine
def compress(V, block):
    W = scratch(4 * 68).view(u32)
    W[0:16] = block.load(u32, 0, "big", count=16)
    for j in count(16, 68, unroll=min(UNROLL, 4)):
        with step("expansion"):
            x = W[j - 16] ^ W[j - 9] ^ W[j - 3].rol(15)
            W[j] = x ^ x.rol(15) ^ x.rol(23) ^ W[j - 13].rol(7) ^ W[j - 6]
    v = State("v", V[0:8])
    for first, end in ((0, 16), (16, 64)):
        for j in count(first, end, unroll=UNROLL):
            with step("round"):
                A, B, C, D, E, F, G, H = v
                FF = A & B | A & C | B & C if first else A ^ B ^ C
                GG = E & F | ~E & G if first else E ^ F ^ G
                SS1 = (A.rol(12) + E + ROTATED_T[j]).rol(7)
                TT1 = FF + D + (SS1 ^ A.rol(12)) + (W[j] ^ W[j + 4])
                TT2 = GG + H + SS1 + W[j]
                v.set(TT1, A, B.rol(9), C, TT2 ^ TT2.rol(9) ^ TT2.rol(17), E, F.rol(19), G)
    V[0:8] = [x ^ y for x, y in zip(V[0:8], v, strict=True)]


@export(out=Output(32), data=Input("length"), length=Length())
def hash(out, data, length):
    """Hashes a whole message."""
    V, last, rest = scratch(32).view(u32), scratch(64), length % 64
    V[0:8] = map(u32, IV)
    for _ in count(length // 64):
        compress(V, data)
        data.skip(64)
    last.store([u32(0)] * 16, 0)
    for i in count(rest):
        last[i] = data[i]
    last[rest] = u8(0x80)
    for _ in when(rest >= 56):
        compress(V, last)
        last.store([u32(0)] * 16, 0)
    last.store(u64(length) << 3, 56, "big")
    compress(V, last)
    out.write(V[0:8], "big")


known_answer(hash, data=b"abc", gives={"out": "66c7f0f462eeedd9d1f2d46bdc10e4e24167c4875cf2f7a2297da02b8f4ba8e0"})
benchmark(hash, length=256)
