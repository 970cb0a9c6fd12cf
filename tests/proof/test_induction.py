"""Faults that no call of a fixed length shows, each beside the right code that it was planted in."""

import pytest

import kernloom
from support.tools import thorough

CHAINING = """
    @export(out=Output("n", may_equal="in_"), in_=Input("n"), n=Length(), key=Key(1, element=u32))
    def f(out, in_, n, key):
        state = Var(key[0], "state")
        for i in count(n):
            state += u32(in_[i])
            out[i] = u8(state >> 3)
    """
CHAIN = """
    push {{r4, r5, lr}}; ldr r3, [r3]; movs r5, #0; {before}
    cbz r2, 2f
    1: ldrb r4, [r1, r5]; add r3, r4; lsrs r4, r3, #3; {inside}
    strb r4, [r0, r5]; adds r5, #1; {after}
    cmp r5, r2; bne 1b
    2: pop {{r4, r5, pc}}
"""
SPOIL = "it eq; addeq r4, #1"


def chained(write_spec, by_hand, before="nop", inside="nop", after="nop"):
    code = CHAIN.format(before=before, inside=inside, after=after)
    return kernloom.prove(by_hand(write_spec(CHAINING), code, "f")).proofs[0]


def test_a_loop_is_proved_for_every_length(write_spec, by_hand):
    proof = chained(write_spec, by_hand)
    assert (proof.verdict, proof.every_length, proof.calls) == ("proved", True, [])
    assert [(each.function, each.constant_time) for each in proof.functions] == [("p_f", True)]


@pytest.mark.parametrize(
    ("place", "planted", "complaint"),
    [
        ("before", "uxth r2, r2", "n = 655"),
        ("after", "cmp r5, r2; beq 2f; cmp r5, #4096; it eq; moveq r5, r2", "n = 4"),
        thorough("after", "ubfx r5, r5, #0, #12", "has not returned"),
        ("inside", f"movw r12, #50000; cmp r5, r12; {SPOIL}", "wrong at byte 50000"),
        ("inside", f"and r12, r1, #63; cmp r12, #37; {SPOIL}", "in at 0x"),
        ("before", "bic r0, #1 << 31", "out at 0x"),
        ("inside", f"ldr r12, =0x9abcdef1; cmp r1, r12; {SPOIL}", "in at 0x9abcdef1"),
        ("inside", f"add r12, r0, r2; cmp r12, #0; {SPOIL}", "out at 0xffff"),
        ("inside", "cmp r5, #2048; bne 3f; ldrb lr, [r1, r5]; strb r4, [r0, r5]; ldrb r12, [r1, r5]; sub r12, lr; "
         "add r4, r12; 3:", "in place"),
        ("inside", "cmp r5, #2048; it eq; moveq r9, #0", "does not preserve r9"),
        ("inside", "cmp r5, #2048; it eq; strbeq r4, [r0, r2]", "writes 1 bytes at offset"),
    ],
)  # fmt: skip
def test_a_fault_at_one_length_or_address_is_refuted_by_a_run(write_spec, by_hand, place, planted, complaint):
    proof = chained(write_spec, by_hand, **{place: planted})
    assert proof.verdict == "refuted" and complaint in proof.reason and proof.inputs


@pytest.mark.parametrize(
    ("place", "planted", "suspect"),
    [
        ("before", "bic r2, #1 << 31", "n=2147483"),
        ("inside", f"cmp r5, #1 << 28; {SPOIL}", "n=268435"),
        ("inside", f"mov r12, sp; ldr lr, =0x9000000c; cmp r12, lr; {SPOIL}", "n="),
        ("inside", f"sub r12, r0, r1; sub r12, r2; cmp r12, #0; {SPOIL}", "n="),
    ],
)
def test_a_fault_that_no_run_can_show_is_not_proved(write_spec, by_hand, place, planted, suspect):
    proof = chained(write_spec, by_hand, **{place: planted})
    assert proof.verdict in ("bounded", "not proved") and f"p_f({suspect}" in proof.reason


