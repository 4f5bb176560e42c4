"""What each stage's output must be, before the next stage reads it.

The library has refused bad input by then. These read the values themselves, and guard its work.
"""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from evenmatch.inputs.embeddings import enrolment
from evenmatch.measures.view import View
from evenmatch.population import ENROLLED
from evenmatch.rally import labels_of, pairs_of
from evenmatch.scoring import design
from evenmatch.scoring.reductions import Scores, cell_table
from evenmatch.variables import QUALITY, RESULTS, SAMPLES, Variables
from evenmatch_schemas.contract import Clause

_TOTALS = {
    "false_matches": "nonmated_pairs",
    "false_nonmatches": "mated_pairs",
    "failures_to_enrol": "presented",
}


def samples(rally: xr.Dataset) -> list[Clause]:
    ids = labels_of(rally)[["subject", "sample"]].replace("", None)
    return [
        _each("every sample has a subject", ids, "not_be_null", column="subject"),
        _each("every sample has an id", ids, "not_be_null", column="sample"),
        _each("sample ids are unique", ids, "be_unique", column="sample"),
        *_in_range(rally, SAMPLES),
    ]


def quality(rally: xr.Dataset) -> list[Clause]:
    return [*_in_range(rally, QUALITY)]


def embeddings(rally: xr.Dataset) -> list[Clause]:
    is_enrolled = rally["status"].values == ENROLLED
    sizes = (
        enrolment(rally["embedding"].values)[1]
        if "embedding" in rally
        else [*map(len, rally["template"].values)]
    )
    table = labels_of(rally)[[]].assign(length=np.nan_to_num(sizes, nan=np.inf, posinf=np.inf))[
        is_enrolled
    ]
    bounds = {"column": "length", "min_value": 0, "strict_min": True, "max_value": 1e300}
    return [
        Clause(
            "at least two samples enrol",
            table,
            "expect_table_row_count_to_be_between",
            {"min_value": 2},
        ),
        _each("each template is finite, and not zero", table, "be_between", **bounds),
    ]


def splits(fitted_on: xr.Dataset, rally: xr.Dataset) -> list[Clause]:
    theirs = {"column": "subject", "value_set": [*{*fitted_on["subject"].values}]}
    return [
        _each(
            "no subject is shared with the fitting set", labels_of(rally), "not_be_in_set", **theirs
        )
    ]


def scores(rally: xr.Dataset, found: Scores, stored: Mapping[str, Any]) -> list[Clause]:
    """`stored` says how many chunks of the full matrix there are and should be."""
    population, pairs, counts = found.population, pairs_of(rally), list[Any]()
    for variant, reductions in found.variants.items():
        for subset, (name, members) in enumerate(population.subsets.items()):
            view, about = View(found, reductions, subset), f"{variant}, {name}"
            if found.comparisons is None:
                nonmated = design.nonmated_pairs(population, members)
                mated = design.mated_pairs_per_subject(population, members).sum()
                counts.append((f"{about}, mated", [len(view.mated)], [mated]))
            else:
                by_cohort = np.eye(view.cohorts, dtype=int)
                nonmated = (
                    by_cohort[population.subject_cohort].T
                    @ found.comparisons[subset]
                    // (1 + by_cohort)
                )
            if pairs is not None:
                one, other = np.unique(np.sort(pairs[:2], axis=0), axis=1)
                roles, subject = population.is_reference, population.subject
                is_mated = (subject[one] == subject[other]) & members[one] & members[other]
                is_mated &= one != other if roles is None else roles[one] != roles[other]
                counts.append((f"{about}, mated in the list", [len(view.mated)], [is_mated.sum()]))
            counts.append((about, view.histogram.sum(axis=-1)[cell_table(view.cohorts)], nonmated))
    clauses = [_pairwise("pair counts are what the labels imply", "values_to_be_equal", counts)]
    if "chunks_expected" in stored:
        chunks = [("matrix", stored["chunks_stored"], stored["chunks_expected"])]
        clauses.append(_pairwise("no chunk of the matrix is missing", "values_to_be_equal", chunks))
    return clauses


def results(found: xr.Dataset) -> list[Clause]:
    values = {str(name): variable.values for name, variable in found.variables.items()}
    lows = [name.removesuffix("_low") for name in values if name.endswith("_low")]
    ends = [(name, values[f"{name}_high"], values[f"{name}_low"]) for name in lows]
    totals = [(errors, values[trials], values[errors]) for errors, trials in _TOTALS.items()]
    at_least = {"or_equal": True, "ignore_row_if": "either_value_is_missing"}
    return [
        *_in_range(found, RESULTS),
        _pairwise("no interval is reversed", "values_a_to_be_greater_than_b", ends, **at_least),
        _pairwise(
            "errors are among their trials", "values_a_to_be_greater_than_b", totals, **at_least
        ),
    ]


def _in_range(dataset: xr.Dataset, variables: Variables) -> Iterator[Clause]:
    """A clause for each range that the variables' descriptions give."""
    ranges = {name: one.range for name, one in variables.items() if one.range and name in dataset}
    for kind in dict.fromkeys(ranges.values()):
        table = _long([(n, dataset.variables[n].values) for n in ranges if ranges[n] == kind])
        yield _each(
            kind.promise, table, "be_between", column="a", min_value=kind.least, max_value=kind.most
        )


def _each(promise: str, table: pd.DataFrame, what: str, **arguments: Any) -> Clause:
    return Clause(promise, table, f"expect_column_values_to_{what}", arguments)


def _pairwise(promise: str, what: str, arrays: list[Any], **arguments: Any) -> Clause:
    sides = {"column_A": "a", "column_B": "b"}
    return Clause(promise, _long(arrays), f"expect_column_pair_{what}", sides | arguments)


def _long(arrays: list[Any]) -> pd.DataFrame:
    """From names with one or two arrays each, a row for each value. Rounding noise is left out."""
    names, *sides = zip(*arrays, strict=True)
    columns = (np.concatenate([np.ravel(x) for x in side]).astype(float).round(9) for side in sides)
    index = pd.Index(names).repeat([np.size(x) for x in sides[0]])
    table = pd.DataFrame(dict(zip("ab", columns, strict=False)), index)
    table.attrs["source"] = "evenmatch's own output"
    return table
