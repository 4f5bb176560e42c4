"""Score tables in text files: Arrow parses the tidy blocks, and our table reader the others."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import pyarrow as pa
from pyarrow import csv

from evenmatch.errors import InputError
from evenmatch.inputs import text
from evenmatch.inputs.batches import (
    Batch,
    ScoreTable,
    are_numbers,
    batch_of,
    frame_batch,
    in_parallel,
)
from evenmatch.inputs.layouts import BOB_COLUMNS
from evenmatch.inputs.numbers import MISSING, is_number, shows_decimal_comma
from evenmatch.inputs.tables import frame_of, header_of


@dataclass(frozen=True)
class _TextFile:
    path: str
    encoding: str | None
    delimiter: str
    names: list[str]
    header_line: int  # 0 if there is none
    head: list[text.Row]  # the first rows under the header

    def column(self, name: str) -> list[str]:
        at = self.names.index(name)
        return [cells[at] for _, cells in self.head if at < len(cells)]

    def table(self) -> ScoreTable:
        numeric = [name for name in self.names if name and are_numbers(self.column(name))]
        return ScoreTable(self.path, self.names, numeric, self.batches)

    def batches(self, score: str, others: Sequence[str]) -> Iterator[Batch]:
        blocks = text.blocks(self.path, self.encoding)
        first = next(blocks)
        above = sum(len(line.encode()) for line in islice(text.lines_of(first), self.header_line))
        options = csv.ConvertOptions(
            include_columns=[*others, score],
            column_types=dict.fromkeys(others, pa.dictionary(pa.int32(), pa.string()))
            | {score: pa.float64()},
            null_values=MISSING if others else [""],
            decimal_point="," if any(map(shows_decimal_comma, self.column(score))) else ".",
        )
        start, body = self.header_line + 1, chain([first[above:]], blocks)
        for block, table in in_parallel(lambda block: self._parse(block, options), body):
            if table is None:
                lines = list(text.lines_of(block))
                frame = frame_of(self._rows(lines, start), self.names, self.path)
                yield frame_batch(self.path, frame, score, others)
                start += len(lines)
            else:
                columns = dict(zip(table.column_names, table.columns, strict=True))
                yield batch_of(self.path, range(start, start + len(table)), columns, score)
                start += len(table)

    def _parse(self, block: bytes, options: csv.ConvertOptions) -> pa.Table | None:
        """Return one row for each line, or None if Arrow might read the block differently."""
        delimiter, has_quotes = self.delimiter, b'"' in block
        if delimiter == text.SPACES:
            if has_quotes or b"#" in block or block.startswith(b" ") or b"  " in block[:4096]:
                return None
            delimiter = "\t" if b"\t" in block else " "
        elif has_quotes and f'{delimiter} "'.encode() in block:
            return None
        try:
            table = csv.read_csv(
                pa.BufferReader(block),
                csv.ReadOptions(
                    column_names=self.names, use_threads=False, block_size=len(block) + 1
                ),
                csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
                options,
            )
        except pa.ArrowInvalid:
            return None
        return None if has_quotes and len(table) != block.count(b"\n", 0, -1) + 1 else table

    def _rows(self, lines: list[str], start: int) -> Iterator[text.Row]:
        for number, cells in text.split(lines, self.delimiter, self.path, start):
            if self.delimiter == text.SPACES and len(cells) != len(self.names):
                raise InputError(
                    f"{self.path}, row {number}: has {len(cells)} fields, but the first row has "
                    f"{len(self.names)}. Fields hold no spaces, and a failed comparison is nan."
                )
            yield number, cells


def text_table(path: str | Path, expected: Collection[str], encoding: str | None) -> ScoreTable:
    """Open a table under a header, or one of bob's files of four or five columns."""
    block = _first_block(path, encoding)
    delimiter = text.find_delimiter(block, expected, (*text.DELIMITERS, text.SPACES))
    rows = text.head_rows(block, delimiter)
    if text.names_found(rows, expected):
        at = text.find_header(rows, expected)
        names = header_of(rows[at], path)
        return _TextFile(str(path), encoding, delimiter, names, rows[at][0], rows[at + 1 :]).table()
    rows = text.head_rows(block, text.SPACES)
    if rows and len(rows[0][1]) in BOB_COLUMNS and _is_score(rows[0][1][-1]):
        names = BOB_COLUMNS[len(rows[0][1])]
        return _TextFile(str(path), encoding, text.SPACES, names, 0, rows).table()
    raise InputError(
        f"{path}: found no header such as 'probe,reference,score', nor bob's 4 or 5 columns. "
        "For bare lists of scores, give two files: mated, then non-mated."
    )


def list_table(path: str | Path, encoding: str | None) -> ScoreTable:
    """Open one of pyeer's lists, in which each line ends in a score."""
    rows = text.head_rows(_first_block(path, encoding), text.SPACES)
    has_header = len(rows) > 1 and not _is_score(rows[0][1][-1])
    header_line = rows.pop(0)[0] if has_header else 0
    names = [""] * (len(rows[0][1]) - 1 if rows else 0) + ["score"]
    return _TextFile(str(path), encoding, text.SPACES, names, header_line, rows).table()


def _is_score(cell: str) -> bool:
    return cell in MISSING or is_number(cell)


def _first_block(path: str | Path, encoding: str | None) -> bytes:
    if not (block := next(text.blocks(path, encoding), b"")).strip():
        raise InputError(f"{path}: is empty.")
    return block
