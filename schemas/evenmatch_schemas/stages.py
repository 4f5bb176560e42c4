"""The contract at each arrow of the pipeline."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
import pandas as pd

from evenmatch.inputs.cohorts import (
    Bands,
    label_codes,
    source_of,
    subject_codes,
    values_per_subject,
)
from evenmatch.inputs.embeddings import enrolment
from evenmatch.measures.view import View
from evenmatch.scoring import design
from evenmatch.scoring.reductions import Scores, cell_table
from evenmatch.studies.rallies import Rally
from evenmatch_schemas.contract import Clause, Contract

# Normalising a network's input twice gives 0.9 or so; sound networks stay well below.
COLLAPSED = 0.87
_BETWEEN = "expect_column_values_to_be_between"


def _never(column: str, promise: str, complaint: str, blamed: str) -> Clause:
    return Clause(promise, complaint, _BETWEEN, {"column": column, "max_value": 0}, blamed)


def _present(column: str, promise: str, complaint: str, blamed: str | None = None) -> Clause:
    return Clause(
        promise, complaint, "expect_column_values_to_not_be_null", {"column": column}, blamed
    )


def _equal(one: str, other: str, promise: str, complaint: str) -> Clause:
    return Clause(
        promise,
        complaint,
        "expect_column_pair_values_to_be_equal",
        {"column_A": one, "column_B": other},
    )


def manifest(table: pd.DataFrame, by: Sequence[str], bands: Bands, *, has_photos: bool) -> Contract:
    facts = table.mask(table == "")
    clauses = [
        Clause(
            "there are rows",
            "no row is left to audit.",
            "expect_table_row_count_to_be_between",
            {"min_value": 1},
        ),
        _present("subject", "every sample has a subject", "is blank."),
        _present("sample", "every sample has an id", "is blank."),
        Clause(
            "sample ids are unique",
            "{sample!r} is listed more than once.",
            "expect_column_values_to_be_unique",
            {"column": "sample"},
        ),
    ]
    known = ", ".join(table.columns).replace("{", "{{").replace("}", "}}")
    for column in [*by, *["path"] * has_photos]:
        clauses.append(
            Clause(
                f"the column {column} exists",
                f"no such column. There are: {known}.",
                "expect_column_to_exist",
                {"column": column},
            )
        )
    subject, _ = subject_codes(table)
    for column in table.columns.intersection(by):
        code, _ = label_codes(table, column, subject, bands.get(column))
        facts[f"{column} values"] = values_per_subject(subject, code) - 1
        complaint = "subject {subject!r} has different values in its rows; here {observed!r}."
        clauses.append(_never(f"{column} values", f"a subject has one {column}", complaint, column))
    return Contract("manifest and labels", source_of(table), facts, clauses)


def quality(checks: pd.DataFrame, measures: pd.DataFrame, labels: pd.DataFrame) -> Contract:
    facts = pd.DataFrame(
        {"infinite": np.isinf(measures.to_numpy(float)).sum(axis=1)}, labels.index[: len(checks)]
    )
    facts["checks"] = len(checks.columns)
    clauses = [
        Clause(
            "every sample has a verdict",
            "{observed} samples were judged.",
            "expect_table_row_count_to_equal",
            {"value": len(labels)},
        ),
        Clause(
            "the gate has checks",
            "no check applies.",
            _BETWEEN,
            {"column": "checks", "min_value": 1},
        ),
        _never(
            "infinite",
            "no measure is infinite",
            "a quality measure of this photo is infinite.",
            "path",
        ),
    ]
    return Contract("quality", source_of(labels), facts, clauses)


def embeddings(
    source: str, vectors: np.ndarray, sizes: np.ndarray, labels: pd.DataFrame
) -> Contract:
    """`sizes` holds each template's own length, and 0 for a failure to enrol."""
    is_enrolled, norms = enrolment(vectors)
    is_enrolled &= sizes > 0
    is_sound = is_enrolled & np.isfinite(norms)
    facts = pd.DataFrame(
        {"norm": np.where(is_sound, norms, np.nan), "size": sizes, "sample": labels["sample"]},
        labels.index,
    )
    rows = np.flatnonzero(is_sound)
    rows = rows[np.unique(subject_codes(labels)[0][rows], return_index=True)[1]][:2000]
    total = (vectors[rows] / norms[rows, None]).sum(axis=0)
    facts["mean cosine"] = (
        (total @ total - len(rows)) / (len(rows) * (len(rows) - 1)) if len(rows) > 1 else 0.0
    )
    clauses = [
        Clause(
            "at least two samples enrol",
            "only {observed} of the samples enrolled; pairs take two. "
            "Are the photos where the manifest says?",
            "expect_table_row_count_to_be_between",
            {"min_value": 2},
        ),
        _present(
            "norm",
            "embeddings are finite",
            "sample {sample!r} has infinity, or NaN beside numbers.",
            "embedding",
        ),
        Clause(
            "embeddings are not zero",
            "is zero.",
            _BETWEEN,
            {"column": "norm", "min_value": 0, "strict_min": True},
            "embedding",
        ),
        Clause(
            "embeddings have one dimension",
            "has {size} dimensions, unlike the others.",
            _BETWEEN,
            {"column": "size", "min_value": vectors.shape[1]},
            "embedding",
        ),
        Clause(
            "embeddings are not collapsed",
            "the embeddings have collapsed: different subjects have a mean cosine of "
            "{observed:.3f}. Is the network's input normalised twice?",
            "expect_column_max_to_be_between",
            {"column": "mean cosine", "max_value": COLLAPSED},
            "embedding",
        ),
    ]
    return Contract(
        "embeddings", source, facts[is_enrolled], clauses if is_enrolled.any() else clauses[:1]
    )


