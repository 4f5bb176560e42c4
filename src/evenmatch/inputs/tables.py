"""Tables that fit in memory, read as text so that no id is ever taken for a number."""

import re
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from evenmatch import limits
from evenmatch.errors import InputError
from evenmatch.inputs import text
from evenmatch.inputs.cohorts import find_column, source_of
from evenmatch.inputs.numbers import is_number, parse_numbers

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")


def suffix_of(path: str | Path) -> str:
    return Path(path).suffix.lower()


def read_table(
    path: str | Path, *, expected: Sequence[str] = (), encoding: str | None = None
) -> pd.DataFrame:
    """Read CSV, TSV, a workbook or Parquet.

    Cells are stripped text, "" where blank. Headers are case-folded. The index is each row's
    number in the file, and `attrs["source"]` is the path. `expected` names help to find the header
    under a title, and the sheet in a workbook.
    """
    with text.reading(path, "a table"):
        limits.TABLE_BYTES.enforce(Path(path).stat().st_size, str(path))
    if suffix_of(path) in PARQUET:
        return _read_parquet(path)
    names = [text.column_name(name) for name in expected]
    rows = read_rows(path, names, encoding)
    head = list(islice(rows, text.HEAD_ROWS))
    at = text.find_header(head, names)
    body = list(islice(chain(head[at + 1 :], rows), limits.TABLE_ROWS.most + 1))
    limits.TABLE_ROWS.enforce(len(body), str(path))
    if body and re.fullmatch(r"(grand )?totals?:?", body[-1][1][0], re.IGNORECASE):
        body.pop()
    return frame_of(body, header_of(head[at], path), path)


def read_rows(
    path: str | Path,
    expected: Collection[str],
    encoding: str | None,
    *,
    delimiters: Sequence[str] = text.DELIMITERS,
) -> Iterator[text.Row]:
    """Yield the rows of a text file or a workbook that are not blank; there is at least one."""
    if suffix_of(path) in WORKBOOKS:
        rows = iter(_read_sheet(path, expected))
    else:
        blocks = text.blocks(path, encoding)
        head = next(blocks, b"")
        lines = chain.from_iterable(map(text.lines_of, chain([head], blocks)))
        rows = text.split(lines, text.find_delimiter(head, expected, delimiters), path)
    if (first := next(rows, None)) is None:
        raise InputError(f"{path}: is empty.")
    return chain([first], rows)


def header_of(row: tuple[int, Iterable[object]], source: object) -> list[str]:
    """Return the column names, "" where there is none."""
    number, cells = row
    names = [text.column_name(cell) for cell in cells]
    if len(repeated := (named := pd.Index(filter(None, names)))[named.duplicated()]):
        raise InputError(
            f"{source}, row {number}: two columns are called {repeated[0]!r}. Rename one."
        )
    return names


def frame_of(rows: Iterable[text.Row], names: Sequence[str], source: object) -> pd.DataFrame:
    """Lay rows out under their header. Columns with no name are left out."""
    width = max((i + 1 for i, name in enumerate(names) if name), default=0)
    header, numbers, table = list(names[:width]), [], []
    for number, cells in rows:
        if any(cells[len(names) :]):
            raise InputError(
                f"{source}, row {number}: has {len(cells)} cells, but the header has {len(names)}. "
                "Put quotation marks around any cell that holds the delimiter."
            )
        cells = cells[:width] + [""] * (width - len(cells))
        # Files that were joined end to end repeat their header.
        if cells[-1].casefold() != header[-1] or [*map(text.column_name, cells)] != header:
            numbers.append(number)
            table.append(cells)
    frame = pd.DataFrame(table, index=pd.Index(numbers, dtype=int), columns=header, dtype="str")
    frame = frame.loc[:, frame.columns != ""]
    frame.attrs["source"] = str(source)
    return frame


def cell_text(value: object) -> str:
    """Return a typed cell as a person would have typed it."""
    if isinstance(value, str):
        return text.clean(value)
    if isinstance(value, bytes):
        return text.clean(value.decode(errors="backslashreplace"))
    if value is None or value is pd.NA or value is pd.NaT:
        return ""
    if isinstance(value, float | np.floating):
        return "" if np.isnan(value) else str(int(value) if value.is_integer() else value)
    return str(value)


def as_text(values: Iterable[object]) -> list[str]:
    return [cell_text(value) for value in getattr(values, "tolist", lambda: values)()]


def to_numbers(frame: pd.DataFrame, column: str) -> np.ndarray:
    """Return a column as float64, NaN where blank. Decimal commas are understood."""
    cells = frame[find_column(frame, column)]
    if pd.api.types.is_numeric_dtype(cells):
        return cells.to_numpy(np.float64, na_value=np.nan)
    return parse_numbers(
        cells, lambda at: f"{source_of(frame)}, row {frame.index[at]}, column {column}"
    )


def inert(cell: object) -> object:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if isinstance(cell, str) and re.match(r"[\t\r]|\s*[-+=@]", cell) and not is_number(cell):
        return f"'{cell}"
    return cell


def write_csv(frame: pd.DataFrame, path: str | Path) -> None:
    """Write UTF-8 CSV, without the index, in which text stays text in a spreadsheet."""
    safe = frame.copy()
    for place, (_, cells) in enumerate(frame.items()):
        if not pd.api.types.is_numeric_dtype(cells):
            safe.isetitem(place, cells.astype(object).map(inert))
    # With CRLF line ends, the writer quotes cells that hold either character.
    safe.rename(columns=inert).to_csv(path, index=False, encoding="utf-8", lineterminator="\r\n")


def _read_parquet(path: str | Path) -> pd.DataFrame:
    import pyarrow.parquet as pq

    with text.reading(path, "Parquet"), pq.ParquetFile(path) as file:
        limits.TABLE_ROWS.enforce(file.metadata.num_rows, str(path))
        table = file.read()
    names = header_of((0, table.column_names), path)
    frame = pd.DataFrame(
        {
            name: as_text(column.combine_chunks())
            for name, column in zip(names, table.columns, strict=True)
            if name and not name.startswith("__index_level_")
        },
        index=pd.RangeIndex(1, len(table) + 1),
        dtype="str",
    )
    frame.attrs["source"] = str(path)
    return frame[(frame != "").any(axis=1)]


def _read_sheet(path: str | Path, expected: Collection[str]) -> list[text.Row]:
    """Return the first visible sheet among those that show the most expected names."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    def rows_of(name: str) -> list[text.Row]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=suffix_of(path) != ".ods")
        cells = sheet.to_python(skip_empty_area=False)
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
            for row in cells[top + 1 : bottom + 1]:  # a cell merged downwards speaks for each row
                row[left : left + 1] = cells[top][left : left + 1]
        return [row for row in enumerate(map(as_text, cells), 1) if any(row[1])]

    with text.reading(path, "a workbook"):
        _enforce_workbook_limits(path)
        with CalamineWorkbook.from_path(path) as book:
            shown = (s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
            return max(
                map(rows_of, shown),
                key=lambda rows: (text.names_found(rows[: text.HEAD_ROWS], expected), bool(rows)),
            )


def _enforce_workbook_limits(path: str | Path) -> None:
    """A small workbook can unpack to gigabytes, and calamine allocates a sheet's whole extent."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        limits.TABLE_BYTES.enforce(sum(part.file_size for part in archive.infolist()), str(path))
        for name in archive.namelist():
            with archive.open(name) as part:
                extent = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
            if extent:
                columns = sum((letter - 64) * 26**i for i, letter in enumerate(extent[1][::-1]))
                limits.SHEET_CELLS.enforce(columns * int(extent[2]), str(path))
