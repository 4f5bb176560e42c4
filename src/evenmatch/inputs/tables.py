"""The one reader of tables: text, workbooks, Parquet and DataFrames, a batch of rows at a time."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, dropwhile, islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from evenmatch import limits
from evenmatch.errors import InputError
from evenmatch.inputs import layouts, text
from evenmatch.inputs.batches import Batch, holds_numbers
from evenmatch.inputs.layouts import Layout
from evenmatch.inputs.numbers import MISSING, are_numbers, is_number, shows_decimal_comma
from evenmatch.inputs.text import Row, as_text, suffix_of
from evenmatch.inputs.workbooks import read_sheet

PARQUET = (".parquet", ".pq")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
BATCH_ROWS = 2**20

# Given the columns to take as text and as numbers, yields each batch's row numbers and columns.
Parts = Iterator[tuple[Sequence[int], dict[str, pa.Array]]]


@dataclass(frozen=True)
class Table:
    source: str
    names: Sequence[str]  # case-folded; blank for a column that has none
    parts: Callable[[Sequence[str], Sequence[str]], Parts]
    numeric: Callable[[], list[str]]
    length: int = 0  # where it is known before reading

    def batches(self, texts: Sequence[str], numbers: Sequence[str] = ()) -> Iterator[Batch]:
        """Each is read while the one before it is being used. None is empty."""
        made = (Batch.of(self.source, *part, numbers) for part in self.parts(texts, numbers))
        filled = filter(len, made)
        with ThreadPoolExecutor(1) as pool:
            future = pool.submit(next, filled, None)
            while (batch := future.result()) is not None:
                future = pool.submit(next, filled, None)
                yield batch


def read_table(
    path: str | Path, *, expected: Sequence[str] = (), encoding: str | None = None
) -> pd.DataFrame:
    """Read a table whole, as stripped text, so that no id is ever taken for a number.

    The index is each row's number in the file, and `attrs["source"]` is the path. `expected` names
    help to find the header under a title, and the sheet in a workbook.
    """
    with text.reading(path, "a table"):
        limits.TABLE_BYTES.enforce(Path(path).stat().st_size, str(path))
    table = open_table(path, layouts.TABLES, expected, encoding)
    limits.TABLE_ROWS.enforce(table.length, table.source)
    names = [name for name in table.names if name and not name.startswith("__index_level_")]
    frames = [pd.DataFrame(index=pd.Index([], int), columns=names, dtype="str")]
    for batch in table.batches(names):
        cells = {name: column.text() for name, column in batch.texts.items()}
        frames.append(pd.DataFrame(cells, np.asarray(batch.rows), dtype="str"))
        limits.TABLE_ROWS.enforce(sum(map(len, frames)), table.source)
    frame = pd.concat(frames)
    if frame.size and re.fullmatch(r"(grand )?totals?:?", frame.iloc[-1, 0], re.IGNORECASE):
        frame = frame.iloc[:-1]
    frame.attrs["source"] = table.source
    return frame


def open_table(
    path: str | Path, choices: Sequence[Layout], expected: Collection[str], encoding: str | None
) -> Table:
    if suffix_of(path) in PARQUET:
        return _parquet_table(path)
    expected, is_workbook = {*map(text.column_name, expected)}, suffix_of(path) in WORKBOOKS
    sheet = read_sheet(path, expected) if is_workbook else []
    encoding = "" if is_workbook else encoding or text.encoding_of(path)
    block = "" if is_workbook else next(text.blocks(path, encoding), "")
    for layout in choices:
        delimiter = text.find_delimiter(block, expected, layout.delimiters)
        if not (head := sheet[: text.HEAD_ROWS] or text.head_rows(block, delimiter)):
            raise InputError(f"{path}: is empty, or its first quotation mark is never closed.")
        if header := layout.header(head, expected):
            is_strict = layout.has_every_cell and delimiter == text.SPACES and not sheet
            cells = _Cells(str(path), header[0], header_of(header, path), head, is_strict)
            parts = (
                partial(cells.of_sheet, sheet)
                if sheet
                else partial(cells.of_text, encoding, delimiter)
            )
            return Table(cells.source, cells.names, parts, cells.numeric)
    raise InputError(f"{path}: found neither {', nor '.join(one.description for one in choices)}.")


def frame_table(frame: pd.DataFrame, source: str) -> Table:
    frame = frame.set_axis(names := header_of((1, frame.columns), source), axis=1)

    def to_arrow(cells: pd.Series) -> pa.Array:
        try:
            return pa.array(cells)
        except (pa.ArrowException, OverflowError):  # a mix of types
            return pa.array(as_text(cells), pa.string())

    def parts(texts: Sequence[str], numbers: Sequence[str]) -> Parts:
        for start in range(0, len(frame), BATCH_ROWS):
            part = frame.iloc[start : start + BATCH_ROWS]
            yield part.index, {name: to_arrow(part[name]) for name in (*texts, *numbers)}

    def numeric() -> list[str]:
        return [n for n in names if n and are_numbers(as_text(frame[n].head(text.HEAD_ROWS)))]

    return Table(source, names, parts, numeric, len(frame))


def header_of(row: tuple[int, Iterable[object]], source: object) -> list[str]:
    """Return the column names, "" where there is none."""
    number, cells = row
    names = [text.column_name(cell) for cell in cells]
    if len(repeated := (named := pd.Index(filter(None, names)))[named.duplicated()]):
        raise InputError(
            f"{source}, row {number}: two columns are called {repeated[0]!r}. Rename one."
        )
    return names


def _parquet_table(path: str | Path) -> Table:
    from pyarrow.parquet import ParquetFile

    with text.reading(path, "Parquet"), ParquetFile(path) as file:
        schema, length = file.schema_arrow, file.metadata.num_rows
    names = header_of((0, schema.names), path)
    stored = dict(zip(names, schema, strict=True))

    def parts(texts: Sequence[str], numbers: Sequence[str]) -> Parts:
        coded, start = [stored[name].name for name in texts], 1
        options = {"read_dictionary": coded, "buffer_size": 2**20, "pre_buffer": False}
        with text.reading(path, "Parquet"), ParquetFile(path, **options) as file:
            wanted = {name: stored[name].name for name in (*texts, *numbers)}
            for part in file.iter_batches(BATCH_ROWS, columns=list(wanted.values())):
                yield range(start, start + len(part)), {n: part[its] for n, its in wanted.items()}
                start += len(part)

    numeric = [n for n in names if holds_numbers(stored[n].type) and not n.startswith("__")]
    return Table(str(path), names, parts, lambda: numeric, length)


@dataclass(frozen=True)
class _Cells:
    """Rows of text, under their header."""

    source: str
    header_line: int
    names: list[str]
    head: Sequence[Row]
    is_strict: bool

    def numeric(self) -> list[str]:
        return [name for name in self.names if name and are_numbers(self._in_head(name))]

    def of_sheet(self, rows: Iterable[Row], texts: Sequence[str], numbers: Sequence[str]) -> Parts:
        places = {name: self.names.index(name) for name in (*texts, *numbers)}
        body = filter(self._is_record, dropwhile(lambda row: row[0] <= self.header_line, rows))
        while part := list(islice(body, 1 + BATCH_ROWS // len(self.names))):
            columns = {
                name: pa.array([cells[at] if at < len(cells) else "" for _, cells in part])
                for name, at in places.items()
            }
            yield [number for number, _ in part], columns

    def of_text(
        self, encoding: str, delimiter: str, texts: Sequence[str], numbers: Sequence[str]
    ) -> Parts:
        """Arrow parses the tidy blocks of a table of numbers. The csv module takes any other."""

        def untidy(lines: Iterable[str], start: int) -> Parts:
            return self.of_sheet(text.split(lines, delimiter, self.source, start), texts, numbers)

        blocks, start = text.blocks(self.source, encoding), self.header_line + 1
        if not numbers:
            yield from untidy(chain.from_iterable(map(text.lines_of, blocks)), 1)
            return
        first = next(blocks)
        above = sum(map(len, islice(text.lines_of(first), self.header_line)))
        for block in chain([first[above:]], blocks):
            if (table := self._parsed(block, delimiter, texts, numbers)) is None:
                lines = list(text.lines_of(block))
                yield from untidy(lines, start)
            else:
                yield range(start, start + len(table)), {n: table[n] for n in (*texts, *numbers)}
            start += len(lines if table is None else table)

    def _parsed(
        self, block: str, delimiter: str, texts: Sequence[str], numbers: Sequence[str]
    ) -> pa.Table | None:
        """None unless each line is one record, which Arrow reads as the csv module would."""
        from pyarrow import csv

        if delimiter == text.SPACES:
            block = block.replace("\t", " ").replace("\n ", "\n").lstrip(" ")
        has_quotes, is_spaced = '"' in block, delimiter == text.SPACES
        if (has_quotes and ' "' in block) or (
            is_spaced and (has_quotes or "#" in block or "  " in block)
        ):
            return None
        kinds = dict.fromkeys(texts, pa.dictionary(pa.int32(), pa.string()))
        kinds |= dict.fromkeys(numbers, pa.float64())
        decimal = "," if any(map(shows_decimal_comma, self._in_head(numbers[0]))) else "."
        try:
            table = csv.read_csv(
                pa.py_buffer(block.encode()),
                csv.ReadOptions(column_names=self.names, block_size=text.BLOCK_BYTES // 4),
                csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
                csv.ConvertOptions(
                    column_types=kinds,
                    include_columns=list(kinds),
                    null_values=MISSING,
                    decimal_point=decimal,
                ),
            )
        except pa.ArrowInvalid:
            return None
        # With no text beside it, or between spaces, a blank may be an empty line or a lost cell.
        is_unclear = (is_spaced or not texts) and table[numbers[0]].null_count
        return None if is_unclear or (has_quotes and len(table) != block.count("\n")) else table

    def _in_head(self, name: str) -> list[str]:
        at = self.names.index(name)
        return [
            cells[at] for line, cells in self.head if line > self.header_line and at < len(cells)
        ]

    def _is_record(self, row: Row) -> bool:
        number, cells = row
        if self.is_strict and len(cells) != len(self.names):
            raise InputError(
                f"{self.source}, row {number}: has {len(cells)} fields, but the first row has "
                f"{len(self.names)}. Fields hold no spaces, and a failed comparison is nan."
            )
        if any(cells[len(self.names) :]):
            raise InputError(
                f"{self.source}, row {number}: has {len(cells)} cells, but the header has "
                f"{len(self.names)}. Put quotation marks around any cell that holds the delimiter."
            )
        # Files that were joined end to end repeat their header.
        for cell, name in zip_longest(cells, self.names, fillvalue=""):
            if name and (text.column_name(cell) != name or is_number(name)):
                return True
        return False
