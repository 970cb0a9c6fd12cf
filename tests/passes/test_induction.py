import pytest

import kernloom


@pytest.mark.parametrize("cpu", ["cortex-m3", "rv32i"])
def test_a_counter_that_is_added_to_a_secret_does_not_end_the_loop(cpu, write_spec, tmp_path):
    spec = write_spec(
        """
        @export(out=Output(4), key=Key(4), x=Input(4))
        def mix(out, key, x):
            k, state = key.read(u32), Var(x.read(u32))
            for i in count(20):
                state.set(state.ror(5) ^ (k + u32(i)))
            out.write(state)
        """
    )
    kernloom.generate(spec, tmp_path / "out", cpu=cpu, verify=False)
    assert kernloom.verify(tmp_path / "out", quick=True, constant_time=True).ok


def test_nor_does_a_pointer_at_a_secret_offset(write_spec, tmp_path):
    spec = write_spec(
        """
        @export(out=Output(4), key=Key(1), x=Input(64))
        def mix(out, key, x):
            start, state = usize(key[0] & 15), Var(u32(1))
            for i in count(20):
                state.set(state.ror(5) ^ u32(x[start + i]))
            out.write(state)
        """
    )
    kernloom.generate(spec, tmp_path / "out", verify=False)
    assert [timing.verdict for timing in kernloom.verify(tmp_path / "out", quick=True).timing] == [
        "secret table indices"
    ]
