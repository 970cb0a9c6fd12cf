"""A stream that has ended, was refused or is all zeros puts out zeros, and its finish gives -1."""

import re
import subprocess

import pytest

import kernloom
from kernloom.run.kernel import Sources
from kernloom.spec import Length, Number, u32, usize
from kernloom.spec.guard import _is_outside
from support.tools import require, sample

# It takes no care of its stream: the finish has no status, and an all-zero stream would put out the plaintext.
CARELESS = """
    S = Context("stream", 4)

    def crypt(s, out, in_, length):
        for i in count(length):
            out[i] = in_[i] ^ u8(s[0] >> 8)
            s[0] = s[0] + (s[0] << 2)

    DATA = dict(out=Output("length", may_equal="in_"), in_=Input("length"), length=Length(most=2**32))
    KEY = dict(key=Key(4), warm_up=Number((1, 2, 5)), returns_status=True)

    @export(**DATA, **KEY, last=Output(4))
    def whole(out, in_, length, key, warm_up, last):
        s = scratch(4).view(u32)
        status = start(s, key, warm_up)
        for _ in when(status == 0):
            crypt(s, out, in_, length)
            finish(s, last)
        return status

    @export(s=Creates(S), **KEY)
    def start(s, key, warm_up):
        status = Var(i32(-1))
        for _ in when((warm_up - 1 < 2) | (warm_up == 5)):
            s[0] = key.load(u32) + warm_up
            status.set(0)
        return status

    @export(s=Updates(S), **DATA)
    def update(s, out, in_, length):
        crypt(s, out, in_, length)

    @export(s=Wipes(S), last=Output(4))
    def finish(s, last):
        last.write(~s[0])
        s[0] = 0

    streaming(whole, start, update, finish)
    """
PEEK = """
    @export(s=Reads(S), last=Output(4))
    def peek(s, last):
        last.write(~s[0])
    """
PROGRAM = """
    #include <assert.h>
    #include <string.h>
    #include "HEADER"
    static const uint8_t text[32] = "a message that must stay secret", zeros[32];
    static uint8_t out[32];
    #define OUT memset(out, 0xff, sizeof out)
    #define IS_ZERO(bytes) (!memcmp(out, zeros, bytes) && out[bytes] == 0xff)
    int main(void) { BODY return 0; }
    """


def run_on_the_host(folder, body):
    require("gcc")
    (source,) = folder.glob("*_portable.c")
    main, header = folder.parent / "main.c", source.name.replace("_portable.c", ".h")
    main.write_text(PROGRAM.replace("HEADER", header).replace("BODY", body))
    flags = ["-O1", "-Wall", "-Wextra", "-Werror", f"-I{folder}"]
    subprocess.run(["gcc", *flags, main, source, "-o", main.with_suffix("")], check=True)
    subprocess.run([main.with_suffix("")], check=True)


def test_a_careless_spec_gets_a_safe_stream(write_spec, tmp_path):
    kernloom.generate(write_spec(CARELESS + PEEK), tmp_path / "out", cpu="c", verify=False)
    dead = """
        sample_update(&s, OUT, text, 9); assert(IS_ZERO(9));
        sample_peek(&s, OUT); assert(IS_ZERO(4));
        assert(sample_finish(&s, OUT) == -1 && IS_ZERO(4) && !memcmp(&s, zeros, sizeof s));"""
    body = f"""
        sample_stream s = {{{{0}}}}; {dead}
        assert(sample_start(&s, text, 1) == 0);
        sample_peek(&s, OUT); assert(!IS_ZERO(4));
        sample_finish(&s, OUT); assert(!IS_ZERO(4)); {dead}
        assert(sample_start(&s, text, 1) == 0 && sample_start(&s, text, 3) == -1); {dead}
        memset(&s, 0xff, sizeof s); assert(sample_start(&s, text, 0) == -1); {dead}
        assert(sample_start(&s, text, 5) == 0 && sample_finish(&s, OUT) == 0);"""
    run_on_the_host(tmp_path / "out", body)


