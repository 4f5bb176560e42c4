import csv
import gzip
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenmatch import limits
from evenmatch.errors import InputError
from evenmatch.inputs.exports import write_csv
from evenmatch.inputs.numbers import to_numbers
from evenmatch.inputs.tables import read_table

ROWS = [["007", "female"], ["7", "male"], ["1e3", ""], ["NA", "male"], ["José", "female"]]
PLAIN = "subject,gender\n" + "".join(f"{a},{b}\n" for a, b in ROWS)


def read(tmp_path, content, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(path, expected=["subject"], **options)


SAVED = {
    "plain": PLAIN,
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "utf-16 with tabs": PLAIN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "windows": PLAIN.replace(",", ";").replace("\n", "\r\n").encode("cp1252"),
    "old mac line ends": PLAIN.replace("\n", "\r"),
    "no last line end": PLAIN.rstrip(),
    "blank rows": "\n,\n" + PLAIN.replace("\n", "\n\n , \n"),
    "title": "Subject, gender and age of rally 3\nExported today\n\n" + PLAIN,
    "separator line": "sep=;\n" + PLAIN.replace(",", ";"),
    "stray spaces": PLAIN.replace(",", "\xa0 , ").replace("subject", " SUBJECT"),
    "padded with NUL": PLAIN.replace("José", "José\0"),
    "quoted": "".join(f'"{a}", "{b}"\n' for a, b in [["subject", "gender"], *ROWS]),
    "trailing delimiters": PLAIN.replace("\n", ",,\n"),
    "short rows": PLAIN.replace("1e3,", "1e3"),
    "text formulas": PLAIN.replace("007", '="007"'),
    "joined files": PLAIN.replace("NA,", "Subject,Gender\nNA,"),
    "total": PLAIN + "Total,5\n",
}


@pytest.mark.parametrize("way", SAVED)
def test_every_way_of_saving_reads_the_same(tmp_path, way):
    table = read(tmp_path, SAVED[way])
    assert list(table.columns) == ["subject", "gender"]
    assert table.to_numpy().tolist() == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-8", "utf-16"])
def test_short_western_names_read_right(tmp_path, encoding):
    names = "José Müller Søren Zoë Peña Ångström João Niccolò Straße Cœur Þór Ö é Jääskeläinen"
    for name in [*names.split(), "O\u2019Brien", "Ñoño", "ÅÄÖ", "MÜLLER", "Françoise Élodie"]:
        table = read(tmp_path, f"subject,gender\r\n{name},female\r\n".encode(encoding))
        assert table["subject"].tolist() == [name]


def test_a_late_accent_decides_the_encoding(tmp_path, monkeypatch):
    monkeypatch.setattr("evenmatch.inputs.text.BLOCK_BYTES", 256)
    for encoding in ("cp1252", "utf-8"):
        content = ("subject\n" + "someone\n" * 500 + "Zoë\n").encode(encoding)
        assert read(tmp_path, content)["subject"].iloc[-1] == "Zoë"


def test_the_user_can_name_an_encoding(tmp_path):
    content = "subject\nŁukasz\n".encode("cp1250")
    assert read(tmp_path, content, encoding="cp1250")["subject"].tolist() == ["Łukasz"]
    assert list(read(tmp_path, '\ufeff"subject"\na\n', encoding="utf-8")) == ["subject"]
    for wrong in ("utf-8", "no-such-encoding"):
        with pytest.raises(InputError, match=f"cannot be read as {wrong}"):
            read(tmp_path, content, encoding=wrong)


def test_the_index_is_the_row_that_the_user_sees(tmp_path):
    table = read(tmp_path, 'Rally 3\n\nsubject,note\na,"two\nlines"\n\nb,\n')
    assert table.index.tolist() == [4, 7]
    assert table.attrs["source"] == str(tmp_path / "table.csv")


def test_a_header_is_found_without_expected_names(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"A title\nx;y\n1,5;2,5\n3,5;4,5\n"))
    assert to_numbers(read_table(tmp_path / "t.csv.gz"), "Y").tolist() == [2.5, 4.5]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("subject,race\na,Black\nb,White, other\n", "row 3: has 3 cells"),
        ("subject,Race, race\na,b,c\n", "row 1: two columns are called 'race'"),
        ('subject,race\na,Black\nb,"White\nc,Black\n', "row 3: a quotation mark"),
        ("\n \n", "is empty"),
    ],
)
def test_faults_are_refused_by_row(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("suffix", [".csv", ".xlsx", ".parquet"])
@given(content=st.binary(max_size=60) | st.text('ab,;"\n\r\0\t', max_size=30).map(str.encode))
def test_any_bytes_give_a_table_or_an_input_error(tmp_path_factory, suffix, content):
    path = tmp_path_factory.getbasetemp() / f"any{suffix}"
    path.write_bytes(content)
    try:
        assert read_table(path).attrs["source"] == str(path)
    except InputError as error:
        assert str(path) in str(error)


def test_a_workbook_with_a_cover_a_title_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("People")
    for row in [["Rally 3"], [], [None, "Subject", "Race"], [None, "007", "Black"], [None, 7]]:
        sheet.append(row)
    sheet.merge_cells("C4:C5")
    book.save(tmp_path / "t.xlsx")
    table = read_table(tmp_path / "t.xlsx", expected=["subject"])
    assert table.to_dict("index") == {
        4: {"subject": "007", "race": "Black"},
        5: {"subject": "7", "race": "Black"},
    }


def test_parquet_keeps_large_whole_numbers_beside_blanks(tmp_path):
    ids = pd.array([2**60 + 1, None], "Int64")
    pd.DataFrame({"Subject": ids, "age": [30.0, 41.5]}).to_parquet(tmp_path / "t.parquet")
    assert read_table(tmp_path / "t.parquet").to_numpy().tolist() == [
        [str(2**60 + 1), "30"],
        ["", "41.5"],
    ]


def test_tables_past_a_limit_are_refused(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "subject", "stray"
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="cells is past the limit"):
        read_table(tmp_path / "far.xlsx")
    monkeypatch.setattr(limits, "TABLE_BYTES", limits.Limit(10_000, "bytes", ""))
    with zipfile.ZipFile(tmp_path / "packed.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 20_000)
    with pytest.raises(InputError, match="20,000 bytes is past the limit"):
        read_table(tmp_path / "packed.xlsx")


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["0,5", "1,234", "", "n/a"], [0.5, 1.234, np.nan, np.nan]),
        (["1,234.5", "1,234,567", "1.234"], [1234.5, 1234567, 1.234]),
        (["1.234,5", "1\xa0234", "\u22122,5E-1", "\uff11\uff12"], [1234.5, 1234, -0.25, 12]),
        (["+1", ".5", "5.", "-inf", "1e999"], [1, 0.5, 5, -np.inf, np.inf]),
        (["\uff11", "2"], [1, 2]),
    ],
)
def test_numbers_as_people_type_them(cells, numbers):
    np.testing.assert_array_equal(to_numbers(pd.DataFrame({"x": cells}), "x"), numbers)


@pytest.mark.parametrize(
    "cells", [["987", "1,234"], ["0,5", "1.234"], ["1", "about 2"], ["1", "\u0662"]]
)
def test_unclear_numbers_are_refused_by_row(cells):
    with pytest.raises(InputError, match=f"row 9, column x: .*{cells[1]}"):
        to_numbers(pd.DataFrame({"x": cells}, index=[8, 9]), "x")


def test_written_text_is_never_a_formula_and_reads_back(tmp_path):
    cells = ["=1+1", "+A1", "-A1", "@SUM(A1)", "-0.5", "Zoë", "a\r=b"]
    write_csv(pd.DataFrame({"=name": cells, "x": -1.5}), tmp_path / "t.csv")
    with (tmp_path / "t.csv").open(encoding="utf-8", newline="") as file:
        first, second = zip(*csv.reader(file), strict=True)
    assert first == ("'=name", "'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "-0.5", "Zoë", "a\r=b")
    assert set(second[1:]) == {"-1.5"}
    assert read_table(tmp_path / "t.csv")["=name"].tolist() == cells
