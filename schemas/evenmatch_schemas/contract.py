"""A contract is a list of clauses. Great Expectations checks each on its table, all at once."""

import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evenmatch import errors
from evenmatch.inputs.cohorts import faulty_rows, source_of

Record = dict[str, Any]  # of a contract that holds: its name, the promises met, and notes

_ONE_AT_A_TIME = threading.Lock()  # Great Expectations is not thread-safe


class Clause(NamedTuple):
    promise: str  # holds no ids, so that it can be shown anywhere
    table: pd.DataFrame  # indexed by the row that a message should name
    expectation: str
    arguments: dict[str, Any]
    severity: str = "critical"


def enforce(contract: str, clauses: Sequence[Clause]) -> Record:
    """Raise with every problem. A clause of lower severity only leaves a note."""
    faults, met, notes = {}, [], []
    with _ONE_AT_A_TIME:
        for clause, outcome in zip(clauses, _outcomes(clauses), strict=True):
            if outcome.success:
                met.append(clause.promise)
            elif clause.severity == "critical":
                faults[clause.promise] = _problems(clause, outcome)
            else:
                notes.append(f"Not met in {contract} ({clause.severity}): {clause.promise}.")
    errors.enforce(contract, faults)
    return {"contract": contract, "met": met, "notes": notes}


def expectation_of(kind: str, arguments: dict[str, Any]) -> Any:
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    return ExpectationConfiguration(kind, arguments).to_domain_obj()


def _outcomes(clauses: Sequence[Clause]) -> Iterator[Any]:
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("evenmatch").add_dataframe_asset("stage")
    whole = asset.add_batch_definition_whole_dataframe("whole")
    for _, table, kind, arguments, _ in clauses:
        batch = whole.get_batch({"dataframe": table.reset_index(drop=True)})
        yield batch.validate(expectation_of(kind, arguments), result_format="COMPLETE")


def _problems(clause: Clause, outcome: Any) -> list[str]:
    table, arguments = clause.table.rename(columns=str.casefold), dict(clause.arguments)
    column = arguments.pop("column", "").casefold()
    why = f"breaks {clause.promise}, with {str(arguments)[:200]}"
    if rows := outcome.result.get("unexpected_index_list"):
        is_faulty = np.isin(range(len(table)), rows)
        return faulty_rows(table, is_faulty, column, "{cell} " * bool(column) + why)
    raised = [x for x in outcome.exception_info.values() if isinstance(x, dict)]
    seen = raised[0]["exception_message"] if raised else outcome.result.get("observed_value", "it")
    return [f"{source_of(table)}{f', column {column}' * bool(column)}: {seen} {why}."]
