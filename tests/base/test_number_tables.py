import json
from random import Random

import pytest

from kernloom import KernloomError
from kernloom.base.errors import KernloomWarning
from kernloom.base.number_tables import TableShape
from support.tools import cli

SHAPE = TableShape(8, 16)
ROWS = tuple(tuple(Random(row).sample(range(16), 16)) for row in range(8))


def written(number="{}", between=" ", row="{}\n", whole="{}"):
    rows = (row.format(between.join(map(number.format, values)), i + 1) for i, values in enumerate(ROWS))
    return whole.format("".join(rows))


STYLES = {
    "decimal": written(),
    "padded decimal, tabs, old Mac line ends": written("{:02}", "\t", "{}\r"),
    "spreadsheet": written("{}", ";", "{};\r\n", "\ufeff{}"),
    "bare hex": written("{:X}", ", "),
    "two-digit hex": written("{:02x}"),
    "assembler hex": written("0{:X}h", ","),
    "runs of digits": written("{:x}", ""),
    "comments": written(row="{} // row {} of 8\n\n", whole="# Таблица замен 1\n/* 1 2\n3 */\n{}"),
    "C": written("0x{:x}u", ", ", "  {{ {} }}, /* K{} */\n", "static const uint8_t sbox[8][16] = {{\n{}}};\n"),
    "C on one line": written("{}", ",", "{{{}}},", "{{{}}}"),
    "flat C": written("{}", ", ", "{},\n", "unsigned char s[128] =\n{{\n{}}};"),
    "one long line": written(row="{} "),
    "JSON": json.dumps(ROWS, indent=1),
    "JSON strings": json.dumps(SHAPE.spell(ROWS).split(",")),
    "labels": written("{}", ", ", "K{1} = ({0})\n"),
    "labels from the top": "".join(reversed(written(row="S{1}: {0}\n").splitlines(keepends=True))),
}
HEADER = ",".join(map(str, range(16))) + "\n"
STYLES |= {
    "whole numbers with a point": written("{:.1f}", ","),
    "NumPy's savetxt": written("{:.18e}"),
    "header": HEADER + written("{}", ","),
    "hex header over decimal rows": " ".join("0123456789ABCDEF") + "\n" + written(),
    "header with a caption": "S-box," + HEADER + written("{}", ",", "K{1},{0}\n"),
    "header over a column of numbers": "," + HEADER + written("{}", ",", "{1},{0}\n"),
    "title": "GOST 28147-89, set 2\n\n" + written(),
    "numbered title": "# S-box 2\n" + written(),
    "title with a width and a year": "# S-box 8-bit pairs\n# S-box (2015)\n" + written(row="{} # S-box {}\n"),
    "heading in order": "/* K1 to K8 */\n" + written(),
    "numbered table": written("{}", ",", "{{{}}},\n", "const u8 sbox8[8][16] = {{\n{}}};"),
    "numbered flat table": written("{}", ",", "{},\n", "#include <stdint.h>\nuint8_t s8[] = {{\n{}}};"),
    "Rust": written("{}", ", ", "[{}],\n", "pub const S: [[u8; 16]; 8] = [\n{}];"),
    "JSON on one line": json.dumps({"name": "mine", "sbox": ROWS}),
    "other numbers in comments": written(row="{} // degree 3, 16 values\n"),
    "first label only, in a comment": written().replace("\n", " # K1\n", 1),
    "an old row in a comment": written(row="K{1}: {0}\n") + "# K3: " + HEADER,
}


@pytest.mark.parametrize("style", STYLES)
def test_each_way_to_write_it_reads_the_same(style, tmp_path):
    (tmp_path / "sbox.txt").write_bytes(STYLES[style].encode())
    assert SHAPE.read(tmp_path / "sbox.txt", {}) == ROWS


def labelled(row, labels, order=range(8), whole="{}"):
    fields = [
        (",".join(map(str, ROWS[i])), label, SHAPE.spell([ROWS[i]])) for i, label in zip(order, labels, strict=True)
    ]
    return whole.format("".join(row.format(row=values, n=label, run=run) for values, label, run in fields))


LABELLED = [
    ("static unsigned char const k{n}[16] = {{ {row} }};\n", "{}"),
    ("const uint8_t k{n}[] = {{\n  {row}\n}};\n", "#include <stdint.h>\n{}"),
    ("u8 gost_sub{n}_table[16] = {{{row}}}; ", "{}"),
    ("const K{n}: [u8; 16] = [{row}];\n", "{}"),
    ("byte[] S{n} = new byte[] {{{row}}};\n", "{}"),
    ("sbox2[{n}] = [{row}]\n", "{}"),
    ("/* K{n} */ {{{row}}},\n", "u8 s[8][16] = {{\n{}}};"),
    ("{{{row}}}, /* K{n} */\n", "u8 s[8][16] = {{\n{}}};"),
    ("{{{row}}}, /* K{n} */ ", "{{{}}}"),
    ("// S-box {n}\n{row},\n", "u8 s[128] = {{\n{}}};"),
    ("{row}\n# node {n}\n", "{}"),
    ("{row} /* {n} */\n", "{}"),
    (".k{n} = {{{row}}},\n", "gost_subst_block set2 = {{\n{}}};"),
    (".k{n} = {{{row}}}, ", "{{ {} }}"),
    ("[{n}] = {{{row}}}, ", "u8 s[][16] = {{ {} }};"),
    ("K{n} {row}\n", "{}"),
    ("K{n} {run}\n", "{}"),
    ("{row},K{n}\n", "{}"),
    ('"S-box {n}",{row}\n', "{}"),
    ("{n},{row}\n", "{}"),
    ("{n}. {row}\n", "{}"),
    ("{n}: {row}\n", "{}"),
    ("S-box {n}: {row}\n", "{}"),
    ("S-box {n}:\n{row}\n\n", "{}"),
    ("S-box {n}\n{row}\n\n", "{}"),
    ("| π{n} | {row} |\n", "| x |" + HEADER + "|---|---|\n{}"),
    ('"k{n}": [{row}], ', '{{{}"name": "mine"}}'),
    ('"{n}":[{row}],', "{{{}}}"),
    ('"K{n}": "{run}", ', "{{{}}}"),
    ('{{"name": "K{n}", "values": [{row}]}}, ', "[{}]"),
    ('{{"id": {n}, "values": [{row}]}}, ', "[{}]"),
]


