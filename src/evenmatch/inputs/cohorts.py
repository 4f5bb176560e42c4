"""From a table of labels to subjects and cohorts."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from difflib import SequenceMatcher
from itertools import combinations, pairwise
from typing import Any

import numpy as np
import pandas as pd

from evenmatch import limits
from evenmatch.errors import InputError, enforce, suggest
from evenmatch.inputs.text import NO_VALUE
from evenmatch.population import UNLABELLED, Population

Bands = Mapping[str, Sequence[float]]

EVERYONE = "everyone"
AGE_BANDS = (30, 45, 60)
_MOST_LISTED = 100


def find_column(labels: pd.DataFrame, name: str) -> str:
    """Return the column called `name`, whatever its letter case and spacing."""
    columns = {_plain(column).casefold(): column for column in labels.columns}
    if (key := _plain(name).casefold()) not in columns:
        problem = f"{source_of(labels)}: no column {name!r}. {suggest(key, columns)}"
        enforce("manifest and labels", {"the columns that are named exist": [problem]})
    return columns[key]


def source_of(labels: pd.DataFrame) -> str:
    return str(labels.attrs.get("source", "labels"))


def populate(labels: pd.DataFrame, by: Sequence[str], bands: Bands | None = None) -> Population:
    """Give each row its subject, and each subject one cohort.

    A blank label takes the subject's value from its other rows, and two different values are an
    error. A column in `bands` is cut at the given edges, by the subject's lowest value. Subjects
    that lack any of the labels form the cohort `(unlabelled)`.
    """
    source = source_of(labels)
    limits.SAMPLES.enforce(len(labels), source)
    subject, subject_ids = subject_codes(labels)
    faults = {"every sample has a subject": faulty_rows(labels, subject < 0, "subject", "is blank")}
    bands = {find_column(labels, name): edges for name, edges in (bands or {}).items()}

    names, codes = {}, []
    for column in dict.fromkeys(find_column(labels, name) for name in by):
        code, names[column] = _label_codes(labels, column, subject, bands.get(column))
        codes.append(highest := _per_subject(np.maximum, subject, code, -1))
        is_lower = (subject >= 0) & (code >= 0) & (code < highest[subject])
        is_torn = np.isin(subject, subject[is_lower])
        why = "subject {subject} has different values in its rows; here {cell}"
        faults[f"a subject has one {column}"] = faulty_rows(labels, is_torn, column, why)
    enforce("manifest and labels", faults)

    subject_cohort, levels = _combine(codes, names, len(subject_ids), source)
    each = zip(*levels.values(), strict=True)
    cohorts = [UNLABELLED if UNLABELLED in one else " ".join(one) for one in each] or [EVERYONE]
    if len(set(cohorts)) < len(cohorts):
        raise InputError(f"{source}: two different cohorts would share a name. Rename a label.")
    notes = [note for column in names for note in _near_duplicates(column, names[column])]
    everyone = np.ones(len(labels), bool)
    return Population(subject, subject_ids, subject_cohort, cohorts, levels, everyone, notes=notes)


def subject_codes(labels: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's index into the sorted subject ids (-1 if blank), and those ids."""
    ids = labels[find_column(labels, "subject")].astype("str").str.strip()
    codes, unique = pd.factorize(ids.mask(ids == ""), sort=True)
    return codes.astype(np.int32), unique.to_numpy(object)


def _label_codes(
    labels: pd.DataFrame, column: str, subject: np.ndarray, edges: Sequence[float] | None
) -> tuple[np.ndarray, list[str]]:
    """Return each row's index into the column's distinct labels (-1 if blank), and those."""
    raw, values = pd.factorize(labels[column])
    spellings = pd.Series([_plain(value) for value in values] + [""], dtype=object)
    spellings = spellings.mask(spellings.str.fullmatch(NO_VALUE), "")
    numbers = pd.to_numeric(spellings.str.replace(",", "."), errors="coerce").to_numpy(float)
    is_number = np.isfinite(numbers)
    is_age = str(column).casefold() == "age" and is_number.sum() > 10
    if edges is not None or is_age:
        if (is_text := (~is_number & (spellings != "").to_numpy())[raw]).any():
            why = "{cell} is not a number, so it fits no band"
            raise InputError(*faulty_rows(labels, is_text, column, why))
        return _cut(numbers[raw], subject, AGE_BANDS if edges is None else edges)

    uses = np.bincount(raw % len(spellings), minlength=len(spellings))
    keys = spellings.str.casefold().mask(spellings.isin(["", UNLABELLED]))
    code, _ = pd.factorize(keys, sort=True)
    # Labels that differ only in case are one label, shown as it is most often typed.
    commonest = {one: text for one, _, text in sorted(zip(code, uses, spellings, strict=True))}
    return code[raw], [text for one, text in commonest.items() if one >= 0]


