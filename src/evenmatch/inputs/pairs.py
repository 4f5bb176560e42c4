"""Pair lists: the comparisons that a protocol asks for."""

from collections.abc import Mapping
from itertools import chain, islice
from pathlib import Path

import numpy as np
import pandas as pd

from evenmatch.errors import InputError, counted
from evenmatch.inputs import layouts, text
from evenmatch.inputs.cohorts import subject_codes
from evenmatch.inputs.columns import DISPUTED, MATED, MATED_COLUMNS, NON_MATED, SAMPLE_COLUMNS
from evenmatch.inputs.numbers import is_number, parse_numbers
from evenmatch.inputs.samples import id_key, sample_rows, why_unknown
from evenmatch.inputs.tables import PARQUET, WORKBOOKS, header_of, read_table
from evenmatch.inputs.text import as_text, column_name, suffix_of

_SIDES = ("probe", "reference")


def open_pairs(
    source: str | Path | pd.DataFrame, columns: Mapping[str, str], encoding: str | None
) -> pd.DataFrame:
    """A table with `probe` and `reference`. `columns` maps our names to the file's."""
    if isinstance(source, pd.DataFrame):
        name, table = "pairs", source.set_axis(header_of((1, source.columns), "pairs"), axis=1)
    elif (table := _read_lfw(name := str(source), encoding)) is None:
        expected = ["fold", *chain.from_iterable(SAMPLE_COLUMNS), *columns.values()]
        table = read_table(source, expected=expected, encoding=encoding, choices=layouts.PAIR_LISTS)
    mapped = {column_name(ours): column_name(its) for ours, its in columns.items()}
    table = table.assign(**{ours: table[its] for ours, its in mapped.items() if its in table})
    sides = next((pair for pair in SAMPLE_COLUMNS if {*pair} <= {*table.columns}), None)
    if sides is None:
        raise InputError(
            f"{name}: expected the columns 'probe' and 'reference', found {list(table.columns)}. "
            "Rename them, or map them with the catalog's `columns`."
        )
    if not len(table):
        raise InputError(f"{name}: lists no pairs.")
    table.attrs = {"source": name, "sides": sides, "notes": table.attrs.get("notes", [])}
    return table


def read_pairs(
    source: str | Path | pd.DataFrame,
    labels: pd.DataFrame,
    *,
    columns: Mapping[str, str] = {},
    encoding: str | None = None,
) -> pd.DataFrame:
    """Return the row positions in `labels` of each `probe` and `reference`, and each `fold`.

    `source` is a table of sample ids, or LFW's `pairs.txt`. Folds are numbered from 0 in the order
    in which they appear. The index is each pair's row in the source.
    """
    table = open_pairs(source, columns, encoding)
    name, sides = table.attrs["source"], table.attrs["sides"]
    stacked = np.concatenate([table[side].to_numpy(object) for side in sides])
    codes, distinct = pd.factorize(stacked, use_na_sentinel=False)
    ids = as_text(distinct)
    rows = sample_rows(labels, ids)
    place = np.array([rows.get(id_key(one), -1) for one in ids], np.int32)[codes]
    if (place < 0).any():
        side, row = divmod(at := int((place < 0).argmax()), len(table))
        raise InputError(
            f"{name}, row {table.index[row]}, column {sides[side]}: "
            f"{why_unknown(ids[codes[at]], rows, labels)}"
        )
    pairs = pd.DataFrame(place.reshape(2, -1).T, table.index, _SIDES)
    pairs["fold"] = _folds(name, table["fold"]) if "fold" in table else 0
    pairs.attrs = {"source": name, "notes": table.attrs["notes"]}
    if claim := next(filter(table.__contains__, MATED_COLUMNS), None):
        said = pd.Series(as_text(table[claim]), dtype="str").str.casefold()
        is_mated = np.equal(*subject_codes(labels)[0][place.reshape(2, -1)])
        disputed = np.where(is_mated, said.isin(NON_MATED), said.isin(MATED)).sum()
        pairs.attrs["notes"] = [*table.attrs["notes"], *counted({DISPUTED: disputed})]
    return pairs


def _folds(name: str, cells: pd.Series) -> np.ndarray:
    folds = pd.Series(as_text(cells), cells.index)

    def where(at: int) -> str:
        return f"{name}, row {folds.index[at]}, column fold"

    is_named = not any(map(is_number, folds.unique()))
    codes, _ = pd.factorize(folds.replace("", None) if is_named else parse_numbers(folds, where))
    if codes.min() < 0 <= codes.max():
        raise InputError(f"{where(int(codes.argmin()))}: is blank. Fill it in.")
    return np.maximum(codes, 0)


def _read_lfw(path: str | Path, encoding: str | None) -> pd.DataFrame | None:
    """Read LFW's format, whose first line may count folds and pairs. None if this is not it."""
    if suffix_of(path) in (*PARQUET, *WORKBOOKS):
        return None
    lines = chain.from_iterable(
        map(text.lines_of, text.blocks(path, encoding or text.encoding_of(path)))
    )
    rows = text.split(lines, text.SPACES, path)
    head = list(islice(rows, text.HEAD_ROWS))
    has_counts = bool(head) and len(head[0][1]) < 3 and all(map(str.isdecimal, head[0][1]))
    body = [cells for _, cells in head[has_counts:]]
    if not body or len(body[0]) not in (3, 4) or not (body[0][1] + body[0][-1]).isdecimal():
        return None
    if not has_counts and all(len(cells) == 3 and cells[0].isdecimal() for cells in body):
        return None  # two numbered samples, and a flag
    rows = chain(head[has_counts:], rows)
    pairs = {}
    for number, cells in rows:
        if len(cells) == 3:
            cells.insert(2, cells[0])
        if len(cells) != 4 or not (cells[1] + cells[3]).isdecimal():
            raise InputError(f"{path}, row {number}: expected 'Name 1 2' or 'Name 1 Other 2'.")
        pairs[number] = [f"{cells[i]}_{int(cells[i + 1]):04d}" for i in (0, 2)]
    table = pd.DataFrame(list(pairs.values()), list(pairs), _SIDES)
    if not has_counts:
        return table
    folds, each = [1, *map(int, head[0][1])][-2:]
    if len(pairs) != 2 * folds * each:
        raise InputError(
            f"{path}: its first line promises {2 * folds * each:,} pairs, but {len(pairs):,} "
            "follow. Is it cut short?"
        )
    return table.assign(fold=np.arange(len(table)) // max(2 * each, 1))
