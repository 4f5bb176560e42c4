"""Score tables of any size, read a batch at a time while the previous batch is being used."""

import os
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from evenmatch import limits
from evenmatch.inputs import text
from evenmatch.inputs.comparisons import CHUNK_ROWS
from evenmatch.inputs.numbers import MISSING, is_number, parse_numbers
from evenmatch.inputs.tables import as_text, header_of


class Coded(NamedTuple):
    """A column as int32 indices into its distinct values, some of which may be unused."""

    codes: np.ndarray
    values: pa.Array

    def at(self, rows: np.ndarray) -> pa.Array:
        return self.values.take(self.codes[rows])


@dataclass(frozen=True)
class Batch:
    source: str
    rows: Sequence[int] | np.ndarray  # as the user sees them
    score: np.ndarray
    columns: dict[str, Coded]

    def where(self, at: int) -> str:
        return f"{self.source}, row {self.rows[at]}"


@dataclass(frozen=True)
class ScoreTable:
    source: str
    names: Sequence[str]
    numeric: Sequence[str]
    batches: Callable[[str, Sequence[str]], Iterator[Batch]]  # given the score and other columns


def parquet_table(path: str | Path) -> ScoreTable:
    import pyarrow.parquet as pq

    with text.reading(path, "Parquet"), pq.ParquetFile(path) as file:
        limits.COMPARISONS.enforce(file.metadata.num_rows, str(path))
        schema = file.schema_arrow
    names = header_of((0, schema.names), path)
    stored = dict(zip(names, schema.names, strict=True))

    def parts(score: str, others: Sequence[str]) -> Iterator[Batch]:
        coded, start = [stored[name] for name in others], 1
        with (
            text.reading(path, "Parquet"),
            pq.ParquetFile(
                path, read_dictionary=coded, buffer_size=2**20, pre_buffer=False
            ) as file,
        ):
            for part in file.iter_batches(CHUNK_ROWS, columns=[*{*coded, stored[score]}]):
                columns = {name: part[stored[name]] for name in (score, *others)}
                yield batch_of(str(path), range(start, start + len(part)), columns, score)
                start += len(part)

    numeric = [
        name
        for name, kind in zip(names, schema.types, strict=True)
        if (pa.types.is_floating(kind) or pa.types.is_integer(kind)) and not name.startswith("__")
    ]
    return ScoreTable(str(path), names, numeric, lambda *columns: _one_ahead(parts(*columns)))


def frame_table(frame: pd.DataFrame, source: str) -> ScoreTable:
    limits.COMPARISONS.enforce(len(frame), source)
    names = header_of((1, frame.columns), source)
    frame = frame.set_axis(names, axis=1)

    def parts(score: str, others: Sequence[str]) -> Iterator[Batch]:
        for start in range(0, len(frame), CHUNK_ROWS):
            yield frame_batch(source, frame.iloc[start : start + CHUNK_ROWS], score, others)

    head = frame.head(text.HEAD_ROWS)
    numeric = [name for name in names if name and are_numbers(as_text(head[name]))]
    return ScoreTable(source, names, numeric, lambda *columns: _one_ahead(parts(*columns)))


def are_numbers(cells: Collection[str]) -> bool:
    return any(map(is_number, cells)) and all(c in MISSING or is_number(c) for c in cells)


def frame_batch(source: str, frame: pd.DataFrame, score: str, others: Sequence[str]) -> Batch:
    def to_arrow(cells: pd.Series) -> pa.Array:
        try:
            return pa.array(cells)
        except (pa.ArrowException, OverflowError):  # a mix of types
            return pa.array(as_text(cells), pa.string())

    columns = {name: to_arrow(frame[name]) for name in (score, *others)}
    return batch_of(source, frame.index, columns, score)


def batch_of(
    source: str, rows: Sequence[int], columns: dict[str, pa.Array | pa.ChunkedArray], score: str
) -> Batch:
    arrays = {name: _in_one_piece(column) for name, column in columns.items()}
    scores = arrays[score]
    if pa.types.is_floating(scores.type) or pa.types.is_integer(scores.type):
        numbers = scores.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    else:
        numbers = parse_numbers(
            scores.to_pandas(), lambda at: f"{source}, row {rows[at]}, column {score}"
        )
    with text.reading(source, "a table of scores"):
        coded = {name: _code(array) for name, array in arrays.items() if name != score}
    batch = Batch(source, rows, numbers, coded)
    return without_blank_rows(batch, list(coded.values())) if coded else batch


def without_blank_rows(batch: Batch, cells: Sequence[Coded]) -> Batch:
    """Leave out the rows that have no score, and nothing in any of `cells`."""
    blank = np.flatnonzero(np.isnan(batch.score))
    for codes, values in cells:
        used = np.unique(codes[blank])
        empty = used[np.array(as_text(values.take(used)), object) == ""]
        blank = blank[np.isin(codes[blank], empty)]
    if not len(blank):
        return batch
    kept = np.delete(np.arange(len(batch.score)), blank)
    columns = {name: Coded(codes[kept], values) for name, (codes, values) in batch.columns.items()}
    return Batch(batch.source, np.asarray(batch.rows)[kept], batch.score[kept], columns)


def in_parallel(work: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[tuple[Any, Any]]:
    """Yield each item with its result, in order, working on only a few at a time."""
    threads = min(os.cpu_count() or 1, 8)
    pending: deque[tuple[Any, Future]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        started = ((item, pool.submit(work, item)) for item in items)
        pending.extend(islice(started, threads))
        while pending:
            pending.extend(islice(started, 1))
            item, future = pending.popleft()
            yield item, future.result()


def _one_ahead(batches: Iterator[Batch]) -> Iterator[Batch]:
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(next, batches, None)
        while (batch := future.result()) is not None:
            future = pool.submit(next, batches, None)
            yield batch


def _in_one_piece(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def _code(array: pa.Array) -> Coded:
    if pa.types.is_integer(array.type) and len(array) and not array.null_count:
        numbers = array.to_numpy()
        low, high = int(numbers.min()), int(numbers.max())
        if high - low < len(array) and -(2**31) < low <= high < 2**31:  # quicker than hashing
            codes = np.subtract(numbers, low, dtype=np.int32, casting="unsafe")
            return Coded(codes, pa.array(np.arange(low, high + 1)))
    array = pc.dictionary_encode(array)
    codes, values = array.indices.cast(pa.int32()), array.dictionary
    if codes.null_count:
        codes = codes.fill_null(len(values))
        values = pa.concat_arrays([values, pa.nulls(1, values.type)])
    return Coded(codes.to_numpy(), values)
