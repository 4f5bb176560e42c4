"""Arrow reads the tidy blocks of a table. Whichever reads a block, the cells are the same."""

import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenmatch.errors import InputError
from evenmatch.inputs import layouts
from evenmatch.inputs.tables import open_table
from evenmatch.inputs.text import clean


def read(folder, lines, texts):
    path = folder / "table.csv"
    path.write_bytes(lines.encode())
    table = open_table(path, layouts.SCORE_TABLES, ["probe", "reference", "score"], "utf-8")
    return list(table.batches(texts, ["score"]))


def read_numbers(folder, cells):
    batches = read(folder, "probe,score\n" + "".join(f"a,{cell}\n" for cell in cells), ["probe"])
    return np.concatenate([batch.numbers["score"] for batch in batches])


@pytest.mark.parametrize("style", ["{!r}", "{:.6f}", "{:.18e}", "{:.17g}", "{:.19f}", "{:.0f}"])
def test_numbers_are_the_nearest_floats(tmp_path, style):
    random = np.random.default_rng(0)
    numbers = random.normal(size=50_000) * 10.0 ** random.integers(-3, 1, 50_000)
    cells = [style.format(number) for number in numbers.tolist()]
    np.testing.assert_array_equal(read_numbers(tmp_path, cells), [*map(float, cells)])


@settings(max_examples=500)
@given(
    st.from_regex(r"\A-?[0-9]{0,21}\.?[0-9]{0,24}([eE][-+]?[0-9]{1,3})?\Z")
    | st.text("0123456789.-+eE_", max_size=8)
    | st.integers(-60, 63).map(lambda power: f"{2.0**power:.18e}")
)
def test_a_cell_is_read_exactly_or_refused(tmp_path_factory, cell):
    try:
        [score] = read_numbers(tmp_path_factory.getbasetemp(), [cell])
    except InputError as error:
        assert "row 2, column score" in str(error)
    else:
        assert (
            np.isnan(score)
            if cell in ("", "-")
            else score == float(cell.replace(".", "") if cell.count(".") > 1 else cell)
        )


CELLS = st.sampled_from(["", "a", " a", "é", "x" * 17, "0.5", "NA"]) | st.sampled_from(
    ['"a"', '"a,b"', '"a""b"', 'a"', '"a\nb"', ' "a"', '"a"b', '="007"']
)


@settings(max_examples=300)
@given(
    st.lists(st.tuples(CELLS, CELLS, CELLS) | st.just(()), min_size=1, max_size=6),
    st.sampled_from(["\n", "\r\n", "\r"]),
)
def test_cells_and_their_lines_are_those_of_the_csv_module(tmp_path_factory, rows, end):
    lines = ["probe,note,reference,score", *(",".join([*row, "1"]) if row else "" for row in rows)]
    content, expected, line = "".join(line + end for line in lines), [], 1
    reader = csv.reader(io.StringIO(content, newline=""), skipinitialspace=True)
    for cells in reader:
        expected += [(line, *map(clean, cells[0:3:2]))] if cells and line > 1 else []
        line = reader.line_num + 1

    found = [
        row
        for batch in read(tmp_path_factory.getbasetemp(), content, ["probe", "reference"])
        for row in zip(batch.rows, *(one.text() for one in batch.texts.values()), strict=True)
    ]
    assert found == expected


def test_many_ids_over_many_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("evenmatch.inputs.text.BLOCK_BYTES", 2**16)
    ids = [f"sample number {i}" for i in range(40_000)] * 2
    batches = read(tmp_path, "probe,score\n" + "".join(f"{name},1\n" for name in ids), ["probe"])
    assert [name for batch in batches for name in batch.texts["probe"].text()] == ids
    assert [row for batch in batches for row in batch.rows] == list(range(2, 80_002))