def _per_subject(pick: np.ufunc, subject: np.ndarray, values: np.ndarray, start: float) -> Any:
    picked = np.full(max(subject.max(initial=0) + 1, 1), start, values.dtype)
    pick.at(picked, subject[subject >= 0], values[subject >= 0])
    return picked


def _cut(
    numbers: np.ndarray, subject: np.ndarray, edges: Sequence[float]
) -> tuple[np.ndarray, list[str]]:
    if not len(edges) or any(low >= high for low, high in pairwise(edges)):
        raise InputError(f"Band edges must rise, as in 30, 45, 60; got {list(edges)}.")
    lowest = _per_subject(np.fmin, subject, numbers, np.nan)[subject]
    inner = [f"{low:g} to under {high:g}" for low, high in pairwise(edges)]
    names = [f"under {edges[0]:g}", *inner, f"{edges[-1]:g} and over"]
    return np.where(np.isnan(lowest), -1, np.searchsorted(edges, lowest, side="right")), names


def _combine(
    codes: list[np.ndarray], names: dict[str, list[str]], subjects: int, source: str
) -> tuple[np.ndarray, dict[str, list[str]]]:
    cohort = np.zeros(subjects, np.int64)
    if not codes or not subjects:
        return cohort.astype(np.int32), {}
    is_labelled = np.min(codes, axis=0) >= 0
    for code, values in zip(codes, names.values(), strict=True):
        key = cohort * (len(values) + 1) + np.where(is_labelled, code, len(values))
        key = np.where(is_labelled, key, key.max() + 1)
        _, first, cohort = np.unique(key, return_index=True, return_inverse=True)
    limits.COHORTS.enforce(len(first), f"{source}, by {', '.join(map(str, names))}")
    levels = {
        str(column): [values[code[one]] if is_labelled[one] else UNLABELLED for one in first]
        for code, (column, values) in zip(codes, names.items(), strict=True)
    }
    return cohort.astype(np.int32), levels


def _near_duplicates(column: str, names: list[str]) -> list[str]:
    def are_alike(one: str, other: str) -> bool:
        short, long = sorted((re.sub(r"[\W_]", "", n.casefold()) for n in (one, other)), key=len)
        if not short or re.search(r"\d", short + long):
            return short == long
        is_abridged = len(short) <= 3 and long.startswith(short)
        is_misspelt = short[0] == long[0] and SequenceMatcher(None, short, long).ratio() >= 0.8
        return is_abridged or is_misspelt

    return [
        f"{column}: {one!r} and {other!r} look alike but count as different cohorts. "
        "If they are one, merge them with the catalog's `values` map."
        for one, other in combinations(names, 2)
        if are_alike(one, other)
    ]


def _plain(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)  # pandas turns a column of whole numbers with blanks into floats
    return " ".join(unicodedata.normalize("NFC", str(value)).split())


def faulty_rows(table: pd.DataFrame, is_faulty: np.ndarray, column: str, why: str) -> list[str]:
    """A problem for each such row. `why` may hold {cell} and {subject}."""
    rows, problems = np.flatnonzero(is_faulty), []
    source, place = source_of(table), f", column {column}" * bool(column)
    for row in rows[:_MOST_LISTED]:
        [cells] = table.iloc[[row]].to_dict("records")
        said = why.replace("{subject}", repr(cells.get("subject", "")))
        said = said.replace("{cell}", repr(cells.get(column, cells.get("sample"))))
        problems.append(f"{source}, row {table.index[row]}{place}: {said}.")
    more = len(rows) - len(problems)
    return problems + [f"{source}{place}: and {more:,} more such rows."] * bool(more)
