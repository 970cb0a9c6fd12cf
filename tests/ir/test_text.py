from kernloom.ir.text import show
from kernloom.spec.loader import load_spec
from kernloom.spec.tracer import trace


def test_it_shows_the_program_after_simplification(write_spec):
    path = write_spec("""
        @export(out=Output(4), x=Input(4))
        def f(out, x):
            word = x.load(u32)
            out.store((word ^ 0) * 8 + (word - word))
        """)
    assert show(trace(load_spec(path))).splitlines() == [
        "f(out%0, x%1)",
        "  %2 = load.32.little x%1",
        "  %3 = shl.32 %2, 0x3",
        "  %4 = store.32.little out%0, %3",
        "  yield ",
    ]
