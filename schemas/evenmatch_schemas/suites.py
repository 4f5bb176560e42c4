"""Users' own Great Expectations suites for a dataset."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from evenmatch.errors import InputError
from evenmatch.inputs.cohorts import source_of
from evenmatch.inputs.numbers import to_numbers
from evenmatch.inputs.text import column_name, reading
from evenmatch.population import Population
from evenmatch_schemas.contract import Clause, Contract

AFTER_ENROLMENT = {"is_enrolled", "cohort_failure_to_enrol_rate"}
_AGGREGATES = ("min", "max", "mean", "median", "stdev", "sum", "quantile")


def own_suite(
    path: Path, table: pd.DataFrame, population: Population, *, is_enrolled: bool
) -> Contract:
    """The suite's expectations that are due before enrolment, or those due after it."""
    clauses = [
        c for c in _read(path) if (c.arguments.get("column") in AFTER_ENROLMENT) == is_enrolled
    ]
    everyone, cohort = np.ones(len(table), bool), population.cohort
    facts = table.mask(table == "").assign(
        cohort=np.array(population.cohorts, object)[cohort],
        cohort_subjects=population.subjects_per_cohort(everyone)[cohort],
        is_enrolled=population.is_enrolled.astype(int),
        cohort_failure_to_enrol_rate=(
            np.bincount(cohort, ~population.is_enrolled) / np.bincount(cohort)
        )[cohort],
    )
    for clause in clauses:
        column = clause.arguments.get("column", "")
        is_numeric = (
            "_values_to_be_between" in clause.expectation
            or clause.expectation.split("_")[2] in _AGGREGATES
        )
        if column in table and is_numeric:
            facts[column] = to_numbers(table, column)
    return Contract("your own suite", source_of(table), facts, clauses)


def _read(path: Path) -> list[Clause]:
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    clauses = []
    # Great Expectations would drop a misspelt expectation from a suite, and then pass the suite.
    with reading(path, "a Great Expectations suite in JSON"):
        for number, given in enumerate(json.loads(path.read_bytes())["expectations"], 1):
            kind, arguments = given["type"], dict(given.get("kwargs", {}))
            if "column" in arguments:
                arguments["column"] = column_name(arguments["column"])
            try:
                ExpectationConfiguration(kind, arguments).to_domain_obj()
            except Exception as error:  # it raises errors of many kinds
                raise InputError(f"{path}, expectation {number} ({kind}): {error}") from None
            wanted = json.dumps({key: value for key, value in arguments.items() if key != "column"})
            complaint = f"breaks {kind} {wanted}".replace("{", "{{").replace("}", "}}")
            clauses.append(
                Clause(f"{number}: {kind}", f"{{observed!r}} {complaint}.", kind, arguments)
            )
    return clauses