def scores(found: Scores, stored: Mapping[str, Any]) -> Contract:
    """`stored` says how many chunks of the full matrix there are and should be."""
    population, counted, implied = found.population, {}, {}
    for variant, reductions in found.variants.items():
        for subset, (name, members) in enumerate(population.subsets.items()):
            view = View(found, reductions, subset)
            scored = view.histogram.sum(axis=-1)[cell_table(view.cohorts)]
            if found.comparisons is None:
                pairs = design.nonmated_pairs(population, members)
                mated = design.mated_pairs_per_subject(population, members).sum()
            else:
                met = (
                    np.eye(view.cohorts, dtype=int)[population.subject_cohort].T
                    @ found.comparisons[subset]
                )
                pairs, mated = met // (1 + np.eye(view.cohorts, dtype=int)), len(view.mated)
            for a, b in combinations_with_replacement(range(view.cohorts), 2):
                cell = f"{variant}, {name}, {population.cohorts[a]} with {population.cohorts[b]}"
                counted[cell], implied[cell] = scored[a, b], pairs[a, b]
            counted[f"{variant}, {name}, mated"], implied[f"{variant}, {name}, mated"] = (
                len(view.mated),
                mated,
            )
    facts = pd.DataFrame({"counted": counted, "implied": implied})
    clauses = [
        _equal(
            "counted",
            "implied",
            "pair counts are what the labels imply",
            "{counted} pairs were counted, not {implied}.",
        )
    ]
    if "chunks_expected" in stored:
        facts = facts.assign(stored=stored["chunks_stored"], expected=stored["chunks_expected"])
        clauses.append(
            _equal(
                "stored",
                "expected",
                "no chunk of the matrix is missing",
                "{stored} chunks are stored, not {expected}.",
            )
        )
    return Contract("scores", "scores", facts, clauses)


def splits(fit: Rally, judged: Rally, *, may_share_subjects: bool) -> Contract:
    """A mated check may use the fitting subjects, as Howard's does. Nothing else may."""
    identities, sizes = (
        {fit.identity, judged.identity} - {None},
        {fit.dimensions, judged.dimensions} - {0},
    )
    differs = len(identities) > 1 or len(sizes) > 1
    facts = judged.labels[["sample", "subject"]].assign(fit=fit.name, matchers=1 + differs)
    clauses = [
        Clause(
            "one matcher made both sets",
            "it comes from another matcher or alignment than the dataset to fit on.",
            "expect_column_max_to_be_between",
            {"column": "matchers", "max_value": 1},
            "embedding",
        )
    ]
    if not may_share_subjects:
        facts["is_fit_subject"] = judged.labels["subject"].isin(fit.labels["subject"]).astype(int)
        facts["is_fit_image"] = judged.repeats(fit).astype(int)
        clauses += [
            _never(
                "is_fit_subject",
                "no subject is shared with the fitting set",
                "subject {subject!r} is also in {fit}, on which the transform is fitted.",
                "subject",
            ),
            _never(
                "is_fit_image",
                "no image is shared with the fitting set",
                "the image of {sample!r} is also in {fit}, on which the transform is fitted.",
                "sample",
            ),
        ]
    return Contract("splits", source_of(judged.labels), facts, clauses)
