"""Score files, whatever their format, as comparisons."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenmatch.errors import InputError
from evenmatch.inputs.arrays import is_array_file
from evenmatch.inputs.batches import Batch, ScoreTable, frame_table, parquet_table
from evenmatch.inputs.cohorts import subject_codes
from evenmatch.inputs.comparisons import Chunk, Comparisons, gathering, same_subject
from evenmatch.inputs.delimited import list_table, text_table
from evenmatch.inputs.layouts import (
    KNOWN_COLUMNS,
    Layout,
    choose_score,
    find_layout,
    matcher_columns,
)
from evenmatch.inputs.manifests import Values, translator
from evenmatch.inputs.matrices import read_matrix
from evenmatch.inputs.roster import Lookup, Roster, manifest_lookup
from evenmatch.inputs.tables import PARQUET, WORKBOOKS, as_text, read_table, suffix_of
from evenmatch.inputs.text import column_name, reading

_MATED = {"1", "1.0", "true", "yes", "mated", "genuine", "same"}
_NON_MATED = {"0", "0.0", "-1", "false", "no", "non-mated", "nonmated", "impostor", "imposter"}
_NON_MATED |= {"different"}


def read_scores(
    source: Any,
    labels: pd.DataFrame | None = None,
    *,
    by: Sequence[str] = (),
    column: str | None = None,
    columns: Mapping[str, str] = {},
    values: Mapping[str, Mapping[str, str]] = {},
    references: pd.DataFrame | None = None,
    roles: str = "role",
    encoding: str | None = None,
) -> Comparisons:
    """Read scores as they stand, in memory that does not depend on their number.

    `source` is a table (a path or a DataFrame), a matrix (a path or an array), or two bare lists
    (paths or arrays): mated, then non-mated. `labels` is the manifest; without one, a table's own
    columns give subjects and the labels in `by`. `column` names the score column, `columns` maps
    our column names to the table's, and `values` maps its labels as typed to what was meant.

    A matrix's rows are the samples of `labels`. Its columns are the same samples, or those of
    `references`; or else the column `roles` divides `labels` into probes and references.
    """
    if isinstance(source, list | tuple) and len(source) == 1:
        [source] = source
    if isinstance(source, list | tuple) and len(source) == 2:
        return _read_lists(source, by, encoding)
    if not _is_table(source):
        return read_matrix(source, labels, references, roles)
    columns = {column_name(ours): column_name(its) for ours, its in columns.items()}
    table = _open_table(source, [*columns.values(), column_name(column or "score")], encoding)
    if column is None and columns.get("score") in table.names:
        column = columns["score"]
    matchers = matcher_columns(table.names, table.numeric)
    layout = find_layout(
        table.source,
        table.names,
        score=choose_score(table.source, table.names, matchers, column),
        by=by,
        columns=columns,
        has_manifest=labels is not None,
    )
    batches = (b for b in table.batches(layout.score, layout.text_columns) if len(b.score))
    if (first := next(batches, None)) is None:
        raise InputError(f"{table.source}: has a header, but no rows.")
    with gathering(table.source) as comparisons:
        if labels is not None and list(layout.fields) == ["sample"] and not layout.mated:
            return _read_joined(comparisons, first, batches, layout, labels)
        return _read_described(comparisons, first, batches, layout, labels, values)


def score_columns(source: Any, *, encoding: str | None = None) -> list[str]:
    """List the columns of a table that hold matchers' scores. A matrix or a list has none."""
    if not _is_table(source):
        return []
    table = _open_table(source, [], encoding)
    return matcher_columns(table.names, table.numeric)


def _is_table(source: Any) -> bool:
    is_path = isinstance(source, str | Path)
    return isinstance(source, pd.DataFrame) or (is_path and not is_array_file(source))


def _open_table(source: Any, also_expected: Sequence[str], encoding: str | None) -> ScoreTable:
    expected = [*KNOWN_COLUMNS, *also_expected]
    if isinstance(source, pd.DataFrame):
        return frame_table(source, "scores")
    if suffix_of(source) in PARQUET:
        return parquet_table(source)
    if suffix_of(source) in WORKBOOKS:
        return frame_table(read_table(source, expected=expected), str(source))
    return text_table(source, expected, encoding)


