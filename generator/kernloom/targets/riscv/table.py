"""The RV32 instruction table. A row's `meaning` computes its result, and `meaning.py` has accesses and jumps."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from kernloom.machine.code import AddressOf, InFrame, Register
from kernloom.machine.forms import Form, Role
from kernloom.machine.table import LABEL, RESULT, SOURCE, InstructionTable, number

_NAMES = "zero ra sp gp tp t0 t1 t2 s0 s1 a0 a1 a2 a3 a4 a5 a6 a7 s2 s3 s4 s5 s6 s7 s8 s9 s10 s11 t3 t4 t5 t6"
REGISTERS = [Register(name, number, is_pinned=True) for number, name in enumerate(_NAMES.split())]
ZERO, RA, SP = REGISTERS[:3]

# Each branch as a comparison of the intermediate form, and whether that must hold or fail.
CONDITIONS = {
    "eq": ("eq", True), "ne": ("eq", False), "lt": ("lts", True), "ge": ("lts", False),
    "ltu": ("ltu", True), "geu": ("ltu", False),
}  # fmt: skip

_IMMEDIATE, _DISTANCE = number(-2048, 2047, later=(InFrame, AddressOf)), number(0, 31)

Meaning = Callable[..., Any]
_BOTH, _BASIC = "zbb zbkb", "zbb"  # a core needs one of a row's features


def _alu(mnemonic: str, meaning: Meaning, *sources: Role, feature: str = "") -> Form:
    """Makes the row of an arithmetic instruction. Its meaning gets an immediate as a sign-extended word."""
    syntax = ", ".join(f"{{{position}}}" for position in range(1 + len(sources)))
    return Form(mnemonic, syntax, (RESULT, *sources), meaning=meaning, feature=feature)


def _plain(op: str) -> Meaning:
    return lambda w, *operands: w(op, *operands)


def _by_five_bits(op: str) -> Meaning:
    return lambda w, a, n: w(op, a, w("and", n, 31))


def _as_bit(op: str) -> Meaning:
    return lambda w, a, b: w("select", w(op, a, b), 1, 0)


def _base() -> Iterator[Form]:
    for name in ("add", "and", "or", "xor"):
        yield _alu(name, _plain(name), SOURCE, SOURCE)
        yield _alu(f"{name}i", _plain(name), SOURCE, _IMMEDIATE)
    yield _alu("sub", _plain("sub"), SOURCE, SOURCE)
    for name, op in (("sll", "shl"), ("srl", "shr"), ("sra", "sar")):
        yield _alu(name, _by_five_bits(op), SOURCE, SOURCE)
        yield _alu(f"{name}i", _plain(op), SOURCE, _DISTANCE)
    for name, with_immediate, op in (("slt", "slti", "lts"), ("sltu", "sltiu", "ltu")):
        yield _alu(name, _as_bit(op), SOURCE, SOURCE)
        yield _alu(with_immediate, _as_bit(op), SOURCE, _IMMEDIATE)
    yield _alu("lui", lambda w, a: w("shl", a, 12), number(0, 0xFFFFF, later=(AddressOf,)))
    for letter, width in (("w", 4), ("h", 2), ("b", 1)):
        yield Form(f"s{letter}", "{0}, {2}({1})", (SOURCE, SOURCE, _IMMEDIATE), "store", width=width)
        for suffix in ("", "u")[: 1 + (width < 4)]:
            roles, is_signed = (RESULT, SOURCE, _IMMEDIATE), width < 4 and not suffix
            yield Form(f"l{letter}{suffix}", "{0}, {2}({1})", roles, "load", width=width, signed=is_signed)
    for name in CONDITIONS:
        yield Form(f"b{name}", "{0}, {1}, {2}", (SOURCE, SOURCE, LABEL), "branch")


def _pseudo_instructions() -> Iterator[Form]:
    """Yields the assembler's pseudo-instructions, which are easier to read."""
    yield _alu("mv", lambda w, a: a, SOURCE)
    yield _alu("li", lambda w, a: a, number(-2048, 2047))
    yield _alu("not", _plain("not"), SOURCE)
    yield Form("j", "{0}", (LABEL,), "branch")
    yield Form("jal", "{0}", (LABEL,), "branch")
    yield Form("call", "{0}", (LABEL,), "branch", size=8)  # auipc and jalr
    yield Form("ret", "", (), "branch")