@pytest.mark.parametrize(("row", "whole"), LABELLED)
def test_labels_decide_the_order_wherever_they_stand(row, whole):
    for order in (range(8), range(7, -1, -1), [2, 0, 7, 1, 6, 3, 5, 4]):
        for first in (0, 1):
            assert SHAPE.parse(labelled(row, [first + i for i in order], order, whole), "f") == ROWS


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (labelled("K{n}: {row}\n", "87654321").replace("K5:", ""), "f:4: .* this row has no label"),
        (labelled("{row} // K{n}\n", "87654321").replace("K5", ""), "f:4: .* this row has no label"),
        (labelled("K{n},{row}\n", "12345677"), "f:8: .* two rows are labelled K7"),
        (labelled("K{n},{row}\n", "11111111"), "two rows are labelled K1"),
        (labelled("u8 sub{n}[16] = {{{row}}};\n", "87654322"), "two rows are labelled sub2"),
        (labelled("K{n} {row}\n", "92345678"), "start at 2"),
        (labelled("K{n} {row}\n", "12345679"), "skip a number"),
        (labelled("k{n[0]} = {row} // S{n[1]}\n", list(zip("87654321", "12345678", strict=True))), "different orders"),
        (labelled("k{n} = {row}\n", "12345678").replace("\n", " // K8\n", 1), "no label"),
        ("/* K8 */\n" + written(), "no label"),
        ("# From K8 down to K1\n" + written(), "puts K8 first"),
        (HEADER + labelled("K{n},{row}\n", "12345678").partition("\n")[2], "f:1: .* no label"),
    ],
    ids=range(12),
)
def test_an_order_in_doubt_is_refused(text, cause):
    with pytest.raises(KernloomError, match="the order of the rows is in doubt") as raised:
        SHAPE.parse(text, "f")
    assert raised.match(cause)


@pytest.mark.parametrize("header", ["", HEADER])
@pytest.mark.parametrize("label", ["", "K{},"])
def test_a_row_that_is_the_identity_is_no_header(header, label):
    rows = (tuple(range(16)), *ROWS[1:])
    text = "".join(label.format(i + 1) + ",".join(map(str, row)) + "\n" for i, row in enumerate(rows))
    assert SHAPE.parse(header + text, "f") == rows


def changed(row, column, text):
    rows = [list(map(str, values)) for values in ROWS]
    rows[row - 1][column - 1] = text
    return "# a comment\n" + "\n".join(map(" ".join, rows))


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (changed(3, 5, "16"), "f:4: row 3, column 5: 16 is not below 16"),
        (changed(8, 16, "-1"), "row 8, column 16: '-1' is not a number"),
        (changed(1, 1, "1.5"), "row 1, column 1: '1.5' is not a number"),
        (changed(2, 1, "NaN"), "row 2, column 1: 'NaN' is not a number"),
        (changed(2, 9, ""), "row 2, column 16: the row has 15 values"),
        (changed(2, 9, "1 2"), "row 2, column 17: the row has 17 values"),
        (changed(8, 1, "a"), "read as hex like the rest of the file"),
        (written().rsplit("\n", 2)[0], "row 8 is missing"),
        (written() + "1", "row 9 is one too many"),
        ("\n".join(" ".join(map(str, column)) for column in zip(*ROWS, strict=True)), "row 1, column 9"),
        ("", "row 1 is missing"),
    ],
)
def test_a_bad_table_is_refused_with_its_place(text, complaint):
    with pytest.raises(KernloomError) as raised:
        SHAPE.parse(text, "f")
    assert complaint in str(raised.value)


def test_a_standard_set_upside_down_draws_a_warning(tmp_path):
    (tmp_path / "sbox.txt").write_text(written())
    with pytest.warns(KernloomWarning, match="rows of known in reverse order"):
        SHAPE.read(tmp_path / "sbox.txt", {"known": ROWS[::-1]})


@pytest.mark.slow
def test_a_file_warns_once_and_the_folder_then_stands_without_it(tmp_path):
    (tmp_path / "my sbox.txt").write_text(changed(4, 1, str(ROWS[3][1])))
    done = cli("generate", "gost28147", "--set", "sbox=my sbox.txt", "-o", "out", "--no-verify", cwd=tmp_path)
    assert done.stderr == f"kernloom: warning: my sbox.txt: row 4 is no permutation: it lacks {ROWS[3][0]}\n"
    (tmp_path / "my sbox.txt").unlink()
    assert cli("verify", "out", "--quick", cwd=tmp_path).returncode == 0
    assert SHAPE.spell(ROWS[:3]) in (tmp_path / "out/gost28147.h").read_text()
