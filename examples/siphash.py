"""SipHash-2-4 (Aumasson and Bernstein, "SipHash: a fast short-input PRF")."""

from kernloom.spec import *

CONSTANTS = [0x736F6D6570736575, 0x646F72616E646F6D, 0x6C7967656E657261, 0x7465646279746573]


@routine
def sip_round(v):
    v[0] += v[1]
    v[2] += v[3]
    v[1] = v[1].rol(13) ^ v[0]
    v[3] = v[3].rol(16) ^ v[2]
    v[0] = v[0].rol(32)
    v[2] += v[1]
    v[0] += v[3]
    v[1] = v[1].rol(17) ^ v[2]
    v[3] = v[3].rol(21) ^ v[0]
    v[2] = v[2].rol(32)


def absorb(v, m):
    v[3] ^= m
    sip_round(v)
    sip_round(v)
    v[0] ^= m


@export(tag=Output(8), data=Input("length"), length=Length(also=(255, 256)), key=Key(16))
def mac(tag, data, length, key):
    """Computes the tag of a whole message."""
    k = key.read(u64, count=2)
    v = State("v", [k[i % 2] ^ constant for i, constant in enumerate(CONSTANTS)])
    for _ in count(length // 8):
        absorb(v, data.read(u64))
    last = scratch(8)
    last.store(u64(length) << 56, 0)
    for i in count(length % 8):
        last[i] = data[i]
    absorb(v, last.load(u64, 0))
    v[2] ^= 0xFF
    for _ in range(4):
        sip_round(v)
    tag.write(v[0] ^ v[1] ^ v[2] ^ v[3])


known_answer(mac, key=bytes(range(16)), data=bytes(range(15)), gives={"tag": "e545be4961ca29a1"})
benchmark(mac, length=256)
