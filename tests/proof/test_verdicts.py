"""What refutes someone's own code, and what the last line admits."""

import json
from contextlib import nullcontext
from itertools import count
from random import Random

import pytest

import kernloom
from kernloom.proof import deadline
from kernloom.proof.claims import Claim, Objection
from kernloom.proof.late_streams import LateStream
from kernloom.proof.lemmas import Lemmas
from kernloom.run.calls import ALIGNED
from kernloom.spec.cases import in_two_pieces, random_case
from support.mutants import harness_of
from support.tools import cli

CROSSING = """
    @export(out=Output(8, may_equal="in_"), in_=Input(8))
    def f(out, in_):
        a, b = in_.read(u32), in_.read(u32)
        out.write(b)
        out.write(a)
    """
CROSS = "ldr r2, [r1]; ldr r3, [r1, #4]; {}; str r3, [r0]; str r2, [r0, #4]; bx lr"
RARELY = "ldr r12, =0x12345678; cmp r2, r12; bne 1f; {}; 1:"
INVERTING = """
    @export(out=Output("n", may_equal="in_"), in_=Input("n"), n=Length())
    def f(out, in_, n):
        for i in count(n):
            out[i] = in_[i] ^ 255
    """
INVERT = "{}; cbz r2, 2f; 1: ldrb r3, [r1], #1; mvn r3, r3; strb r3, [r0], #1; subs r2, #1; bne 1b; 2: bx lr"
SHIFTING = """
    @export(x=InOut(1, element=u32), by=Number(range(1, LIMIT)), returns_status=True)
    def f(x, by):
        is_valid = by - 1 < LIMIT - 1
        x[0] = x[0] + select(is_valid, by, 0)
        return select(is_valid, i32(0), -1)
    """
SCHOOLBOOK = """
    void p_sort(int32_t *v, unsigned n) {
        for (unsigned sweep = 1; sweep < n; sweep++)
            for (unsigned k = 1; k < n; k++)
                if (v[k - 1] > v[k] %s) { int32_t t = v[k]; v[k] = v[k - 1]; v[k - 1] = t; }
    }
"""


def proof_of(sources, **options):
    return kernloom.prove(sources, **options).proofs[0]


def run_prove(sources, *flags):
    return cli("prove", "--spec", sources.spec, "--prefix", "p", *flags, *sources.files)


@pytest.mark.parametrize("is_rare", [False, True])
@pytest.mark.parametrize(
    ("planted", "complaint"),
    [
        ("str r2, [r0, #4]; ldr r3, [r1, #4]", "in place"),
        ("strb r2, [r0, #8]", "writes 1 bytes at offset 8 of"),
        ("strb r2, [r0, #-1]", "writes 1 bytes at offset -1 of"),
        ("ldrb r12, [r1, #8]; strb r2, [r0, #8]", "writes 1 bytes at offset 8 of"),
        ("str r2, [r1]", "writes to in, which"),
        ("str r2, [sp, #4]", "stack"),
        ("mov r9, r2", "does not preserve r9"),
    ],
)
def test_a_wrong_result_or_a_stray_write_refutes(write_spec, by_hand, planted, complaint, is_rare):
    proof = proof_of(by_hand(write_spec(CROSSING), CROSS.format(RARELY.format(planted) if is_rare else planted), "f"))
    assert proof.verdict == "refuted" and complaint in proof.reason
    assert proof.inputs["in"].startswith("78563412") == is_rare


@pytest.mark.parametrize(
    ("planted", "complaint"),
    [("tst r1, #3; it ne; movne r3, #0", "out is wrong"), ("ldrd r2, r3, [r1]", "unaligned access")],
)
def test_a_fault_on_unaligned_buffers_refutes(write_spec, by_hand, planted, complaint):
    proof = proof_of(by_hand(write_spec(CROSSING), CROSS.format(planted), "f"))
    assert proof.verdict == "refuted" and complaint in proof.reason


@pytest.mark.parametrize(("planted", "complaint"), [("ldrb r3, [r1]", "null pointer"), ("uxtb r2, r2", "n = 1100")])
def test_a_fault_at_length_zero_or_past_255_refutes(write_spec, by_hand, planted, complaint):
    proof = proof_of(by_hand(write_spec(INVERTING), INVERT.format(planted), "f"))
    assert proof.verdict == "refuted" and complaint in proof.reason


