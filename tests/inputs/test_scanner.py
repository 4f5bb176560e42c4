import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evenmatch.inputs.scanner import SCORE, SKIP, scan
from evenmatch.inputs.text import clean


def scan_numbers(cells):
    return scan("\n".join(cells).encode(), np.array([SCORE]), delimiter=",", decimal=".").score


@pytest.mark.parametrize("style", ["{!r}", "{:.6f}", "{:.18e}", "{:.17g}", "{:.19f}", "{:.0f}"])
def test_numbers_are_the_nearest_floats(style):
    random = np.random.default_rng(0)
    numbers = random.normal(size=50_000) * 10.0 ** random.integers(-3, 1, 50_000)
    cells = [style.format(number) for number in numbers.tolist()]
    scores = scan_numbers(cells)
    is_read = ~np.isnan(scores)
    assert is_read.mean() > 0.9
    np.testing.assert_array_equal(scores[is_read], np.array([*map(float, cells)])[is_read])


@settings(max_examples=500)
@given(
    st.from_regex(r"\A-?[0-9]{0,21}\.?[0-9]{0,24}([eE][-+]?[0-9]{1,3})?\Z")
    | st.text("0123456789.-+eE_", max_size=8)
    | st.integers(-60, 63).map(lambda power: f"{2.0**power:.18e}")
)
def test_a_cell_is_read_exactly_or_not_at_all(cell):
    [score] = scan_numbers([cell])
    assert np.isnan(score) or score == float(cell)


CELLS = st.sampled_from(
    ["", "a", " a", "é", "1234567", "12345678", "123456789", "x" * 16, "x" * 17, "\0" * 8, "0.5"]
) | st.sampled_from(['"a"', '"a,b"', '"a""b"', '"a', 'a"', '"a\nb"', "a,b"])


@settings(max_examples=500)
@given(
    st.lists(st.lists(CELLS, max_size=4), min_size=1, max_size=6), st.sampled_from(["\n", "\r\n"])
)
def test_text_is_what_the_csv_module_reads_or_is_left_to_it(rows, end):
    content = "".join(",".join(row) + end for row in rows for _ in range(2))
    scanned = scan(content.encode(), np.array([0, SKIP, 1, SCORE]), delimiter=",", decimal=".")
    if scanned is None:
        assert '"' in content or "a,b" in content
        return
    records = csv.reader(io.StringIO(content, newline=""), skipinitialspace=True)
    expected = [[clean(cell) for cell in [*row, "", "", ""][0:3:2]] for row in records]
    values = [clean(value) for value in scanned.values.to_pylist()]
    assert [[values[code] for code in row] for row in scanned.codes[:2].T] == expected


def test_the_table_of_ids_grows():
    ids = [f"sample number {i}" for i in range(40_000)] * 2
    content = "".join(f"{name},1\n" for name in ids).encode()
    scanned = scan(content, np.array([0, SCORE]), delimiter=",", decimal=".")
    assert len(scanned.values) == 40_000
    assert scanned.values.take(scanned.codes[0]).to_pylist() == ids
