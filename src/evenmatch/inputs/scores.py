"""Score files, whatever their format, as comparisons."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from evenmatch import limits
from evenmatch.errors import InputError
from evenmatch.inputs import layouts
from evenmatch.inputs.arrays import is_array_file
from evenmatch.inputs.batches import Batch
from evenmatch.inputs.cohorts import subject_codes
from evenmatch.inputs.columns import (
    KNOWN_COLUMNS,
    ScoreColumns,
    choose_score,
    find_columns,
    matcher_columns,
)
from evenmatch.inputs.comparisons import Chunk, Comparisons, same_subject
from evenmatch.inputs.manifests import Meanings, translator
from evenmatch.inputs.matrices import read_matrix
from evenmatch.inputs.roster import Lookup, Roster, manifest_lookup
from evenmatch.inputs.tables import Table, frame_table, open_table
from evenmatch.inputs.text import as_text, column_name, reading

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
    score = choose_score(
        table.source, table.names, matcher_columns(table.names, table.numeric()), column
    )
    found = find_columns(
        table.source,
        table.names,
        score=score,
        by=by,
        columns=columns,
        has_manifest=labels is not None,
    )
    batches = table.batches(found.text_columns, [score])
    if (first := next(batches, None)) is None:
        raise InputError(f"{table.source}: has a header, but no rows.")
    if labels is not None and list(found.fields) == ["sample"] and not found.mated:
        return _read_joined(first, batches, found, labels)
    return _read_described(first, batches, found, labels, values)


def score_columns(source: Any, *, encoding: str | None = None) -> list[str]:
    """List the columns of a table that hold matchers' scores. A matrix or a list has none."""
    if not _is_table(source):
        return []
    table = _open_table(source, [], encoding)
    return matcher_columns(table.names, table.numeric())


def _is_table(source: Any) -> bool:
    is_path = isinstance(source, str | Path)
    return isinstance(source, pd.DataFrame) or (is_path and not is_array_file(source))


def _open_table(source: Any, also_expected: Sequence[str], encoding: str | None) -> Table:
    if isinstance(source, pd.DataFrame):
        table = frame_table(source, "scores")
    else:
        table = open_table(source, layouts.SCORE_TABLES, [*KNOWN_COLUMNS, *also_expected], encoding)
    limits.COMPARISONS.enforce(table.length, table.source)
    return table


def _read_joined(
    first: Batch, rest: Iterator[Batch], columns: ScoreColumns, labels: pd.DataFrame
) -> Comparisons:
    """Read a table that leaves it to the manifest to say who its samples are."""
    (subject, _), comparisons = subject_codes(labels), Comparisons(first.source)
    rows_of = manifest_lookup(labels, first, columns.fields["sample"])
    for batch in chain([first], rest):
        probe, reference = (rows_of(batch, [name]) for name in columns.fields["sample"])
        is_mated = same_subject(subject, probe, reference)
        comparisons.add(
            Chunk(probe, reference, batch.numbers[columns.score], is_mated), batch.where
        )
    return comparisons.finish(labels)


def _read_described(
    first: Batch,
    rest: Iterator[Batch],
    columns: ScoreColumns,
    manifest: pd.DataFrame | None,
    values: Meanings,
) -> Comparisons:
    """Read a table that says itself who its samples are, or at least which pairs are mated."""
    if columns.is_bob and _ids_repeat_subjects(first, columns):
        columns = replace(
            columns, fields={f: s for f, s in columns.fields.items() if f != "sample"}
        )
    roster, meant = Roster(first.source, columns, values), translator(values)

    def read_mated(cells: Sequence[str], batch: Batch, at: int, names: Sequence[str]) -> int:
        word = meant(names[0], meant("mated", cells[0])).casefold()
        if word not in _MATED | _NON_MATED:
            raise InputError(
                f"{batch.where(at)}, column {names[0]}: {cells[0]!r} does not say whether the "
                "pair is mated. Write 1 or 0."
            )
        return word in _MATED

    numbers_of, mated_of = Lookup(roster.resolve), Lookup(read_mated)
    subject, comparisons = np.empty(0, np.int32), Comparisons(first.source)
    for batch in chain([first], rest):
        probe, reference = (
            numbers_of(batch, [sides[side] for sides in columns.fields.values()]) for side in (0, 1)
        )
        if columns.mated:
            is_mated = mated_of(batch, [columns.mated]) == 1
        else:
            subject = np.append(subject, np.array(roster.subjects[len(subject) :], np.int32))
            is_mated = same_subject(subject, probe, reference)
        chunk = Chunk(probe, reference, batch.numbers[columns.score], is_mated)
        comparisons.add(chunk, batch.where, names_samples="sample" in columns.fields)
    if columns.mated:
        return comparisons.finish(*roster.stand_ins())
    if manifest is not None:
        return comparisons.finish(*roster.join(manifest))
    return comparisons.finish(roster.labels())


def _ids_repeat_subjects(batch: Batch, columns: ScoreColumns) -> bool:
    """Whether a side's template ids are just its subject ids, and so tell no samples apart."""
    rows = np.arange(0, len(batch), 1 + len(batch) // 1000)
    return any(
        as_text(batch.texts[sample].at(rows)) == as_text(batch.texts[subject].at(rows))
        for sample, subject in zip(
            columns.fields.get("sample", ()), columns.fields["subject"], strict=False
        )
    )


def _read_lists(lists: Sequence[Any], by: Sequence[str], encoding: str | None) -> Comparisons:
    tables = list(map(_open_list, lists, ("mated scores", "non-mated scores"), [encoding] * 2))
    source = " and ".join(table.source for table in tables)
    if by:
        raise InputError(f"{source}: bare lists of scores have no cohorts. Group by nothing.")
    comparisons = Comparisons(source)
    for table, is_mated in zip(tables, (True, False), strict=True):
        for batch in table.batches([], ["score"]):
            anyone = np.zeros(len(batch), np.int32)
            chunk = Chunk(anyone, anyone, batch.numbers["score"], np.full(len(batch), is_mated))
            comparisons.add(chunk, batch.where, names_samples=False)
    labels = pd.DataFrame({"subject": ["stand-in 0"], "sample": ["stand-in 0"]})
    labels.attrs = {"source": source, "names_samples": False, "names_subjects": False}
    return comparisons.finish(labels)


def _open_list(source: Any, name: str, encoding: str | None) -> Table:
    if isinstance(source, str | Path):
        return open_table(source, layouts.SCORE_LISTS, [], encoding)
    with reading(name, "a list of numbers"):
        return frame_table(pd.DataFrame({"score": np.asarray(source, np.float64)}), name)
