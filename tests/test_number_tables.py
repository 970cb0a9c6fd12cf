import json
from random import Random

import pytest

from kernloom import KernloomError
from kernloom.errors import KernloomWarning
from kernloom.number_tables import TableShape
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


@pytest.mark.parametrize("style", STYLES)
def test_each_way_to_write_it_reads_the_same(style, tmp_path):
    (tmp_path / "sbox.txt").write_bytes(STYLES[style].encode())
    assert SHAPE.read(tmp_path / "sbox.txt", {}) == ROWS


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
