"""The review file, and the decisions that come back in it as an exclusions file."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from evenmatch.errors import InputError, counted
from evenmatch.inputs.cohorts import faulty_rows, source_of
from evenmatch.inputs.tables import read_table
from evenmatch.inputs.text import column_name

RETURNING = "also in the fitting set under another id"
DECIDING = ["dataset", "sample", "subject", "decision", "new_subject"]
_SHOWN = ("sample", "subject", "photo")
_DECISIONS = ("", "keep", "exclude", "exclude subject", "relabel", "relabel subject")


def review_table(findings: pd.DataFrame, one: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """`one` and `other` describe each finding's two samples: dataset, sample, subject and photo."""
    one, other = one.reset_index(drop=True), other.reset_index(drop=True)
    return pd.DataFrame(
        {
            "dataset": one["dataset"],
            "finding": findings["finding"].to_numpy(),
            **{name: one[name] for name in _SHOWN},
            **{f"other_{name}": other[name] for name in _SHOWN},
            "score": findings["score"].to_numpy(float).round(4),
            "group": findings["group"].to_numpy() if "group" in findings else "",
            "decision": "",
            "new_subject": "",
        }
    )


class Decided(NamedTuple):
    table: pd.DataFrame  # the manifest, with its new subject ids
    is_excluded: np.ndarray
    notes: list[str]


def read_decisions(path: str | Path, encoding: str | None = None) -> pd.DataFrame:
    """The rows that hold a decision. Without a `decision` column, each row excludes."""
    table = read_table(path, expected=["sample", "subject", "decision"], encoding=encoding)
    table = table.rename(columns=lambda name: name.replace(" ", "_"))
    if not {"sample", "subject"} & {*table.columns}:
        raise InputError(f"{path}: needs a column 'sample' or 'subject'.")
    table = table.assign(**{name: table.get(name, "") for name in DECIDING if name != "decision"})
    table["decision"] = table["decision"].map(column_name) if "decision" in table else "exclude"
    is_unsaid = table["decision"].isin(["", "keep"]) & (table["new_subject"] != "")
    is_unknown = ~table["decision"].isin(_DECISIONS)
    is_nameless = table["decision"].isin(_DECISIONS[-2:]) & (table["new_subject"] == "")
    if problems := [
        *faulty_rows(
            table, is_unknown, "decision", "{cell} is none of " + ", ".join(_DECISIONS[1:])
        ),
        *faulty_rows(table, is_nameless, "new_subject", "is blank, but the decision is to relabel"),
        *faulty_rows(table, is_unsaid, "decision", "there is a new subject. Write 'relabel'"),
    ]:
        raise InputError(*problems)
    return table[table["decision"] != ""]


def apply_decisions(
    table: pd.DataFrame,
    decisions: pd.DataFrame,
    *,
    dataset: str,
    others: Collection[str],
    labels: Sequence[str],
) -> Decided:
    """A row names a `sample`, or else a `subject`. `others` are the catalog's other datasets."""
    given = {key: table[key].to_numpy(object) for key in ("sample", "subject")}
    subject, is_excluded = given["subject"].copy(), np.zeros(len(table), bool)
    problems, elsewhere = [], 0
    # Relabelling comes first, since a later review speaks of the new ids.
    rows = decisions[decisions["decision"] != "keep"].rename_axis("row").reset_index()
    for row in sorted(rows.to_dict("records"), key=lambda row: "relabel" not in row["decision"]):
        key = "sample" if row["sample"] and not row["decision"].endswith("subject") else "subject"
        is_named = given[key] == row[key]
        if key == "subject" and not is_named.any():
            is_named = subject == row[key]
        holders = {*given["subject"][is_named], *subject[is_named]}
        is_theirs = row["subject"] in ("", *holders) and is_named.any()
        if row["dataset"] not in ("", dataset) and (row["dataset"] in others or not is_theirs):
            elsewhere += 1
            continue
        if row["dataset"] not in ("", dataset):
            fault = (
                f"dataset: says {row['dataset']!r}, but this is {dataset!r}. Correct or clear it"
            )
        elif not is_named.any():
            fault = f"{key}: {row[key]!r} is not in {source_of(table)}"
        elif not is_theirs:
            fault = (
                f"subject: says {row['subject']!r}, but sample {row['sample']!r} is now of "
                f"{min(holders)!r}. Have the manifest's rows moved? Give it a `sample` column"
            )
        elif row["decision"].startswith("exclude"):
            is_excluded |= is_named
            continue
        else:
            subject[is_named] = row["new_subject"]
            continue
        problems.append(f"{source_of(decisions)}, row {row['row']}, column {fault}.")
    if problems:
        raise InputError(*problems)
    # A sample that joins a known subject takes that subject's labels.
    has_moved = subject != given["subject"]
    has_joined = has_moved & pd.Series(subject).isin(subject[~has_moved]).to_numpy()
    columns = [column for column in table if column_name(column) in map(column_name, labels)]
    blanked = {column: table[column].mask(has_joined, "") for column in columns}
    counts = {"Decisions for other datasets, not used": elsewhere}
    notes = decisions.attrs["notes"] + counted(counts | {"Samples relabelled": has_moved.sum()})
    return Decided(table.assign(**blanked | {"subject": subject}), is_excluded, notes)
