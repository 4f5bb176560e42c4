"""The review file, and the decisions that come back in it as an exclusions file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from evenmatch.errors import InputError
from evenmatch.inputs.cohorts import source_of
from evenmatch.inputs.tables import read_table
from evenmatch.inputs.text import column_name

RETURNING = "also in the fitting set under another id"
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
            "decision": "",
            "new_subject": "",
        }
    )


def apply_decisions(
    table: pd.DataFrame, path: Path, *, dataset: str, labels: Sequence[str]
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return the manifest with its new subject ids, and which of its rows are excluded.

    A row names a `sample`, or else a `subject`. Without a `decision` column, each row excludes.
    """
    decisions = read_table(path, expected=["sample", "subject", "decision"])
    if not {"sample", "subject"} & {*decisions.columns}:
        raise InputError(f"{path}: needs a column 'sample' or 'subject'.")
    subject, is_excluded = table["subject"].to_numpy(object, copy=True), np.zeros(len(table), bool)
    problems = []
    for number, row in zip(decisions.index, decisions.to_dict("records"), strict=True):
        decision, new = column_name(row.get("decision", "exclude")), row.get("new_subject")
        if decision in ("", "keep") or row.get("dataset", "") not in ("", dataset):
            continue
        key = "sample" if row.get("sample") and not decision.endswith("subject") else "subject"
        is_named = (table[key] == row.get(key)).to_numpy()
        if decision not in _DECISIONS:
            fault = f"decision: {decision!r} is none of {', '.join(_DECISIONS[1:])}"
        elif not is_named.any():
            fault = f"{key}: {row.get(key, '')!r} is not in {source_of(table)}"
        elif decision.startswith("exclude"):
            is_excluded |= is_named
            continue
        elif new:
            subject[is_named] = new
            continue
        else:
            fault = "new_subject: is blank, but the decision is to relabel"
        problems.append(f"{path}, row {number}, column {fault}.")
    if problems:
        raise InputError(*problems)
    # A sample that joins a known subject takes that subject's labels.
    has_moved = subject != table["subject"].to_numpy(object)
    has_joined = has_moved & pd.Series(subject).isin(subject[~has_moved]).to_numpy()
    columns = [column for column in table if column_name(column) in map(column_name, labels)]
    blanked = {column: table[column].mask(has_joined, "") for column in columns}
    return table.assign(**blanked | {"subject": subject}), is_excluded