def test_a_signed_comparison_of_pointers_is_refuted(write_spec, by_hand):
    code = """
        push {r4, lr}; ldr r3, [r3]; add r2, r1; b 2f
        1: ldrb r4, [r1], #1; add r3, r4; lsrs r4, r3, #3; strb r4, [r0], #1
        2: cmp r1, r2; %s 1b; pop {r4, pc}
    """
    verdicts = [kernloom.prove(by_hand(write_spec(CHAINING), code % x, "f")).verdict for x in ("bne", "blt", "blo")]
    assert verdicts == ["proved", "refuted", "refuted"]


@pytest.mark.parametrize(
    "planted",
    [
        "cmp r5, #1 << 28; bne 3f; tst r3, #1; beq 3f; nop; 3:",
        "and r12, r3, #3; ldrb r12, [sp, r12]",
        "udiv r12, r3, r2",
    ],
)
def test_right_code_that_may_leak_is_not_called_constant_time(write_spec, by_hand, planted):
    proof = chained(write_spec, by_hand, inside=planted)
    assert proof.verdict == "proved" and not proof.functions[0].constant_time


def test_one_output_may_be_in_place_while_another_is_not(write_spec, by_hand):
    spec = write_spec("""
        @export(a=Output(1, may_equal="x"), x=Input(1), b=Output(1, may_equal="y"), y=Input(1))
        def f(a, x, b, y):
            first, second = x[0], y[0]
            a[0], b[0] = first + 1, second + 1
        """)
    code = """
        void p_f(volatile uint8_t *a, volatile uint8_t *x, volatile uint8_t *b, volatile uint8_t *y) {
            uint8_t first = *x, second = *y;
            *a = first + 1;
            uint8_t changed = *x - first;
            *b = second + 1;
            *b = second + 1 + (%s);
        }
    """
    assert kernloom.prove(by_hand(spec, code % "0")).verdict == "proved"
    assert kernloom.prove(by_hand(spec, code % "changed - (uint8_t)(*y - second)")).verdict != "proved"


@pytest.mark.parametrize(("early", "verdict"), [("nop", "proved"), ("strb r2, [r0]", "bounded")])
def test_an_output_that_may_overlap_must_be_written_last(write_spec, by_hand, early, verdict):
    spec = write_spec("""
        @export(out=Output(1, may_overlap=True), in_=Input("n"), n=Length())
        def f(out, in_, n):
            total = Var(u32(0), "total")
            for i in count(n):
                total += u32(in_[i])
            out[0] = u8(total)
        """)
    code = f"""
        movs r3, #0; {early}; cbz r2, 2f
        1: ldrb r12, [r1], #1; add r3, r12; subs r2, #1; bne 1b
        2: strb r3, [r0]; bx lr
    """
    (proof,) = kernloom.prove(by_hand(spec, code, "f")).proofs
    assert proof.verdict == verdict and ("may overlap" in proof.reason) == (verdict == "bounded")


COUNTING = """
    S = Context("stream", 8)
    DATA = dict(out=Output("n", may_equal="in_"), in_=Input("n"), n=Length())

    def crypt(s, out, in_, n):
        for i in count(n):
            out[i] = in_[i] ^ u8(s[0] + s[1])
            total = (u64(s[1]) << 32 | u64(s[0])) + 1
            s[0], s[1] = u32(total), u32(total >> 32)

    @export(**DATA)
    def whole(out, in_, n):
        s = scratch(8).view(u32)
        s[0], s[1] = 0, 0
        crypt(s, out, in_, n)

    @export(s=Creates(S))
    def start(s):
        s[0], s[1] = 0, 0

    @export(s=Updates(S), **DATA)
    def update(s, out, in_, n):
        crypt(s, out, in_, n)

    @export(s=Wipes(S))
    def finish(s):
        s[0], s[1] = 0, 0

    streaming(whole, start, update, finish)
    """


@pytest.mark.parametrize("cpu", ["cortex-m4", thorough("cortex-m0plus"), thorough("rv32i")])
def test_a_generated_stream_is_proved_from_every_state(write_spec, tmp_path, cpu):
    kernloom.generate(write_spec(COUNTING), tmp_path / "out", cpu=cpu)
    (proof,) = kernloom.prove(tmp_path / "out").proofs
    assert proof.verdict == "proved" and all(each.constant_time for each in proof.functions)


