import pytest

from kernloom.base.errors import KernloomError
from kernloom.check.vectors.reading import read_files

TRACE = """Plaintext = 01 02
masterkey = 03 04
----------
encryption...
input = 01 02
 0: after SubCells: aa bb
 0: updated Key: cc dd
Ciphertext = 05 06
decryption...
Plaintext = 01 02
"""


def read(tmp_path, text):
    (path := tmp_path / "trace.txt").write_bytes(text.replace("\n", " \r\n").encode())
    return read_files([path])[0].records


def test_traces_that_were_joined_give_a_record_each(tmp_path):
    records = read(tmp_path, TRACE + TRACE.replace("01 02", "07 08"))
    assert [(record.line, record.data) for record in records] == [
        (1, {"in": b"\1\2", "key": b"\3\4", "out": b"\5\6"}),
        (11, {"in": b"\7\10", "key": b"\3\4", "out": b"\5\6"}),
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("masterkey = 03 04", "", ":8: no masterkey comes before"),
        ("Ciphertext = 05 06", "", ":2: no ciphertext follows"),
        ("05 06", "05 0", ":8: Ciphertext is not whole bytes"),
    ],
)
def test_a_damaged_trace_gets_its_line_and_cause(tmp_path, old, new, cause):
    with pytest.raises(KernloomError, match=cause):
        read(tmp_path, TRACE.replace(old, new))
