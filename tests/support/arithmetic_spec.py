"""Products, carries, shifts and limits, which `tests/passes/test_wide_arithmetic.py` also works out on ints."""

from kernloom.spec import (
    Input,
    Output,
    export,
    i8,
    i16,
    i32,
    i64,
    maximum,
    minimum,
    saturate,
    select,
    u8,
    u16,
    u32,
    u64,
)


@export(out=Output(10, element=u64), x=Input(4, element=u32))
def products(out, x):
    a, b, c, d = x[0:4]
    out[0] = u64(a) * u64(b) + u64(c) + u64(d)
    out[1] = u64(i64(i32(a)) * i64(i32(c)) + i64(i32(b)) * i64(i16(d)) - 5)
    out[2] = (u64(a) << 32 | u64(b)) * (u64(c) << 32 | u64(d))
    out[3] = u64(a >> 6) * u64(b >> 6) + u64(c >> 4) * u64(d >> 6) + u64(a >> 12) * u64(d >> 8)
    out[4] = u64(u16(a)) * u64(b) + u64(u8(c)) * u64(d >> 8)
    out[5] = u64(i64(i8(a)) * i64(i16(b)))
    out[6] = u64(d) * 0xCCCCCCCD >> 35
    out[7] = u64(i64(i32(c)) * -77777)
    out[8] = u64(a * b + c) << 32 | u64(c - b * d)
    out[9] = u64(i16(a) * i16(b) >> 3) ^ u64(i8(c) - i8(d)) << 20


@export(out=Output(8, element=u32), x=Input(4, element=u32))
def carries(out, x):
    carry, borrow = u64(0), u64(0)
    for i in range(3):
        total = u64(x[i]) + u64(x[3 - i]) + carry
        out[i], carry = u32(total), total >> 32
    out[3] = x[0] + x[1] + u32(carry)
    for i in range(3):
        difference = u64(x[i]) - u64(x[3 - i]) - borrow
        out[4 + i], borrow = u32(difference), difference >> 63
    out[7] = x[2] - u32(borrow)


@export(out=Output(8, element=u64), x=Input(4, element=u32))
def shifts(out, x):
    a, b, c, d = x[0:4]
    p, q = u64(a) << 32 | u64(b), u64(c) << 32 | u64(d)
    out[0:4] = [p << c, p >> d, p.ror(d), u64(i64(p) >> c)]
    out[4:6] = [u64(i64(q) >> 7), u64(i64(q) >> 45)]
    out[6:8] = [select(i64(p) < i64(q), p, q), u64(select(i8(a) <= i8(b), i16(c) >> d, i16(i8(d))))]


@export(out=Output(14, element=u64), x=Input(4, element=u32))
def limits(out, x):
    a, b, c, d = map(i32, x[0:4])
    wide = i64(a) + i64(b)
    out[0:4] = map(u64, [saturate(a, i16), saturate(b >> 9, u8), saturate(u32(c), i8), saturate(i16(d), u32)])
    out[4:8] = map(u64, [saturate(wide, i32), saturate(wide, u16), saturate(wide, u32), saturate(u64(wide), i32)])
    out[8:10] = map(u64, [select(c >= 2047, 2047, select(c > -2049, c, -2048)), maximum(minimum(d, 31), 1)])
    out[12:14] = map(u64, [saturate(i64(c) - i64(d), i32), saturate(i64(c) + i64(u32(d)), i32)])
    # These only look like clamps.
    out[10:12] = map(u64, [select(c > 0x7FFF, 0x7FFF, minimum(c, 31)), select(d > 32, 31, maximum(d, -32))])