_SHUFFLES = ((8, 0x0000FF00), (4, 0x00F000F0), (2, 0x0C0C0C0C), (1, 0x22222222))
_BIT_REVERSALS = ((1, 0x55555555), (2, 0x33333333), (4, 0x0F0F0F0F))


def _exchanging(steps: tuple[tuple[int, int], ...]) -> Meaning:
    """Returns a bit permutation, each step of which swaps the bits of a mask with those a distance above them."""

    def meaning(w: Any, a: Any) -> Any:
        for distance, mask in steps:
            moved = w("or", w("shl", w("and", a, mask), distance), w("and", w("shr", a, distance), mask))
            a = w("or", w("and", a, (mask | mask << distance) ^ 0xFFFFFFFF), moved)
        return a

    return meaning


def _bit_manipulation() -> Iterator[Form]:
    for name, op in (("andn", "and"), ("orn", "or"), ("xnor", "xor")):
        yield _alu(name, lambda w, a, b, op=op: w(op, a, w("not", b)), SOURCE, SOURCE, feature=_BOTH)
    yield _alu("ror", _by_five_bits("ror"), SOURCE, SOURCE, feature=_BOTH)
    yield _alu("rol", lambda w, a, n: w("ror", a, w("and", w("sub", 0, n), 31)), SOURCE, SOURCE, feature=_BOTH)
    yield _alu("rori", _plain("ror"), SOURCE, _DISTANCE, feature=_BOTH)
    yield _alu("rev8", _plain("bswap"), SOURCE, feature=_BOTH)
    for suffix, op in (("", "lts"), ("u", "ltu")):
        for name, order in (("min", 1), ("max", -1)):
            choose = lambda w, a, b, op=op, order=order: w("select", w(op, a, b), *(a, b)[::order])  # noqa: E731
            yield _alu(name + suffix, choose, SOURCE, SOURCE, feature=_BASIC)
    for name, op, spare in (("sext.b", "sar", 24), ("sext.h", "sar", 16), ("zext.h", "shr", 16)):
        yield _alu(name, lambda w, a, op=op, spare=spare: w(op, w("shl", a, spare), spare), SOURCE, feature=_BASIC)
    for name, bits in (("pack", 16), ("packh", 8)):

        def packed(w: Any, a: Any, b: Any, bits: int = bits) -> Any:
            return w("or", w("and", a, (1 << bits) - 1), w("shl", w("and", b, (1 << bits) - 1), bits))

        yield _alu(name, packed, SOURCE, SOURCE, feature="zbkb")
    for name, steps in (("zip", _SHUFFLES), ("unzip", _SHUFFLES[::-1]), ("brev8", _BIT_REVERSALS)):
        yield _alu(name, _exchanging(steps), SOURCE, feature="zbkb")


def _popcount(w: Any, a: Any) -> Any:
    for distance, mask in (*_BIT_REVERSALS, (8, 0x00FF00FF), (16, 0xFFFF)):
        a = w("add", w("and", a, mask), w("and", w("shr", a, distance), mask))
    return a


def _leading_zeros(w: Any, a: Any) -> Any:
    for distance in (1, 2, 4, 8, 16):
        a = w("or", a, w("shr", a, distance))
    return _popcount(w, w("not", a))


def _filled_bytes(w: Any, a: Any) -> Any:
    tops = w("and", w("or", w("add", w("and", a, 0x7F7F7F7F), 0x7F7F7F7F), a), 0x80808080)
    return w("or", tops, w("sub", tops, w("shr", tops, 7)))


def _only_in_compiled_c() -> Iterator[Form]:
    yield _alu("cpop", _popcount, SOURCE, feature=_BASIC)
    yield _alu("clz", _leading_zeros, SOURCE, feature=_BASIC)
    yield _alu("ctz", lambda w, a: _popcount(w, w("and", w("not", a), w("sub", a, 1))), SOURCE, feature=_BASIC)
    yield _alu("orc.b", _filled_bytes, SOURCE, feature=_BASIC)


TABLE = InstructionTable(_base(), _pseudo_instructions(), _bit_manipulation(), _only_in_compiled_c())
FORMS = {mnemonic: form for mnemonic, (form,) in TABLE.items()}
make, try_make = TABLE.make, TABLE.try_make

# Stands for the comparison of a branch until the blocks are laid out.
TEST = Form("test", "", (SOURCE, SOURCE), "test", flags="always")


def has(features: frozenset[str], mnemonic: str) -> bool:
    needed = FORMS[mnemonic].feature.split()
    return not needed or not features.isdisjoint(needed)
