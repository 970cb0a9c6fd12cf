import re
import shutil
from itertools import product

import pytest

import kernloom
from support.tools import ROOT, cli, replace_once, sample

TURN = "ldr r1, [r1]\n{}\nrors r1, r1, #7\nadds r1, #1\nstr r1, [r0]\nbx lr"
FIXED, INDICES, BRANCHES = "constant time", "secret table indices", "secret branches"


@pytest.mark.parametrize(
    ("planted", "cpu", "verdict"),
    [
        ("cmp r1, #5; it eq; moveq r2, #1", "cortex-m3", FIXED),
        ("lsrs r2, r1, #16; lsrs r2, #16; cbz r2, 1f; nop; 1:", "cortex-m3", FIXED),
        ("push {r0, r1}; ldr r2, [sp]; cbz r2, 1f; nop; 1: add sp, #8", "cortex-m3", FIXED),
        ("cmp r1, #5; it eq; moveq r2, #1", "cortex-m33", FIXED),
        ("cmp r1, #5; it eq; addeq r2, r1, r1, lsl #3", "cortex-m7", FIXED),
        ("cmp r1, #5; it eq; addeq r2, r1, r1, lsl #3", "cortex-m33", BRANCHES),
        ("cmp r1, #5; ldr r3, [r0]; it eq; moveq r2, r3", "cortex-m33", BRANCHES),
        ("ldr r3, [r0]; cmp r1, #5; it eq; moveq r2, r3", "cortex-m33", FIXED),
        ("cmp r1, #5; ldr r3, [r0]; it eq; moveq r2, r3", "cortex-m4", FIXED),
        ("umull r2, r3, r1, r1", "cortex-m4", FIXED),
        ("umull r2, r3, r1, r1", "cortex-m3", BRANCHES),
        ("movs r2, #3; udiv r2, r1, r2", "cortex-m4", BRANCHES),
        ("cmp r1, #5; beq 1f; nop; 1:", "cortex-m3", BRANCHES),
        ("cmp r1, #5; movs r2, #1; eors r2, r2; bcs 1f; nop; 1:", "cortex-m3", BRANCHES),
        ("cmp r1, #5; movs r2, #0; lsls r2, r2; bcs 1f; nop; 1:", "cortex-m3", BRANCHES),
        ("adds r2, r1, r1; mov r2, #0; adc r2, r2, #0; cmp r2, #0; beq 1f; nop; 1:", "cortex-m3", BRANCHES),
        ("cmp r1, #5; movs r2, #1; lsls r2, #1; bcs 1f; nop; 1:", "cortex-m3", FIXED),
        ("push {r0, r1}; ldr r2, [sp, #4]; cbz r2, 1f; nop; 1: add sp, #8", "cortex-m3", BRANCHES),
        ("cmp r1, #5; it eq; streq r1, [r0]", "cortex-m3", BRANCHES),
        ("cmp r1, #5; ite eq; moveq r2, #1; movne r2, #0; ldrb r2, [r0, r2]", "cortex-m3", INDICES),
        ("and r2, r1, #3; strb r1, [r0, r2]", "cortex-m3", INDICES),
    ],
)
def test_each_leak_is_reported_with_its_line(tiny_spec, by_hand, planted, cpu, verdict):
    sources = by_hand(tiny_spec, TURN.format(planted), "turn", cpu=cpu)
    report = kernloom.verify(sources)
    (timing,) = report.timing
    assert report.ok and timing.verdict == verdict
    assert [(finding.file, finding.line) for finding in timing.findings] == [("mine.s", 3)] * (verdict != FIXED)
    assert kernloom.verify(sources, constant_time=True, quick=True).ok == (verdict == FIXED)


def test_an_instruction_that_it_lacks_gives_no_verdict(tiny_spec, by_hand):
    sources = by_hand(tiny_spec, TURN.format("qadd8 r2, r1, r1"), "turn", cpu="cortex-m4")
    (timing,) = kernloom.verify(sources).timing
    assert timing.verdict is None and "qadd8" in timing.note and not kernloom.verify(sources, constant_time=True).ok


