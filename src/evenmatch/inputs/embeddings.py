"""Users' own embeddings, lined up with the manifest's rows."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenmatch import limits
from evenmatch.errors import InputError
from evenmatch.inputs import layouts, text
from evenmatch.inputs.arrays import ID_NAMES, Grid, is_array_file, open_grid
from evenmatch.inputs.cohorts import source_of
from evenmatch.inputs.samples import (
    REPEATED,
    column_text,
    id_key,
    is_numbered,
    sample_rows,
    why_unknown,
)
from evenmatch.inputs.tables import PARQUET, header_of, open_table
from evenmatch.inputs.text import as_text, suffix_of
from evenmatch.jit import kernel

_PICKLES = (".pkl", ".pickle", ".pt", ".pth", ".joblib")


def read_embeddings(source: Any, labels: pd.DataFrame | None) -> np.ndarray:
    """Return one C-contiguous row for each row of `labels`, or without it the rows as they stand.

    `source` is a path (.npy, .npz, Parquet, CSV, Zarr) or a NumPy, pandas, xarray or Dask array.
    Rows are joined by sample id if the source carries ids, and else by position. A sample with no
    row gets NaN. float32 and float16 come back as float32, everything else as float64.
    """
    grid = _open(source, pd.DataFrame() if labels is None else labels)
    rows, dimensions = grid.values.shape
    limits.SAMPLES.enforce(rows, grid.source)
    limits.DIMENSIONS.enforce(dimensions, grid.source)
    if labels is not None and grid.row_ids is None and rows != len(labels):
        raise InputError(
            f"{grid.source}: has {rows:,} rows, but {source_of(labels)} has {len(labels):,}. "
            "Give one row for each sample, in the same order, or add sample ids."
        )
    is_single = grid.values.dtype.kind == "f" and grid.values.dtype.itemsize <= 4
    copy = isinstance(grid.values, np.memmap) or None  # the file may change while we work
    with text.reading(grid.source, "an array of numbers"):
        values = np.asarray(grid.values, np.float32 if is_single else np.float64, "C", copy=copy)
    if labels is None or grid.row_ids is None:
        return values
    place = _places(grid.source, grid.row_ids, labels)
    if np.array_equal(place, np.arange(len(labels))):
        return values
    origin = np.full(len(labels), -1)
    origin[place[place >= 0]] = np.flatnonzero(place >= 0)
    joined = values[origin]
    joined[origin < 0] = np.nan
    return joined


def enrolment(embeddings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return which rows are enrolled, and their float64 norms.

    A row of all NaN or all zeros is a failure to enrol. Any other row with NaN or infinity counts
    as enrolled and has a norm that is not finite, so that the caller can refuse it.
    """
    norms = _norms(embeddings)
    is_enrolled = norms != 0
    doubtful = np.flatnonzero(np.isnan(norms))
    is_enrolled[doubtful] = ~np.isnan(embeddings[doubtful]).all(axis=1)
    return is_enrolled, norms


@kernel
def _norms(embeddings: np.ndarray) -> np.ndarray:
    norms = np.empty(len(embeddings))
    for row in range(len(embeddings)):
        total = 0.0
        for column in range(embeddings.shape[1]):
            total += np.float64(embeddings[row, column]) ** 2
        norms[row] = np.sqrt(total)
    return norms


def _places(source: str, ids: list[str], labels: pd.DataFrame) -> np.ndarray:
    """Return each id's row in `labels`, or -1."""
    keys = pd.Index([id_key(name) for name in ids])
    if keys.has_duplicates:
        name = keys[keys.duplicated()][0]
        raise InputError(f"{source}: the sample {name!r} has several embeddings. Keep one.")
    rows = sample_rows(labels, ids)
    place = np.array([rows.get(key, -1) for key in keys])
    # Ids counted from 1 would otherwise fit positions counted from 0, each one row out.
    is_fault = place < 0 if is_numbered(labels) or (place < 0).all() else place == REPEATED
    if not is_fault.any() and (place < 0).any():
        # So would ids from which a spreadsheet has dropped the leading zeros: 10 fits, 09 does not.
        unmatched = {key.lstrip("0") for key in rows.keys() - set(keys)}
        is_fault = (place < 0) & keys.str.lstrip("0").isin(unmatched)
    if is_fault.any():
        advice = " Add a `sample` column to it." if is_numbered(labels) else ""
        raise InputError(f"{source}: {why_unknown(ids[is_fault.argmax()], rows, labels)}{advice}")
    return place


