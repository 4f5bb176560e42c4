"""A contract is a list of clauses. Great Expectations checks each on its table, all at once."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from evenmatch import errors
from evenmatch.inputs.cohorts import faulty_rows, source_of

_ONE_AT_A_TIME = threading.Lock()  # Great Expectations is not thread-safe


@dataclass(frozen=True, eq=False)
class Clause:
    promise: str  # holds no ids, so that it can be shown anywhere
    table: pd.DataFrame  # indexed by the row that a message should name
    expectation: str
    arguments: dict[str, Any]
    severity: str = "critical"


def enforce(contract: str, clauses: Sequence[Clause]) -> dict[str, Any]:
    """Return the record of a contract that holds, or raise with every problem.

    A clause of lower severity that is not met only leaves a note, unless it could not be checked.
    """
    faults, met, notes = {}, [], []
    for clause, outcome in zip(clauses, _validate(clauses), strict=True):
        if outcome.success:
            met.append(clause.promise)
        elif clause.severity == "critical" or not outcome.result:
            faults[clause.promise] = _problems(clause, outcome)
        else:
            notes.append(
                f"Not met in {contract}, with severity {clause.severity}: {clause.promise}."
            )
    errors.enforce(contract, faults)
    return {"contract": contract, "met": met, "notes": notes}


def _problems(clause: Clause, outcome: Any) -> list[str]:
    table, column = (
        clause.table,
        clause.arguments.get("column", clause.arguments.get("column_A", "")),
    )
    if rows := outcome.result.get("unexpected_index_list"):
        why = (
            "{cell!r} " * bool(column)
            + "breaks "
            + clause.promise.replace("{", "{{").replace("}", "}}")
        )
        return faulty_rows(table, np.isin(range(len(table)), rows), column, why)
    raised = (
        x["exception_message"] for x in outcome.exception_info.values() if isinstance(x, dict)
    )
    seen = outcome.result.get("observed_value", next(raised, "what is there"))
    place = source_of(table) + f", column {column}" * bool(column)
    return [f"{place}: {np.asarray(seen, object).tolist()!r} breaks {clause.promise}."]


def expectation_of(kind: str, arguments: dict[str, Any]) -> Any:
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    return ExpectationConfiguration(kind, arguments).to_domain_obj()


def _validate(clauses: Sequence[Clause]) -> list[Any]:
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    with _ONE_AT_A_TIME:
        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        asset = context.data_sources.add_pandas("evenmatch").add_dataframe_asset("stage")
        whole = asset.add_batch_definition_whole_dataframe("whole")
        return [
            whole.get_batch({"dataframe": one.table.reset_index(drop=True)}).validate(
                expectation_of(one.expectation, one.arguments), result_format="COMPLETE"
            )
            for one in clauses
        ]