def test_only_what_the_spec_reveals_may_steer(write_spec, by_hand, tmp_path):
    spec = write_spec("""
        @export(out=Output(1), x=Input(4))
        def f(out, x):
            out[0] = 0
            for _ in when(reveal(x.load(u32) & 1 != 0)):
                out[0] = 1
            for _ in when(reveal(x.load(u32) == 99)):
                out[0] = 2
        """)
    kernloom.generate(spec, tmp_path / "out")
    assert kernloom.verify(tmp_path / "out", constant_time=True).ok
    code = "ldr r1, [r1]; and r2, r1, #1; cmp r1, #99; bne 1f; movs r2, #2\n"
    code += "1: tst r1, #{}; beq 2f; nop; 2: strb r2, [r0]; bx lr"
    verdicts = [kernloom.verify(by_hand(spec, code.format(bit), "f")).timing[0].verdict for bit in (1, 2)]
    assert verdicts == [FIXED, BRANCHES]


REVEALING = {
    "a wide comparison": """
        r = Var(x.read(u64), "r")
        for _ in loop_while(lambda: reveal(r >= u64(1 << 62))):
            r.set(r >> 1)
        out.write(r)
        """,
    "a wide comparison after much mixing": """
        r = Var(x.read(u64), "r")
        for turn in range(60):
            r.set((r.rol(13) + turn) ^ (r >> 7))
        for _ in when(reveal(r >= u64(1 << 63 | 5))):
            r.set(r >> 1)
            out.store(r)
        out.write(r)
        """,
    "two rare conditions": """
        a, b = x.read(u32, count=2)
        r = Var(a, "r")
        for _ in when(reveal((a == 0) | (b == 0))):
            r.set(a.rol(5) + b)
            out.store(r)
        out.write(u64(r))
        """,
}


@pytest.mark.parametrize(
    ("name", "cpu"), sample(product(REVEALING, ["cortex-m3", "cortex-m0plus", "rv32i", "msp430"]), 0, 1, 2, 3, 4, 8, 11)
)
@pytest.mark.usefixtures("general_rules")
def test_a_revealed_condition_may_be_computed_in_steps(write_spec, tmp_path, name, cpu):
    spec = write_spec(f"    @export(out=Output(8), x=Input(8))\n    def f(out, x):{REVEALING[name]}")
    kernloom.generate(spec, tmp_path / "out", cpu=cpu)
    assert kernloom.verify(tmp_path / "out", constant_time=True, quick=True).ok


def test_on_the_m33_no_secret_choice_waits_for_a_reload(write_spec, tmp_path):
    spec = write_spec("""
        @export(out=Output(80), x=Input(80))
        def f(out, x):
            v = list(x.read(u32, count=20))
            for gap in (1, 7):
                v = [select(v[i] < v[i - gap], v[i - 13], v[(i * 7 + 3) % 20] ^ v[i]) for i in range(20)]
            out.write(v)
        """)
    kernloom.generate(spec, folder := tmp_path / "out", cpu="cortex-m33")
    assembly = folder / "sample_thumb2.S"
    assembly.write_text(re.sub(r"(?m)^ +nop\b.*$", "", assembly.read_text()))
    assert "quicker to skip" in kernloom.verify(folder, quick=True).failure.message


def test_a_branch_on_a_rare_key_contradicts_the_header(small_kernel):
    planted = "ldr r12, [sp, #12]; ldr r12, [r12]; cmp r12, #77; bne 1f; nop; 1:"
    replace_once(
        small_kernel / "ascon_aead128_thumb2.S", "ascon_aead128_decrypt:\n", f"ascon_aead128_decrypt:\n{planted}\n"
    )
    done = cli("verify", small_kernel, "--quick")
    assert done.returncode == 1 and "secret branches, but its header says constant time" in done.stderr