def _open(source: Any, labels: pd.DataFrame) -> Grid:
    if isinstance(source, pd.DataFrame | pd.Series):
        return _from_frame("embeddings", pd.DataFrame(source), labels)
    if not isinstance(source, str | Path) or is_array_file(source):
        return open_grid(source, "embeddings")
    if suffix_of(source) in _PICKLES:
        raise InputError(f"{source}: pickles can run code, so none is read. Use numpy.save.")
    if suffix_of(source) in PARQUET:
        with text.reading(source, "Parquet"):
            return _from_frame(str(source), pd.read_parquet(Path(source)), labels)
    return _from_frame(str(source), _read_text(source, _label_names(labels)), labels)


def _label_names(labels: pd.DataFrame) -> set[str]:
    return {*map(text.column_name, labels.columns), "subject"}


def _from_frame(source: str, frame: pd.DataFrame, labels: pd.DataFrame) -> Grid:
    frame = frame.set_axis(header_of((1, frame.columns), source), axis=1)
    ids = next((as_text(frame[name]) for name in ID_NAMES if name in frame), None)
    is_index_named = text.column_name(frame.index.name) in ID_NAMES
    if ids is None and (is_index_named or pd.api.types.is_string_dtype(frame.index)):
        ids = as_text(frame.index)
    if (
        ids is None
        and len(labels)
        and column_text(frame, "subject") not in (None, column_text(labels, "subject"))
    ):
        raise InputError(
            f"{source}: its subjects are not those of {source_of(labels)}, row for row. "
            "Add a `sample` column to both."
        )
    frame = frame.drop(
        columns=[*ID_NAMES, *_label_names(labels), "", "unnamed: 0"], errors="ignore"
    )
    for name in frame.select_dtypes(exclude="number"):
        first = next(iter(frame[name].dropna()), None)
        if isinstance(first, np.ndarray | list):
            blank = np.full(len(first), np.nan, np.result_type(np.asarray(first), np.float32))
            with text.reading(f"{source}, column {name}", "lists of one length"):
                rows = [row if np.ndim(row) and len(row) else blank for row in frame[name]]
                return Grid(source, np.stack(rows), ids)
    frame = frame[_dimensions(list(frame.columns))]
    if len(others := frame.select_dtypes(exclude="number").columns):
        raise InputError(
            f"{source}, column {others[0]}: does not hold numbers. Remove it, or call it "
            "`sample` if it holds the ids."
        )
    kind = np.float32 if all(t in (np.float16, np.float32) for t in frame.dtypes) else np.float64
    return Grid(source, frame.to_numpy(kind, na_value=np.nan), ids)


def _read_text(path: str | Path, label_names: Collection[str]) -> pd.DataFrame:
    expected = [*ID_NAMES, *label_names]
    table = open_table(path, layouts.EMBEDDINGS, expected, None)
    limits.DIMENSIONS.enforce(len(table.names) - len(expected), table.source)
    ids = [name for name in (*ID_NAMES, "subject") if name in table.names]
    used = _dimensions([name for name in table.names if name and name not in expected])
    parts = [
        pd.DataFrame(batch.numbers | {name: cells.text() for name, cells in batch.texts.items()})
        for batch in table.batches(ids, used)
    ]
    return pd.concat(parts or [pd.DataFrame()], ignore_index=True)


def _dimensions(names: list[str]) -> list[str]:
    """Where columns are numbered, as e0, e1, e2, keep only those, in the order of their numbers."""
    series: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for name in names:
        if numbered := re.fullmatch(r"(\D*)(\d+)\]?", name):
            series[numbered[1]].append((int(numbered[2]), name))
    longest = max(series.values(), key=len, default=[])
    return [name for _, name in sorted(longest)] if 2 * len(longest) > len(names) else names