def test_a_call_past_its_limit_puts_out_zeros(write_spec, tmp_path):
    kernloom.generate(write_spec(CARELESS.replace("2**32", "2**17")), tmp_path / "out", cpu="c", verify=False)
    body = """
        static uint8_t data[(1 << 17) + 1];
        size_t i;
        assert(sample_whole(data, data, sizeof data - 1, text, 1, OUT) == 0 && memcmp(data, zeros, 32));
        assert(sample_whole(data, data, sizeof data, text, 1, OUT) == -1 && IS_ZERO(4));
        for (i = 0; i < sizeof data; i++) { assert(!data[i]); }"""
    run_on_the_host(tmp_path / "out", body)


def test_magma_stops_at_the_end_of_its_counter(tmp_path):
    """The stream is set to the last block but one: its counter is in word 3, and its total in the last two words."""
    kernloom.generate("magma", tmp_path / "out", cpu="c", preset="small", verify=False)
    body = """
        static const uint8_t last_counter[8] = {'a', ' ', 'm', 'e', 0xff, 0xff, 0xff, 0xff};
        uint8_t last_block[8];
        magma_ctx ctx;
        magma_stream s;
        uint32_t *total = s.opaque + sizeof s / 4 - 2;
        magma_init(&ctx, text);
        magma_ecb_encrypt(&ctx, last_block, last_counter, 1);
        magma_ctr_start(&s, &ctx, text);
        s.opaque[3] = 0xfeffffff, total[0] = 0xfffffff0, total[1] = 7;
        magma_ctr_update(&s, OUT, zeros, 16); assert(!memcmp(out + 8, last_block, 8));
        magma_ctr_update(&s, OUT, text, 1); assert(IS_ZERO(1));
        assert(magma_ctr_finish(&s) == -1);

        magma_mac_start(&s, &ctx); /* The modes share one type, but not their streams. */
        magma_ctr_update(&s, OUT, text, 8); assert(IS_ZERO(8));
        magma_mac_start(&s, &ctx);
        assert(magma_mac_finish(&s, OUT, 9) == -1 && IS_ZERO(0) && magma_mac_finish(&s, OUT, 8) == 0);
        assert(magma_mac_finish(&s, OUT, 9) == -1 && IS_ZERO(0));
        assert(magma_mac_finish(&s, OUT, 8) == -1 && IS_ZERO(8));
        magma_ctr_finish(&s);"""
    run_on_the_host(tmp_path / "out", body)


@pytest.mark.parametrize("cpu", ["msp430", *sample(["cortex-m3", "cortex-m0plus", "rv32i"], 1)])
def test_the_guard_is_checked_and_proved_on_each_target(cpu, write_spec, tmp_path):
    kernloom.generate(write_spec(CARELESS), tmp_path / "out", cpu=cpu, verify=False)
    report = kernloom.verify(tmp_path / "out", quick=True)
    assert report.ok and [check.name for check in report.checks].count("dead streams") == 2
    assert [verdict.verdict for verdict in report.timing] == ["constant time"]
    if cpu != "msp430":  # There, the induction does not get through this spec.
        assert [proof.verdict for proof in kernloom.prove(tmp_path / "out").proofs] == ["proved"]


def test_a_function_that_reads_a_stream_is_proved_with_its_guard(write_spec, tmp_path):
    counting = """
    S = Context("stream", 4)

    @export(last=Output(4), length=Length())
    def whole(last, length):
        last.write(u32(length))

    @export(s=Creates(S))
    def start(s):
        s[0] = 0

    @export(s=Updates(S), length=Length())
    def update(s, length):
        s[0] += u32(length)

    @export(s=Wipes(S), last=Output(4))
    def finish(s, last):
        last.write(s[0])

    streaming(whole, start, update, finish)
    """
    kernloom.generate(write_spec(counting + PEEK), tmp_path / "out", verify=False)
    assert [proof.verdict for proof in kernloom.prove(tmp_path / "out").proofs] == ["proved"]


