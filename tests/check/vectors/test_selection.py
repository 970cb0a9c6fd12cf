"""Which call a record becomes. The specs are toys whose answers can be worked out by eye."""

from collections import Counter

import pytest

from kernloom import KernloomError
from kernloom.check.vectors.reading import read_files
from kernloom.check.vectors.selection import select, spec_agrees
from kernloom.spec.loader import load_spec
from support.tools import vector_file

HASHES = """
    @export(digest=Output(1), msg=Input("length"), length=Length())
    def first(digest, msg, length):
        digest[0] = u8(length)
    @export(out=Output("wanted"), wanted=Length(), data=Input("length"), length=Length())
    def xof(out, wanted, data, length):
        for i in count(wanted):
            out[i] = 7
    @export(out=Output("wanted"), wanted=Length(), data=Input("length"), length=Length(), cs=Input("n"), n=Length())
    def cxof(out, wanted, data, length, cs, n):
        for i in count(wanted):
            out[i] = u8(n)
"""
PRF = """
    @export(out=Output("wanted"), wanted=Number(range(1, 3), usize), secret=Key(1), data=Input("length"),
            length=Length(), returns_status=True)
    def prf(out, wanted, secret, data, length):
        for i in count(wanted):
            out[i] = secret[0]
        return i32(0)
"""
MODES = """
    def offer(name, change):
        @export(name, out=Output("n", may_equal="in_"), in_=Input("n"), n=Length(), key=Key(1), iv=Input(2))
        def mode(out, in_, n, key, iv):
            for i in count(n):
                out[i] = in_[i] ^ change(key[0], iv[0], u8(i))
        return mode
    counting = offer("counting", lambda key, iv, i: key + iv + i)
    still = offer("still", lambda key, iv, i: key + iv)
"""
SEALING = """
    CTX = Context("ctx", 4)
    @export(ctx=Creates(CTX), key=Key(16))
    def init(ctx, key):
        ctx[0] = key.read(u32)
    @export(ctx=Reads(CTX), out=Output("n", may_equal="in_"), tag=Output(16), in_=Input("n"), n=Length(),
            aad=Input("m"), m=Length(), iv=Input("v"), v=Length())
    def seal(ctx, out, tag, in_, n, aad, m, iv, v):
        pass
    @export(inverse_of=seal, tag=Tag(16), returns_status=True)
    def unseal(ctx, out, tag, in_, n, aad, m, iv, v):
        return i32(-1)
"""


@pytest.fixture
def outcomes(write_spec, tmp_path):
    """For each record, why it is skipped, or the exports that it goes to and whether they give its answer."""

    def of(source, text):
        (tmp_path / "kat").write_text(text.replace("; ", "\n"))
        records = read_files([tmp_path / "kat"])[0].records
        found = select(load_spec(write_spec(source)), records)
        return [
            found.skipped.get(record) or {case.export.name: spec_agrees([case]) for case in found.cases[record]}
            for record in records
        ]

    return of


