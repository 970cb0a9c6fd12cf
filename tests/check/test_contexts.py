"""The checks on contexts, streams and timing have to fail on kernels that break their rules."""

import pytest

import kernloom
from support.tools import replace_once

SPEC = """
    SUM = Context("stream", 8)

    def add(total, in_, length):
        for i in count(length):
            total.set(total * 3 + u32(in_[i]))

    @export(tag=Output(4), in_=Input("length"), length=Length(), key=Key(4))
    def whole(tag, in_, length, key):
        add(total := Var(key.load(u32)), in_, length)
        tag.write(total)

    @export(s=Creates(SUM), key=Key(4))
    def start(s, key):
        s[0], s[1] = key.load(u32), 1

    @export(s=Updates(SUM), in_=Input("length"), length=Length())
    def update(s, in_, length):
        add(total := Var(s[0]), in_, length)
        s[0] = total

    @export(s=Wipes(SUM), tag=Output("n"), n=Number(range(1, 5), usize), returns_status=True)
    def finish(s, tag, n):
        status = Var(i32(-1))
        for _ in when(n - 1 < 4):
            for i in count(n):
                tag[i] = u8(s[0] >> u32(8 * i))
            s[0], s[1] = 0, 0
            status.set(0)
        return status

    streaming(whole, start, update, finish)
    """


def test_a_right_stream_passes(write_spec, tmp_path):
    kernloom.generate(write_spec(SPEC), tmp_path / "out")
    assert "streaming" in {check.name for check in kernloom.verify(tmp_path / "out").checks}


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("s[0] = total", "s[0] = select(length == 0, u32(0), total)", "streamed in pieces"),
        ("n - 1 < 4", "n < 5", "returns 0, not -1"),
        ("key.load(u32), 1", "key.load(u32), 1; s[2] = 0", "outside s"),
        ("streaming(whole, start, update, finish)", "", "no check could call update"),
    ],
)
def test_a_wrong_stream_is_not_generated(old, new, complaint, write_spec, tmp_path, monkeypatch):
    monkeypatch.setattr("kernloom.spec.loader.rehearse_once", lambda spec: None)  # which would find some first
    with pytest.raises(kernloom.KernloomError, match=complaint):
        kernloom.generate(write_spec(SPEC.replace(old, new)), tmp_path / "out")


def test_assembly_must_wipe_the_whole_stream(write_spec, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("kernloom.spec.guard.CallGuard._wipe_streams", lambda guard: None)
        kernloom.generate(write_spec(SPEC), tmp_path / "out", verify=False)
    assert "s is wrong at byte 8" in kernloom.verify(tmp_path / "out", quick=True).failure.message


@pytest.mark.parametrize(
    ("planted", "complaint"),
    [
        ("ldrb r12, [r3]; lsls r12, #31; beq 1f; nop; 1:", "is secret branches, but its header"),
        ("ldrb r12, [r3]; and r12, #3; ldrb r12, [r3, r12]", "is secret table indices, but its header"),
        ("ldrb r12, [r3]; lsls r12, #31; it eq; ldrbeq r12, [r3]", "a secret decides whether it touches memory"),
    ],
)
def test_assembly_must_keep_the_timing_that_its_header_states(planted, complaint, write_spec, tmp_path):
    kernloom.generate(write_spec(SPEC), tmp_path / "out", verify=False)
    replace_once(tmp_path / "out/sample_thumb2.S", "sample_whole:\n", f"sample_whole:\n{planted}\n")
    assert complaint in kernloom.verify(tmp_path / "out").failure.message