def test_a_stream_that_drops_a_carry_after_four_gigabytes_is_not_proved(write_spec, tmp_path):
    kernloom.generate(write_spec(COUNTING), tmp_path / "out", cpu="cortex-m4")
    path = next((tmp_path / "out").glob("*.S"))
    head, label, update = path.read_text().partition("_update:")
    assert "adc" in update
    path.write_text(head + label + update.replace("adcs", "adds").replace("adc ", "add "))
    (proof,) = kernloom.prove(tmp_path / "out").proofs
    assert proof.verdict != "proved" and "_update(" in proof.reason


SEALING = """
    ARGUMENTS = dict(
        out=Output("length", may_equal="in_"), tag=Output(4), in_=Input("length"), length=Length(),
        ad=Input("ad_length"), ad_length=Length(), nonce=Input(4), key=Key(4),
    )

    def crypt(out, in_, length, ad, ad_length, nonce, key, is_sealing):
        state = Var(nonce.load(u32) ^ key.load(u32), "state")
        for i in count(ad_length):
            state += u32(ad[i])
        for i in count(length):
            given = in_[i]
            out[i] = (mixed := given ^ u8(state))
            state += u32(mixed if is_sealing else given)
        return state

    @export(**ARGUMENTS)
    def seal(out, tag, in_, length, ad, ad_length, nonce, key):
        tag.store(crypt(out, in_, length, ad, ad_length, nonce, key, True))

    @export(inverse_of=seal, tag=Tag(4), returns_status=True)
    def unseal(out, tag, in_, length, ad, ad_length, nonce, key):
        status = Var(i32(0), "status")
        for _ in when(reveal(crypt(out, in_, length, ad, ad_length, nonce, key, False) != tag.load(u32))):
            for i in count(length):
                out[i] = 0
            status.set(-1)
        return status

    ebacs_aead(seal, unseal)
    sizes(key=4, nonce=4, tag=4)
    """
SEAL = """
    typedef unsigned long long wide;
    typedef const uint8_t *bytes;
    static uint32_t word(bytes p) { return p[0] | p[1] << 8 | p[2] << 16 | (uint32_t)p[3] << 24; }
    static uint32_t begin(bytes ad, wide n, bytes nonce, bytes key) {
        uint32_t state = word(nonce) ^ word(key);
        while (n--) state += *ad++;
        return state;
    }
    int crypto_aead_encrypt(uint8_t *c, wide *size, bytes m, wide n, bytes ad, wide a, bytes s, bytes iv, bytes key) {
        uint32_t state = begin(ad, a, iv, key);
        for (*size = n + 4; n--; state += *c++) *c = *m++ ^ state;
        for (int i = 0; i < 4; i++) c[i] = state >> 8 * i;
        return 0;
    }
    int crypto_aead_decrypt(uint8_t *m, wide *size, bytes s, bytes c, wide n, bytes ad, wide a, bytes iv, bytes key) {
        if (n < 4) return -1;
        uint32_t state = begin(ad, a, iv, key);
        for (*size = n -= 4; n--; c++) { uint8_t given = *c; *m++ = given ^ state; state += given; }
        return state == word(c) ? 0 : -1;
    }
"""


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("", ""),
        thorough("*size = n + 4", "*size = (uint16_t)(n + 4)"),
        thorough("if (n < 4) return -1", "if (n < 4) return n == 1 ? 0 : -1"),
        ("== word(c) ?", "== word(c) || *size == 5000 ?"),
    ],
)
def test_the_ebacs_interface_is_held_to_its_lengths_and_its_verdict(write_spec, tmp_path, right, wrong):
    (path := tmp_path / "aead.c").write_text("#include <stdint.h>\n" + SEAL.replace(right, wrong))
    report = kernloom.prove(kernloom.Sources(spec=str(write_spec(SEALING)), files=[path], api="ebacs"))
    assert (report.verdict == "proved") == (right == wrong)
