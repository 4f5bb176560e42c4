"""Users' own Great Expectations suites, checked on their manifest as pandas would type it."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from evenmatch.errors import InputError
from evenmatch.inputs.numbers import are_numbers, to_numbers
from evenmatch.inputs.text import reading
from evenmatch.rally import IDS, labels_of, population_of
from evenmatch_schemas.contract import Clause, expectation_of

OWN_SUITE = "your own suite"
_AFTER_ENROLMENT = {"is_enrolled", "cohort_failure_to_enrol_rate"}
_TRUTHS = {"true": True, "false": False}


def own_suite(path: Path, rally: xr.Dataset, *, is_enrolled: bool) -> list[Clause]:
    """The suite's expectations that are due before enrolment, or those due after it."""
    labels, people = labels_of(rally), population_of(rally)
    derived = {
        "cohort": np.array(people.cohorts, object)[people.cohort],
        "cohort_subjects": people.subjects_per_cohort(np.ones(len(people), bool))[people.cohort],
        "is_enrolled": people.is_enrolled.astype(int),
        "cohort_failure_to_enrol_rate": pd.Series(~people.is_enrolled)
        .groupby(people.cohort)
        .transform("mean")
        .values,
    }
    clauses = []
    for number, (kind, arguments, severity) in enumerate(_read(path), 1):
        naming = {
            key: x for key, x in arguments.items() if key.startswith(("column", "row_condition"))
        }
        # Each column goes by the spelling that the expectation uses. Ours appear only if named.
        said = json.dumps([*naming.values()], ensure_ascii=False)
        found = (
            re.search(rf"(?<!\w){re.escape(name)}(?!\w)", said, re.I)
            for name in (*labels, *derived)
        )
        spelt = {one[0].casefold(): one[0] for one in found if one}
        if bool(_AFTER_ENROLMENT & {*spelt}) == is_enrolled:
            table = labels[[name for name in labels.attrs.get("header", labels) if name in labels]]
            columns = {
                n: _typed(labels, n, arguments) if n in labels else derived[n] for n in spelt
            }
            table = table.mask(table == "").assign(**columns).rename(columns=spelt)
            promise = f"{number}: {kind}" + f" of {arguments.get('column')}" * (
                "column" in arguments
            )
            clauses.append(Clause(promise, table, kind, arguments, severity))
    return clauses


def _typed(labels: pd.DataFrame, name: str, arguments: dict[str, Any]) -> pd.Series:
    cells = labels[name].astype("str")
    filled = cells.mask(cells == "")
    if {*filled.dropna().str.casefold()} <= {*_TRUTHS}:
        return filled.astype(object).map(lambda cell: _TRUTHS[cell.casefold()], na_action="ignore")
    lists_text = any(isinstance(value, str) for value in arguments.get("value_set") or ())
    if not are_numbers(cells.unique()) or (
        name in IDS and (lists_text or cells.str.match(r"0\d").any())
    ):
        return filled
    numbers = pd.Series(to_numbers(labels, name), labels.index)
    return pd.to_numeric(cells) if cells.str.fullmatch(r"[-+]?[0-9]+").all() else numbers


def _read(path: Path) -> list[tuple[str, dict[str, Any], str]]:
    found = []
    # Great Expectations would drop a misspelt expectation from a suite, and then pass the suite.
    with reading(path, "a Great Expectations suite in JSON"):
        for number, given in enumerate(json.loads(path.read_bytes())["expectations"], 1):
            kind, arguments = given["type"], given.get("kwargs", {})
            severity = given.get("severity") or arguments.get("severity") or "critical"
            try:
                severity = expectation_of(kind, arguments | {"severity": severity}).severity.value
            except Exception as error:  # it raises errors of many kinds
                raise InputError(f"{path}, expectation {number} ({kind}): {error}") from None
            found.append((kind, arguments, severity))
    return found