@pytest.mark.parametrize(
    ("wiping", "status", "complaint"),
    [
        ("0", "-1", ""),
        ("*in", "-1", "out is wrong"),
        ("*in == 0x12345678", "-1", "out is wrong"),
        ("0", "1", "returns 1"),
    ],
)
def test_a_wrong_tag_must_give_minus_one_and_zeros(write_spec, by_hand, wiping, status, complaint):
    spec = write_spec("""
        WORD = {"element": u32}
        @export(out=Output(1, may_equal="in_", **WORD), tag=Output(1, **WORD), in_=Input(1, **WORD))
        def seal(out, tag, in_):
            tag[0] = in_[0] + 1
            out[0] = in_[0]
        @export(inverse_of=seal, tag=Tag(1, **WORD), returns_status=True)
        def unseal(out, tag, in_):
            is_right = reveal(tag[0] == in_[0] + 1)
            out[0] = select(is_right, in_[0], 0)
            return select(is_right, i32(0), -1)
        """)
    code = f"""
        void p_seal(uint32_t *out, uint32_t *tag, uint32_t *in) {{ *tag = *in + 1; *out = *in; }}
        int p_unseal(uint32_t *out, uint32_t *tag, uint32_t *in) {{
            if (*tag == *in + 1) return *out = *in, 0;
            return *out = {wiping}, {status};
        }}
    """
    proof = proof_of(by_hand(spec, code))
    assert proof.verdict == ("refuted" if complaint else "proved") and complaint in proof.reason


@pytest.mark.parametrize(
    ("limit", "check", "status", "verdict", "not_covered"),
    [
        (5, "by - 1 > 3", 0, "proved", []),
        (500, "by - 1 > 498", 0, "proved", []),
        (500, "by - 1 > 498 && by != 0x12345678", 0, "refuted", []),
        (5, "0", 1, "proved", ["the status or invalid arguments of p_f"]),
        (5, "by > 4", 0, "refuted", []),
        (5, "by - 1 > 3", 1, "refuted", []),
    ],
)
def test_a_function_that_refuses_any_argument_answers_for_its_status(
    write_spec, by_hand, limit, check, status, verdict, not_covered
):
    code = f"int p_f(uint32_t *x, unsigned by) {{ if ({check}) return -1; *x += by; return {status}; }}"
    proof = proof_of(by_hand(write_spec(SHIFTING.replace("LIMIT", str(limit))), code))
    assert (proof.verdict, proof.not_covered) == (verdict, not_covered)


def test_the_last_line_names_a_gap_only_if_there_is_one(write_spec, by_hand):
    looping = by_hand(write_spec(INVERTING), INVERT.format("nop"), "f")
    lines, report = run_prove(looping).stdout.splitlines(), json.loads(run_prove(looping, "--json").stdout)
    assert lines[-1].startswith("Proved, as built with") and lines[1].split() == [
        "p_f",
        "loops:",
        "1",
        "constant",
        "time",
    ]
    assert (report["verdict"], report["every_length"], report["not_covered"]) == ("proved", True, [])


def test_bounded_passes_only_on_request(write_spec, by_hand):
    sources = by_hand(write_spec(INVERTING), INVERT.format("bic r2, #1 << 30"), "f")
    refused, accepted = run_prove(sources), run_prove(sources, "--bounded")
    assert (refused.returncode, accepted.returncode) == (1, 0)
    assert "p_f(n=107374182" in refused.stderr and "p_f(n=107374182" in accepted.stdout
    assert "Bounded: right in these calls, but not proved for every length, nor for every address" in refused.stdout
    report = kernloom.prove(sources, bounded=True)
    assert (report.ok, report.verdict, report.every_length) == (True, "bounded", False) and report.proofs[0].calls


def test_a_read_past_a_buffer_and_a_missing_function_are_admitted(write_spec, by_hand):
    spec = write_spec(CROSSING + "@export(x=InOut(1), secondary=True)\n    def g(x):\n        x[0] = 1\n")
    report = kernloom.prove(by_hand(spec, CROSS.format("ldrb r12, [r1, #8]"), "f"))
    assert report.verdict == "bounded" and report.not_covered == ["every address", "the bounds of its reads", "p_g"]
    assert proof_of(by_hand(spec, CROSS.format("ldrb r12, [r1, #8]; add r2, r12"), "f")).verdict == "refuted"


def test_the_schoolbook_sort_is_bounded_at_small_lengths(by_hand):
    proof = proof_of(by_hand("bubble-sort", SCHOOLBOOK % ""))
    assert proof.verdict == "bounded" and {call.arguments["n"] for call in proof.calls} >= {*range(8)}
    assert proof_of(by_hand("bubble-sort", SCHOOLBOOK % "&& v[k] != 0x12345678")).verdict == "refuted"


