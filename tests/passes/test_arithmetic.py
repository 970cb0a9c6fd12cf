import re

import kernloom


def instructions(path, tmp_path):
    assert kernloom.generate(path, tmp_path / "out").verified
    return re.findall(r"^    ([a-z]+) +(?!\.req)\S", (tmp_path / "out/sample_thumb2.S").read_text(), re.MULTILINE)


def test_a_split_sum_or_difference_uses_the_carry(write_spec, tmp_path):
    path = write_spec("""
        @export(out=Output(32), a=Input(16))
        def f(out, a):
            x, y = a.read(u64), a.read(u64)
            out.write([x.ror(8) + y, y - x.ror(3), x + 0xFFFFFFF0, y - 7])
        """)
    found = [name.removesuffix("s") for name in instructions(path, tmp_path)]
    assert found.count("adc") + found.count("sbc") == 4 and "cmp" not in found


def test_a_loop_carries_a_word_without_its_last_rotation(write_spec, tmp_path):
    path = write_spec("""
        @export(out=Output(8), a=Input(8), n=Length(longest=99))
        def f(out, a, n):
            S = State("S", a.read(u32, count=2))
            for _ in count(n):
                S[0] += S[1]
                S[1] = (S[1] ^ S[0]).rol(7)
            out.write(S)
        """)
    found = instructions(path, tmp_path)
    assert found.count("ror") == 2 and "ror" not in found[found.index("eor") - 1 : found.index("bne")]


def test_an_outer_loop_that_only_xors_data_in_leaves_the_rotation_pending(write_spec, tmp_path):
    path = write_spec("""
        @export(out=Output(8), a=Input("n", unit=4), n=Length(longest=99))
        def f(out, a, n):
            S, left = State("S", [u32(1), u32(2)]), Var(n)
            for outer in (lambda: count(n)), (lambda: loop_while(lambda: left != 0)):
                data = a.copy()
                left.set(n)
                for _ in outer():
                    for _ in count(5):
                        S[0] += S[1]
                        S[1] = (S[1] ^ S[0]).rol(7)
                    left -= 1
                    for _ in when(left & 1 == 0):
                        S[1] ^= data.read(u32)
            out.write(S)
        """)
    assert instructions(path, tmp_path).count("ror") <= 1  # for the result


def test_nothing_is_compared_with_the_largest_word(write_spec, tmp_path):
    path = write_spec("""
        @export(out=Output(8), a=Input(8))
        def f(out, a):
            x, y = a.read(u32, count=2)
            out.write([select(x > 0xFFFFFFFF, x, y), select(x <= 0xFFFFFFFF, x, y)])
        """)
    assert "cmp" not in instructions(path, tmp_path)


def test_a_limit_that_no_size_t_can_exceed_costs_nothing(write_spec, tmp_path):
    path = write_spec("""
        @export(out=Output(4), a=Input("n"), n=Length(most=2**40))
        def f(out, a, n):
            out.write(u32(n))
        """)
    assert instructions(path, tmp_path) == ["str", "bx"]


def test_a_length_that_is_shifted_by_its_width_or_more_is_zero(write_spec, tmp_path):
    path = write_spec("""
        @export(out=Output(12), a=Input("n"), n=Length())
        def f(out, a, n):
            out.write([u32(n >> 16 >> 16), u32(n >> 33), u32(n << 32)])
        """)
    assert "lsr" not in instructions(path, tmp_path)