def _read_joined(
    comparisons: Comparisons,
    first: Batch,
    rest: Iterator[Batch],
    layout: Layout,
    labels: pd.DataFrame,
) -> Comparisons:
    """Read a table that leaves it to the manifest to say who its samples are."""
    subject, _ = subject_codes(labels)
    rows_of = manifest_lookup(labels, first, layout.fields["sample"])
    for batch in chain([first], rest):
        probe, reference = (rows_of(batch, [name]) for name in layout.fields["sample"])
        is_mated = same_subject(subject, probe, reference)
        comparisons.add(Chunk(probe, reference, batch.score, is_mated), batch.where)
    return comparisons.finish(labels)


def _read_described(
    comparisons: Comparisons,
    first: Batch,
    rest: Iterator[Batch],
    layout: Layout,
    manifest: pd.DataFrame | None,
    values: Values,
) -> Comparisons:
    """Read a table that says itself who its samples are, or at least which pairs are mated."""
    if layout.is_bob and _ids_repeat_subjects(first, layout):
        layout = replace(layout, fields={f: s for f, s in layout.fields.items() if f != "sample"})
    roster, meant = Roster(comparisons.source, layout, values), translator(values)

    def read_mated(cells: Sequence[str], batch: Batch, at: int, names: Sequence[str]) -> int:
        word = meant(names[0], meant("mated", cells[0])).casefold()
        if word not in _MATED | _NON_MATED:
            raise InputError(
                f"{batch.where(at)}, column {names[0]}: {cells[0]!r} does not say whether the "
                "pair is mated. Write 1 or 0."
            )
        return word in _MATED

    numbers_of, mated_of = Lookup(roster.resolve), Lookup(read_mated)
    subject = np.empty(0, np.int32)
    for batch in chain([first], rest):
        probe, reference = (
            numbers_of(batch, [sides[side] for sides in layout.fields.values()]) for side in (0, 1)
        )
        if layout.mated:
            is_mated = mated_of(batch, [layout.mated]) == 1
        else:
            subject = np.append(subject, np.array(roster.subjects[len(subject) :], np.int32))
            is_mated = same_subject(subject, probe, reference)
        chunk = Chunk(probe, reference, batch.score, is_mated)
        comparisons.add(chunk, batch.where, names_samples="sample" in layout.fields)
    if layout.mated:
        return comparisons.finish(*roster.stand_ins())
    if manifest is not None:
        return comparisons.finish(*roster.join(manifest))
    return comparisons.finish(roster.labels())


def _ids_repeat_subjects(batch: Batch, layout: Layout) -> bool:
    """Whether a side's template ids are just its subject ids, and so tell no samples apart."""
    rows = np.arange(0, len(batch.score), 1 + len(batch.score) // 1000)
    return any(
        as_text(batch.columns[sample].at(rows)) == as_text(batch.columns[subject].at(rows))
        for sample, subject in zip(
            layout.fields.get("sample", ()), layout.fields["subject"], strict=False
        )
    )


def _read_lists(lists: Sequence[Any], by: Sequence[str], encoding: str | None) -> Comparisons:
    tables = list(map(_open_list, lists, ("mated scores", "non-mated scores"), [encoding] * 2))
    source = " and ".join(table.source for table in tables)
    if by:
        raise InputError(f"{source}: bare lists of scores have no cohorts. Group by nothing.")
    with gathering(source) as comparisons:
        for table, is_mated in zip(tables, (True, False), strict=True):
            for batch in table.batches("score", []):
                anyone = np.zeros(len(batch.score), np.int32)
                chunk = Chunk(anyone, anyone, batch.score, np.full(len(anyone), is_mated))
                comparisons.add(chunk, batch.where, names_samples=False)
        labels = pd.DataFrame({"subject": ["stand-in 0"], "sample": ["stand-in 0"]})
        labels.attrs = {"source": source, "names_samples": False, "names_subjects": False}
        return comparisons.finish(labels)


def _open_list(source: Any, name: str, encoding: str | None) -> ScoreTable:
    if isinstance(source, str | Path):
        return list_table(source, encoding)
    with reading(name, "a list of numbers"):
        return frame_table(pd.DataFrame({"score": np.asarray(source, np.float64)}), name)
