"""verify must fail a counter that drops its carry, though random inputs would never reach one."""

import re

import pytest

import kernloom

# Its stream steps only the low half of the counter.
NO_CARRY = """
    S = Context("stream", 8)
    DATA = dict(out=Output("length"), length=Length())

    def crypt(s, out, length, carries):
        for i in count(length):
            out[i] = u8(s[0] ^ s[1])
            s[0] += 1
            s[1] += select(s[0] == 0, u32(carries), 0)

    @export(**DATA, iv=Input(8))
    def whole(out, length, iv):
        start(s := scratch(8).view(u32), iv)
        crypt(s, out, length, True)

    @export(s=Creates(S), iv=Input(8))
    def start(s, iv):
        counter = iv.load(u64, 0, ORDER)
        s[0:2] = u32(counter), u32(counter >> 32)

    @export(s=Updates(S), **DATA)
    def update(s, out, length):
        crypt(s, out, length, False)

    @export(s=Wipes(S))
    def finish(s):
        s[0:2] = 0, 0

    streaming(whole, start, update, finish)
    """


@pytest.mark.parametrize(("order", "iv"), [("big", "00000000ffffffff"), ("little", "ffffffff00000000")])
def test_a_dropped_carry_is_found_in_either_byte_order(order, iv, write_spec, tmp_path):
    with pytest.raises(kernloom.KernloomError, match=f"(?s)sample_update .* iv about to carry.* iv = {iv}"):
        kernloom.generate(write_spec(NO_CARRY.replace("ORDER", repr(order))), tmp_path / "out")


def test_a_carry_that_only_a_part_of_a_block_drops_is_found(tmp_path):
    kernloom.generate("present80", tmp_path, preset="small", verify=False)
    source = tmp_path / "present80_thumb2.S"
    text = source.read_text()
    start, end = text.index("\npresent80_ctr_bytes:"), text.index(".size present80_ctr_bytes")
    whole_blocks, part = re.compile(r"(moveq +\w+, #)1").finditer(text, start, end)
    assert "whole block" in text[start : whole_blocks.start()]
    source.write_text(text[: part.end(1)] + "0" + text[part.end() :])
    failure = kernloom.verify(tmp_path, quick=True).failure
    assert "present80_ctr_update" in failure.message and failure.inputs["iv"] == "00000000ffffffff"
