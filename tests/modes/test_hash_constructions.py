"""Users' own hashes, made with `kernloom.modes`. The built-in ones are in specs/test_sha.py."""

import hashlib
from random import Random

import ascon
import pytest

import kernloom
from kernloom.spec.loader import load_spec
from kernloom.spec.model import Case
from kernloom.spec.reference import Reference, run_reference
from support import ascon_model
from support.kernels import Built

MD5 = """
    from math import sin
    from kernloom.modes import *

    def compress(H, block):
        M, (a, b, c, d) = block.read(u32, count=16), H
        for i in range(64):
            f = [b & c | ~b & d, d & b | ~d & c, b ^ c ^ d, c ^ (b | ~d)][i // 16]
            word = M[[i, 5 * i + 1, 3 * i + 5, 7 * i][i // 16] % 16]
            distance = [7, 12, 17, 22, 5, 9, 14, 20, 4, 11, 16, 23, 6, 10, 15, 21][i // 16 * 4 + i % 4]
            a, b, c, d = d, b + (a + f + word + int(abs(sin(i + 1)) * 2**32)).rol(distance), b, c
        H[:] = [x + y for x, y in zip(H, (a, b, c, d))]

    initial = [u32(x) for x in (0x67452301, 0xEFCDAB89, 0x98BADCFE, 0x10325476)]
    offer_hash(MerkleDamgard(compress, initial, order="little"), 16)
"""
SHA384 = """
    from sympy import integer_nthroot, primerange
    from kernloom.modes import *

    roots = lambda n: [integer_nthroot(p << 64 * n, n)[0] % 2**64 for p in primerange(410)]
    K = Table("K", u64, roots(3))

    def compress(H, block):
        v, W = State("v", H), State("W", block.read(u64, "big", count=16))
        for t in count(80):
            a, b, c, d, e, f, g, h = v
            T = h + (e.ror(14) ^ e.ror(18) ^ e.ror(41)) + (e & f ^ ~e & g) + K[t] + W[0]
            v.set(T + (a.ror(28) ^ a.ror(34) ^ a.ror(39)) + (a & b ^ a & c ^ b & c), a, b, c, d + T, e, f, g)
            x, y = W[1], W[14]
            W.set(*W[1:], W[0] + W[9] + (x.ror(1) ^ x.ror(8) ^ x >> 7) + (y.ror(19) ^ y.ror(61) ^ y >> 6))
        H[:] = [x + y for x, y in zip(H, v)]

    offer_hash(MerkleDamgard(compress, [u64(x) for x in roots(2)[8:16]], block_bytes=128), 48)
"""
ASCON = """
    from kernloom.modes import *
    from specs.ascon.permutation import permute, permuted

    def sponge(iv, **options):
        return Sponge(lambda S: permute(S, 12), permuted([iv, 0, 0, 0, 0]), 8, **options)
"""
HASHES = {
    "little-endian": (MD5, lambda data: hashlib.md5(data).digest()),
    "64-bit words, truncated": (SHA384, lambda data: hashlib.sha384(data).digest()),
    "a digest of several blocks": (
        ASCON + "    offer_hash(sponge(0x80100CC0002, padding=(1, 0)), 32)",
        ascon_model.hash256,
    ),
    "a big-endian sponge": (
        ASCON + "    offer_hash(sponge(0x400C0000000100, padding=(0x80, 0), order='big'), 32)",
        lambda data: ascon.hash(data, "Ascon-Hash"),
    ),
}


@pytest.mark.parametrize("name", HASHES)
def test_a_hash_equals_an_independent_one_in_one_call_and_in_pieces(name, write_spec):
    (text, independent), random = HASHES[name], Random(name)
    export = load_spec(write_spec(text)).exports["hash"]
    for length in (0, 1, *export.lengths["length"].also):
        data, cut = random.randbytes(length), random.randint(0, length)
        for pieces in (None, {"length": [cut, length - cut]}):
            case = run_reference(export, {"in_": data, "length": length}, 0, pieces)
            assert case.outputs["out"] == independent(data), (length, pieces)


@pytest.mark.slow
def test_an_xof_compiles(write_spec, tmp_path):
    path = write_spec(ASCON + "    offer_xof(sponge(0x80000CC0003, padding=(1, 0)))")
    data = Random(0).randbytes(43)
    Built(path, tmp_path / "out").expect("xof", {"out": ascon_model.xof128(data, 45)}, in_=data)


def test_the_length_carries_beyond_32_bits(write_spec):
    path = write_spec("""
        from kernloom.modes import *
        def keep_the_length(H, block):
            H[0] = block.load(u64, 56, "big")
        offer_hash(MerkleDamgard(keep_the_length, [u64(0)]), 8)
    """)
    exports = load_spec(path).exports
    start, update, finish = (exports[f"hash_{part}"] for part in ("start", "update", "finish"))
    memory, _ = Reference().run(Case(start, {}), {"stream": bytes(start.contexts["stream"].context.size)}, {})
    stream = (2**33 - 64).to_bytes(8, "little") + memory["stream"][8:]  # as if that many bytes had been hashed
    memory, _ = Reference().run(Case(update, {"length": 70}), {"stream": stream, "in_": bytes(70)}, {})
    memory, _ = Reference().run(Case(finish, {}), {"stream": memory["stream"], "out": bytes(8)}, {})
    assert int.from_bytes(memory["out"], "big") == 8 * (2**33 + 6)


@pytest.mark.parametrize(
    ("line", "complaint"),
    [
        ("Sponge(print, [0] * 12, 16)", "unsigned words of one type"),
        ("Sponge(print, [u32(0)] * 12, 128)", "rate is in bytes"),
        ("Sponge(print, [u32(0)] * 12, 18)", "whole words"),
        ("Sponge(print, [u32(0)] * 12, 16, padding=(0, 0x80))", "first is not 0"),
        ("MerkleDamgard(print, [u32(0)] * 8, 512)", "64 or 128"),
        ("offer_hash(MerkleDamgard(print, [u32(0)] * 8), 256)", "4 to 32 bytes"),
        ("offer_xof(MerkleDamgard(print, [u32(0)] * 8))", "made of a Sponge"),
        ("offer_hash(Sponge(lambda S: list(S)[::-1], [u32(0)] * 12, 16), 32)", "in place"),
        ("offer_hash(MerkleDamgard(lambda H, block: list(H)[::-1], [u32(0)] * 8), 32)", "in place"),
    ],
)
def test_a_mistake_is_reported_at_its_line(line, complaint, write_spec):
    with pytest.raises(kernloom.KernloomError, match=rf"sample\.py:3: .*{complaint}"):
        kernloom.describe(write_spec(f"from kernloom.modes import *\n{line}\n"))