@pytest.mark.parametrize(
    ("source", "text", "expected"),
    [
        (HASHES, "Count = 1; Msg = ; MD = 00; Count = 2; Msg = 0102; MD = 02", [{"first": True}] * 2),
        (HASHES, "Count = 1; Msg = 01; MD = 070707", [{"xof": True}]),
        (HASHES, "[Outputlen = 16]; Len = 0; Msg = 00; Output = 0707", [{"xof": True}]),
        (HASHES, "Count = 1; Msg = 01; Z = 0000; MD = 020202", [{"cxof": True}]),
        (HASHES, "Count = 1; Msg = 01; Z = 0000; MD = 070707", [{"cxof": False}]),
        (HASHES, "Count = 1; Msg = 01; Salt = 00; MD = 07", ["first takes no Salt"]),
        (HASHES, "Count = 1; Msg = 01; MD = 07; FAIL", ["it must be refused, and first checks no tag"]),
        (PRF, "Count = 1; Key = 09; Msg = ; Tag = 0909", [{"prf": True}]),
        (PRF, "Key = 09; In = ; Out = 08", [{"prf": False}]),
        (PRF, "Key = 09; Msg = ; Mac = 090909", ["a number or a length is outside the range that prf takes"]),
        (PRF, "Msg = ; MD = 09", ["it has nothing for secret, which prf takes"]),
        (MODES, "COUNT = 0; KEY = 01; IV = 0200; PLAINTEXT = 0000; CIPHERTEXT = 0303", [{"still": True}]),
        (MODES, "[CTR-BE(Toy)]; Key = 01; Nonce = 02; Out = 0304", [{"counting": True}]),
        (MODES, "[CTR-BE(Toy)]; Seek = 5; Key = 01; Nonce = 02; In = 1000; Out = 1809", [{"counting": True}]),
        (MODES, "[CTR-BE(Toy)]; Seek = 5; Key = 01; Nonce = 02; In = 1000; Out = 1304", [{"counting": False}]),
        (MODES, "[CTR-BE(Toy)]; Seek = 99999; Key = 01; Nonce = 02; Out = 00", ["its Seek is over 65,536 bytes"]),
        (MODES, "[Toy/CFB]; Key = 0101; Nonce = 0200; Out = 03", ["key has 2 bytes, but counting takes 1"]),
        (MODES, "[Toy/CFB]; Key = 01; Nonce = 02; Out = 03", ["iv has 1 bytes, but counting takes 2"]),
        (MODES, "Key = 01; Nonce = 0200; In = ; Out = 03", ["the lengths of in and out do not fit counting"]),
    ],
)
def test_a_spec_that_declares_nothing_works_from_its_names(outcomes, source, text, expected):
    assert outcomes(source, text) == expected


def test_sections_go_by_their_declared_names_or_else_by_their_answers(outcomes):
    text = "".join(f"[{name}]; Key = 01; Nonce = 0200; Out = {out}; " for name, out in [("A", "0304"), ("B-1", "0000")])
    assert outcomes(MODES, text) == [{"counting": True}, "section [B-1] differs from this spec"]
    declared = MODES + "    vector_fields(still, sections='b-?')\n    vector_fields(counting, sections=[])"
    assert outcomes(declared, text) == ["section [A] is not for this spec", {"still": False}]


def test_a_buffer_changed_in_place_a_number_and_a_decryption_of_its_own(outcomes):
    source = """
        def offer(name, sign):
            @export(name, state=InOut(1), step=Number(range(20)), returns_status=True)
            def move(state, step):
                state[0] = state[0] + u8(step * sign)
                return i32(0)
        offer("encrypt", 1)
        offer("decrypt", 255)
    """
    assert outcomes(source, "Step = 10; In = 01; Out = 0b") == [{"encrypt": True, "decrypt": True}]


def test_declared_fields_may_have_any_name_and_hold_several_arguments(outcomes):
    declared = MODES + "    vector_fields(still, Seed=('key', 'iv'), Before='in_', After='out')"
    assert outcomes(declared, "Seed = 010200; Before = 10; After = 13") == [{"still": True}]
    with pytest.raises(KernloomError, match=r"sample\.py:10: Seed must hold one argument, or buffers"):
        outcomes(MODES + "    vector_fields(still, Seed=('key', 'in_'))", "In = 00")


def test_nists_gcm_file_fits_a_context_and_any_iv(write_spec):
    records = read_files([vector_file("aes-gcm/gcmDecrypt128.rsp.xz")])[0].records[::5]
    found = select(load_spec(write_spec(SEALING)), records)
    assert len(found.cases) == len(records) // 7  # one of its seven lengths of tag
    assert all(reason.startswith("tag has") for reason in found.skipped.values())
    calls = Counter(tuple((case.export.name, case.status) for case in cases) for cases in found.cases.values())
    assert set(calls) == {(("seal", None), ("unseal", 0)), (("unseal", -1),)}
    assert {cases[0].inputs["v"] for cases in found.cases.values()} == {1, 12, 128}


@pytest.mark.parametrize(
    ("name", "wanted"),
    [("asconxof128/Ascon-XOF128-SP800-232.json.xz", "xof"), ("asconcxof128/LWC_CXOF_KAT_128_512.txt", "cxof")],
)
def test_real_xof_files_set_the_length_of_the_output(write_spec, name, wanted):
    records = read_files([vector_file(name)])[0].records[:20]
    found = select(load_spec(write_spec(HASHES)), records)
    calls = [(case.export.name, case.inputs["wanted"]) for (case,) in found.cases.values()]
    assert calls == [(wanted, len(record.data["out"])) for record in records]
