"""The ChaCha20 block function (RFC 8439, section 2.3)."""

from kernloom.spec import *

UNROLL = knob("unroll", [1, 2, 5, 10], default=1, help="double rounds per loop iteration")

CONSTANTS = [0x61707865, 0x3320646E, 0x79622D32, 0x6B206574]
COLUMNS = [(0, 4, 8, 12), (1, 5, 9, 13), (2, 6, 10, 14), (3, 7, 11, 15)]
DIAGONALS = [(0, 5, 10, 15), (1, 6, 11, 12), (2, 7, 8, 13), (3, 4, 9, 14)]


def quarter_round(x, a, b, c, d):
    x[a] += x[b]
    x[d] = (x[d] ^ x[a]).rol(16)
    x[c] += x[d]
    x[b] = (x[b] ^ x[c]).rol(12)
    x[a] += x[b]
    x[d] = (x[d] ^ x[a]).rol(8)
    x[c] += x[d]
    x[b] = (x[b] ^ x[c]).rol(7)


@export(out=Output(64), key=Key(32), counter=Input(4, secret=False), nonce=Input(12, secret=False))
def block(out, key, counter, nonce):
    """Writes one block of the key stream. The counter has its low byte first."""
    initial = [u32(constant) for constant in CONSTANTS]
    initial += [*key.read(u32, count=8), counter.read(u32), *nonce.read(u32, count=3)]
    x = State("x", initial)
    for _ in count(10, unroll=UNROLL):
        with step("column round"):
            for column in COLUMNS:
                quarter_round(x, *column)
        with step("diagonal round"):
            for diagonal in DIAGONALS:
                quarter_round(x, *diagonal)
    with step("add the initial state"):
        out.write(word + start for word, start in zip(x, initial, strict=True))


sizes(key=32, nonce=12, block=64)
known_answer(  # section 2.3.2
    block,
    key="000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f",
    counter="01000000",
    nonce="000000090000004a00000000",
    gives={
        "out": "10f1e7e4d13b5915500fdd1fa32071c4c7d1f4c733c068030422aa9ac3d46c4e"
        "d2826446079faa0914c2d705d98b02a2b5129cd1de164eb9cbd083e8a2503c4e"
    },
)
benchmark(block)
