"""A spec with every construct that some C compiler turns into a branch on a secret, or into a library call."""

from kernloom.spec import (
    Input,
    Length,
    Output,
    Var,
    branch,
    carryless_product,
    count,
    export,
    i16,
    i32,
    i64,
    loop_while,
    routine,
    select,
    u8,
    u16,
    u32,
    u64,
    usize,
)


@export(out=Output(76), x=Input(16))
def choices(out, x):
    a, b, c, d = x.read(u32, count=4)
    p, q = u64(a) << 32 | u64(b), u64(c) << 32 | u64(d)
    out.write(
        [select(a < b, c, d), select(a == c, a + 1, b), select(i32(a) <= i32(d), a, d), select(b >= 9, u32(1), 0)]
    )
    out.write([select(i32(a) > i32(b), b, a), select(i32(a) > i32(b), a, b), select((a != 0) & (c < d), b, 0)])
    out.write([select(u8(a) < u8(b), c, 7), u32(select(usize(u8(c)) > 100, usize(u8(d)), 3))])
    out.write([select(p < q, p, q), select(p == q, u64(5), q), p + q, p - (q ^ 1), u64(select(p <= q, a, b))])


@routine(may_inline=False)
def masked(word, bits):
    return word & -(bits >> 1)


@export(out=Output(64), x=Input(16), halves=Input(1, element=i16))
def masks(out, x, halves):
    a, b, c, d = x.read(u32, count=4)
    byte = u32(u8(c))
    out.write([b & -(a & 1), c & (b >> 5 & 1) - 1, d & u32(i32(a) >> 31), (b >> 31) * c, (d & 1) * 0x87])
    out.write([(a | -a) >> 31, (~b & b - 1) >> 31, d & (byte - 1) >> 8, (byte - u32(u8(d))) >> 31, ~c >> 31])
    out.write([u32(u8(a) << 1 ^ (u8(a) >> 7) * 0x1B), masked(a, d & 3), b & u32(halves[0]) >> 16])
    out.write([u32((u64(a) + u64(b)) >> 32), c & u32(u64(i32(d)) >> 32)])
    crc = Var(a, "crc")
    for _ in count(8):
        crc.set(crc >> 1 ^ 0xEDB88320 & -(crc & 1))
    out.write(crc)


@routine(may_inline=False)
def total(first, second):
    return first + second


@export(out=Output(136), x=Input(16))
def arithmetic(out, x):
    a, b, c, d = x.read(u32, "big", count=4)
    p, q, byte = u64(a) << 32 | u64(b), u64(c) << 32 | u64(d), u32(u8(d))
    out.write([a << b, b >> c, u32(i32(c) >> i32(d)), d.ror(a), u32(u16(a).rol(u16(b))), a.swap_bytes(), b.ror(9)])
    out.write([u32((u8(0x80) << u8(a)) + 1), (u32(1) >> b) * 3 + 5])
    out.write((u64(b) << 32 | u64(b)) + p)
    out.write([a * b, c * 0x9E3779B9, d * 11, (a << 9) + (a << 4) + (a << 2) + a, byte | byte << 8 | byte << 24])
    out.write([total(total(d << 11, d << 7), d << 2), u32(usize(byte) * 23 << (c & 1))])
    out.write([carryless_product(a, b), p.ror(19) ^ q << 7 ^ q >> 40, (p << 9) + p + p + p], "big")
    out.write([p * q, p << c ^ q >> a ^ p.ror(d) ^ u64(i64(q) >> b)])
    out.write([u64(a) * u64(b) + u64(c), u64(i64(i32(c)) * i64(i16(d)) >> 9), u64(b) * 0xCCCCCCCD])


@export(out=Output(28), x=Input(8), data=Input("n"), n=Length())
def closed_forms(out, x, data, n):
    a, b = x.read(u32, count=2)
    total, triangle, nested, wide = Var(a), Var(b), Var(a), Var(u64(a))
    for i in count(n):
        total += b
        triangle += u32(i)
        wide += u64(b)
    for _ in count(n & 3):
        for _ in count(n):
            nested += 1
    left, rest, bits = Var(n), Var(n), Var(u32(0))
    for _ in loop_while(lambda: left >= 6):
        left -= 6
    for _ in loop_while(lambda: rest != 0):
        rest >>= 1
        bits += 1
    out.write([total, triangle, nested, u32(left), bits])
    out.write(wide)


@export(out=Output("n", unit=6), zeros=Output(80), x=Input("n", unit=4), fill=Input(1), n=Length())
def copies(out, zeros, x, fill, n):
    byte = fill[0]
    for i in count(n):
        out.store(x.load(u32, 4 * i), 4 * i)
    for i in count(n):
        out[4 * n + i] = byte
    for i in count(n):
        out[5 * n + i] = select(n < 1000, x[i], byte)
    zeros.write([u32(0)] * 20)


@export(out=Output("n", unit=8), x=Input(8), n=Length())
def counters(out, x, n):
    counter, start = Var(x.load(u32), "counter"), x.load(u32, 4)
    for _ in count(n):
        out.write(counter.ror(7) ^ counter)
        counter += 1
    for i in count(n):
        word = start + u32(i)
        out.write(word.ror(7) ^ word)


@export(out=Output(4), x=Input(4), data=Input("n"), n=Length())
def cases(out, x, data, n):
    word = Var(x.load(u32), "word")

    def from_case(number):
        for holds in branch(n & 7 == number):
            if holds:
                word.set(word.ror(number + 1) ^ word >> number)
            elif number < 6:
                from_case(number + 1)

    from_case(0)
    out.write(word)
