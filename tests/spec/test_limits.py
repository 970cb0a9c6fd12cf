import pytest

import kernloom

HEAD = "@export(out=Output(4), x=Input(4))\ndef f(out, x):\n    a = Var(x.read(u32))\n"
DOUBLING = "def level(inner):\n    return routine(lambda w: inner(inner(w) + 1))  # !\n"
SAMPLES = {
    "a Python loop": ("expands to more", "    while True:\n        a ^= a.ror(3)  # !\n"),
    "unrolling": ("expands to more", "    for _ in count(2900, unroll=2900):  # !\n        a ^= a.ror(3)  # !\n"),
    "interleaving": (
        "expands to more",
        "    for _ in count(2900, interleave=2900):  # !\n        a ^= a.ror(3)  # !\n",
    ),
    "a long count": ("runs more than", "    for _ in count(10**9):  # !\n        a ^= a.ror(3)\n"),
    "an endless loop": (
        "runs more than",
        "    for _ in loop_while(lambda: reveal(a | 1) != 0):  # !\n        a += 1\n",
    ),
}


@pytest.fixture(autouse=True)
def low_limit(monkeypatch):
    monkeypatch.setattr("kernloom.ir.limits.MOST_OPERATIONS", 3000)
    monkeypatch.setattr("kernloom.ir.limits._ITERATIONS", 3000)


def refusal(path, tmp_path, **settings):
    with pytest.raises(kernloom.KernloomError) as raised:
        kernloom.generate(path, tmp_path / "out", settings=settings)
    line, _, message = str(raised.value).removeprefix(f"{path}:").partition(": ")
    assert path.read_text().splitlines()[int(line) - 1].endswith("# !")
    return message


@pytest.mark.parametrize("name", SAMPLES)
def test_a_spec_without_end_is_refused_at_its_line(name, write_spec, tmp_path):
    complaint, body = SAMPLES[name]
    assert complaint in refusal(write_spec(f"{HEAD}{body}    out.write(a)\n"), tmp_path)


def test_too_many_wide_operations_are_refused_as_soon_as_they_are_traced(write_spec):
    def describe(word, size):
        head = f"@export(out=Output({size}), x=Input({size}))\ndef f(out, x):\n    a = x.read({word})\n"
        body = "    for _ in range(1000):\n        a += a.ror(3)\n    out.write(a)\n"
        return kernloom.describe(write_spec(head + body, word))

    describe("u32", 4)
    with pytest.raises(kernloom.KernloomError, match=r"u64\.py:6: the spec expands to more"):
        describe("u64", 8)


@pytest.mark.parametrize(("levels", "inline"), [(10, "all"), (40, "none")])
def test_routines_that_double_at_each_level_are_refused(levels, inline, write_spec, tmp_path):
    """A few can run but not be inlined, and many cannot even run."""
    nest = f"g = routine(lambda w: w ^ w.ror(3))  # !\nfor _ in range({levels}):\n    g = level(g)\n"
    path = write_spec(f"{DOUBLING}{nest}{HEAD}    out.write(g(u32(a)))\n")
    assert "expands to more" in refusal(path, tmp_path, inline=inline)