def test_a_header_that_claims_too_much_fails(tmp_path):
    folder = shutil.copytree(ROOT / "generated/magma-m3-balanced", tmp_path / "kernel")
    replace_once(folder / "magma.h", "cortex-m3: secret table indices", "cortex-m3: constant time")
    assert "but its header says constant time" in kernloom.verify(folder, quick=True).failure.message


def test_the_compiled_c_is_covered(write_spec, tmp_path, toolchain):
    spec = write_spec("""
        @export(out=Output(4), x=Input(4))
        def f(out, x):
            with step("add"):
                out.write(x.read(u32) + 1)
        """)
    kernloom.generate(spec, folder := tmp_path / "out", verify=False)
    assert kernloom.verify(folder, quick=True, constant_time=True, toolchain=toolchain).ok
    replace_once(folder / "sample_portable.c", "/* add */", "if (x[0] == 7 && x[1] == 9) (void)*(volatile uint8_t *)x;")
    message = kernloom.verify(folder, quick=True, constant_time=True, toolchain=toolchain).failure.message
    assert "(portable C): its timing verdict is secret branches" in message and "sample_portable.c:" in message


@pytest.mark.parametrize(
    ("planted", "warning"),
    [
        ("movs r4, #0", "does not preserve r4"),
        ("ldrb r2, [r0, #4]", "at offset 4 of out"),
        ("bic r0, r0, #3", "(offset 1)"),
        ("str r1, [sp, #-4]; ldr r1, [sp, #-4]", "below sp"),
    ],
)
def test_someones_own_code_gets_a_warning_where_ours_would_fail(tiny_spec, by_hand, planted, warning):
    report = kernloom.verify(by_hand(tiny_spec, TURN.format(planted), "turn"))
    assert report.ok and any(check.is_warning and warning in check.covered for check in report.checks)


@pytest.mark.parametrize(
    "code",
    [
        "cmp r1, #99; it eq; moveq r3, r2; cbnz r2, 1f; nop; 1:",  # another rare condition than the revealed one
        "cmp r1, #99; it eq; moveq r3, r2; tst r2, #1; beq 1f; nop; 1:",  # revealed on another path only
        "cmp r1, #99; it eq; moveq r3, r2; tst r2, #1; it eq; udiveq r2, r0, r0",
    ],
)
def test_a_reveal_excuses_nothing_else(write_spec, by_hand, code):
    spec = write_spec("""
        @export(out=Output(1), x=Input(5))
        def f(out, x):
            out[0] = 0
            for _ in when(reveal(x.load(u32) == 99)):
                out[0] = reveal(x[4] & 1) | x[4]
        """)
    sources = by_hand(spec, f"ldrb r2, [r1, #4]; ldr r1, [r1]; movs r3, #0\n{code}\nstrb r3, [r0]; bx lr", "f")
    assert kernloom.verify(sources).timing[0].verdict == BRANCHES


@pytest.mark.parametrize(("extra", "verdict"), [("", FIXED), ("cmp r1, #77; it eq; eoreq r2, #1", BRANCHES)])
def test_a_value_that_seldom_differs_from_a_revealed_one_stays_secret(write_spec, by_hand, extra, verdict):
    spec = write_spec("""
        @export(out=Output(1), x=Input(4))
        def f(out, x):
            out[0] = u8(reveal(x.load(u32) >> 31))
        """)
    code = f"ldr r1, [r1]; lsrs r3, r1, #31; strb r3, [r0]; movs r2, #0; {extra}\n"
    code += "eor r2, r2, r1, lsr #31; cbz r2, 1f; nop; 1: bx lr"
    assert kernloom.verify(by_hand(spec, code, "f")).timing[0].verdict == verdict


def test_a_read_past_a_buffer_keeps_its_secret(tiny_spec, by_hand):
    sources = by_hand(tiny_spec, "ldr r2, [r1, #2]; cbz r2, 1f; nop; 1:\n" + TURN.format(""), "turn")
    assert kernloom.verify(sources).timing[0].verdict == BRANCHES