def test_at_the_time_limit_it_answers_with_what_it_has(write_spec, by_hand, monkeypatch):
    """The clock counts how often it is read."""
    sources, clock = by_hand(write_spec(INVERTING), INVERT.format("bic r2, #1 << 30"), "f"), count()
    monkeypatch.setattr(deadline, "monotonic", clock.__next__)
    whole = proof_of(sources, time_limit=10**9)
    proof = proof_of(sources, time_limit=next(clock) * 2 // 3)
    assert proof.verdict == "not proved" and "ran out while proving f(n=" in proof.reason
    assert 0 < len(proof.calls) < len(whole.calls)
    done = run_prove(sources, "--time-limit", "1e-9")
    assert done.returncode == 1 and "not proved: the time limit of 1e-09 s ran out" in done.stderr


STREAMING = """
    S = Context("stream", 4)
    DATA = dict(out=Output("n", may_equal="in_"), in_=Input("n"), n=Length())

    @export(**DATA, key=Key(1, element=u32))
    def whole(out, in_, n, key):
        s = scratch(4).view(u32)
        s[0] = key[0]
        crypt(s, out, in_, n)

    def crypt(s, out, in_, n):
        for i in count(n):
            out[i] = in_[i] ^ u8(s[0] >> 16)
            s[0] = s[0] + 1

    @export(s=Creates(S), key=Key(1, element=u32))
    def start(s, key):
        s[0] = key[0]

    @export(s=Updates(S), **DATA)
    def update(s, out, in_, n):
        crypt(s, out, in_, n)

    @export(s=Wipes(S))
    def finish(s):
        s[0] = 0

    streaming(whole, start, update, finish)
    """
STREAM = """
    typedef volatile uint8_t *bytes;
    void p_whole(bytes out, bytes in, unsigned n, uint32_t *key) {
        for (uint32_t k = *key; n--; k++) *out++ = *in++ ^ k >> 16;
    }
    void p_start(uint32_t *s, uint32_t *key) { s[0] = *key, s[1] = 1; }
    void p_update(uint32_t *s, bytes out, bytes in, unsigned n) {
        for (; n--; out++, in++) { *out = s[1] ? *in ^ s[0] >> 16 : 0; s[0] += s[1]; }
    }
    int p_finish(uint32_t *s) { int status = s[1] - 1; s[0] = 0, s[1] = 0; return status; }
"""


@pytest.mark.thorough
@pytest.mark.parametrize(
    ("right", "wrong", "verdict", "complaint"),
    [
        ("", "", "bounded", "out of step"),  # It keeps in a register what the spec keeps in memory.
        ("{ *out = s[1]", "{ if (s[0] == 0x12345678) *out = 0; *out = s[1]", "refuted", "in place"),
        ("s[0] += s[1];", "*(uint16_t *)s += s[1];", "refuted", "key = ffffffff"),
        ("s[0] = 0,", "s[0] = s[0] == 0x12345678,", "refuted", "s is wrong"),
        ("p_finish", "p_other", "not proved", "was never called"),
    ],
)
def test_a_stream_is_held_to_its_results_and_its_wiping(write_spec, by_hand, right, wrong, verdict, complaint):
    sources = by_hand(write_spec(STREAMING), STREAM.replace(right, wrong), cflags=["-Os", "-fno-strict-aliasing"])
    proof = proof_of(sources)
    assert proof.verdict == verdict and complaint in proof.reason


@pytest.mark.parametrize(
    ("rare", "complaint"), [("*out ^= 0", ""), ("*out ^= 1", "out at byte 0"), ("s[0] = *out", "the stream's counter")]
)
def test_unknown_counters_reach_a_branch_that_only_a_long_stream_takes(write_spec, by_hand, rare, complaint):
    late = f"if (s[0] == 0x12345678) {rare}; s[0] += s[1];"
    code = STREAM.replace("= *key", "= 0").replace("s[0] += s[1];", late)
    harness = harness_of(by_hand(write_spec(STREAMING.replace("key[0]", "0")), code))
    whole = harness.implementation.spec.exports["whole"]
    case = in_two_pieces(random_case(whole, {"n": 1}, Random(0)))
    early = Claim(harness, case, ALIGNED, Lemmas())
    early.prove()
    claim = Claim(harness, case, ALIGNED, Lemmas(), LateStream(whole.streaming.start))
    with pytest.raises(Objection, match=complaint) if complaint else nullcontext():
        claim.prove()
    assert claim.executed - early.executed


def test_a_spec_may_reveal_a_row_of_bits(write_spec, tmp_path):
    spec = write_spec("""
        @export(out=Output(8), x=Input(8))
        def f(out, x):
            out.write(reveal(x.read(Bits(64)) & 0xFFFFFFFF))
        """)
    kernloom.generate(spec, tmp_path / "out")
    assert kernloom.prove(tmp_path / "out").verdict == "proved"
