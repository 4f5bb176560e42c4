"""Score tables in text files: the scanner reads the tidy blocks, and the table reader the rest."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from evenmatch.errors import InputError
from evenmatch.inputs import text
from evenmatch.inputs.batches import (
    Batch,
    Coded,
    ScoreTable,
    are_numbers,
    frame_batch,
    in_parallel,
    without_blank_rows,
)
from evenmatch.inputs.layouts import BOB_COLUMNS
from evenmatch.inputs.numbers import MISSING, is_number, parse_numbers, shows_decimal_comma
from evenmatch.inputs.scanner import SCORE, SKIP, Scanned, scan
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
        role = {name: at for at, name in enumerate(others)} | {score: SCORE}
        roles = np.array([role.get(name, SKIP) for name in self.names])
        decimal = "," if any(map(shows_decimal_comma, self.column(score))) else "."
        start, body = self.header_line + 1, chain([first[above:]], blocks)
        for block, scanned in in_parallel(lambda block: self._scan(block, roles, decimal), body):
            if scanned is None:
                lines = list(text.lines_of(block))
                rows = range(start, start + len(lines))
                frame = frame_of(self._rows(lines, start), self.names, self.path)
                yield frame_batch(self.path, frame, score, others)
            else:
                rows = range(start, start + len(scanned.score))
                coded = [Coded(codes, scanned.values) for codes in scanned.codes]
                columns = dict(zip(others, coded, strict=False))
                # A bare list has only the score's own text to tell a blank line from a failure.
                batch = Batch(self.path, rows, scanned.score, columns)
                yield without_blank_rows(batch, coded[:-1] or coded)
            start = rows.stop

    def _scan(self, block: bytes, roles: np.ndarray, decimal: str) -> Scanned | None:
        delimiter = self.delimiter
        if delimiter == text.SPACES and (b'"' in block or b"#" in block):
            return None
        if delimiter == text.SPACES and b"\t" in block:
            block = block.replace(b"\t", b" ")
        if (scanned := scan(block, roles, delimiter=delimiter, decimal=decimal)) is None:
            return None
        if len(odd := np.flatnonzero(np.isnan(scanned.score))):
            # The last cell stands for the rest of the column, which decides what 1.234 means.
            cells = [*Coded(scanned.codes[-1], scanned.values).at(odd).tolist(), f"0{decimal}5"]
            try:
                scanned.score[odd] = parse_numbers(pd.Series(cells), str)[:-1]
            except InputError:
                return None  # the general reader names the row
        return scanned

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
    words = text.head_rows(block, text.SPACES)
    is_scored = [_is_score(cells[-1]) for _, cells in words]
    bob = BOB_COLUMNS.get(len(words[0][1])) if words and is_scored[0] else None
    delimiter = text.find_delimiter(block, expected, (*text.DELIMITERS, text.SPACES))
    rows = text.head_rows(block, delimiter)
    # One of bob's subjects may well be called p1, which is also a column's name.
    if text.names_found(rows, expected) and not (bob and all(is_scored)):
        at = text.find_header(rows, expected)
        names = header_of(rows[at], path)
        return _TextFile(str(path), encoding, delimiter, names, rows[at][0], rows[at + 1 :]).table()
    if bob:
        return _TextFile(str(path), encoding, text.SPACES, bob, 0, words).table()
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