@pytest.mark.parametrize(
    "kind",
    [Length(least=3), *(Number(v, usize) for v in (range(4, 17), range(8, 65, 8), range(1, 20, 3), (4, 31), (4, 40)))],
)
def test_the_guard_knows_a_bad_argument_as_its_declaration_does(kind):
    numbers = [*range(80), 2**32 - 1]
    assert [n for n in numbers if not _is_outside(kind, usize(n)).value] == [n for n in numbers if n in kind.valid]


@pytest.mark.parametrize(
    ("part", "fault", "complaint"),
    [
        ("_zero_outputs", lambda guard: None, "sample_update .* out is wrong .* that has ended"),
        ("_excess", lambda guard, name, most: u32(0), "out is wrong .* has reached its limit of length"),
    ],
)
def test_verify_fails_a_broken_guard(part, fault, complaint, write_spec, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(f"kernloom.spec.guard.CallGuard.{part}", fault)
        kernloom.generate(write_spec(CARELESS), tmp_path / "out", verify=False)
    assert re.search(complaint, kernloom.verify(tmp_path / "out", quick=True).failure.message)


OWN_CODE = """
    #include <stddef.h>
    #include <stdint.h>
    typedef struct { uint32_t x, is_live; } stream;
    int p_start(stream *s, const uint8_t *key, unsigned warm_up) {
        s->is_live = 0;
        if (warm_up != 1 && warm_up != 2 && warm_up != 5) return -1;
        s->x = (key[0] | key[1] << 8 | key[2] << 16 | (uint32_t)key[3] << 24) + warm_up, s->is_live = 1;
        return 0;
    }
    void p_update(stream *s, uint8_t *out, const uint8_t *in, size_t length) {
        for (; length--; s->x *= 5) *out++ = s->is_live ? *in++ ^ s->x >> 8 : 0;
    }
    int p_finish(stream *s, uint8_t *last) {
        int status = s->is_live ? 0 : -1;
        for (int i = 0; i < 4; i++) last[i] = ~s->x >> 8 * i & ~status;
        s->x = s->is_live = 0;
        return status;
    }
    int p_whole(uint8_t *out, const uint8_t *in, size_t length, const uint8_t *key, unsigned warm_up, uint8_t *last) {
        stream s;
        if (p_start(&s, key, warm_up)) return -1;
        p_update(&s, out, in, length);
        p_finish(&s, last);
        return 0;
    }
    """


@pytest.mark.parametrize(
    ("old", "new", "warning"),
    [
        ("", "", None),
        ("*in++ ^ s->x >> 8 : 0", "*in++ ^ s->x >> 8 : *in++", "out is wrong .* has ended"),
        ("return status;", "return 7;", "it returns 7, not -1, on a stream that has ended"),
        ("        s->is_live = 0;\n", "", "out is wrong .* start has refused"),
    ],
)
def test_someones_own_stream_gets_a_warning(old, new, warning, write_spec, tmp_path):
    (tmp_path / "own.c").write_text(OWN_CODE.replace(old, new))
    report = kernloom.verify(
        Sources(spec=str(write_spec(CARELESS)), files=[tmp_path / "own.c"], prefix="p"), quick=True
    )
    (check,) = [check for check in report.checks if check.name == "dead streams"]
    assert report.ok and check.is_warning == bool(warning) and re.search(warning or "only zeros", check.covered)


def test_a_folder_with_unguarded_streams_still_opens(write_spec, tmp_path, monkeypatch):
    """Its header has a smaller stream and a void finish, as those of release 0.1.0 do."""
    spec, folder = write_spec(CARELESS.replace("most=2**32", "")), tmp_path / "out"
    with monkeypatch.context() as patch:
        patch.setattr("kernloom.spec.loader.guard_streams", lambda spec: None)
        kernloom.generate(spec, folder, verify=False)
    assert "opaque[1]" in (header := (folder / "sample.h").read_text()) and "void sample_finish(" in header
    assert kernloom.bench(folder).cases
    report = kernloom.verify(folder, quick=True)
    assert "streaming" in {check.name for check in report.checks}
    assert "on a stream that has ended, which must put out zeros" in report.failure.message
