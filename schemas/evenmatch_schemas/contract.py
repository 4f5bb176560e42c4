"""A contract is a list of clauses on a table. Great Expectations checks them, all at once."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from evenmatch.errors import InputError

_MOST_ROWS = 100  # listed for one clause
_ONE_AT_A_TIME = threading.Lock()  # Great Expectations is not thread-safe


@dataclass(frozen=True)
class Clause:
    promise: str  # holds no ids, so that it can be shown anywhere
    complaint: str  # may name a failing row's cells in braces, or `{observed}`
    expectation: str
    arguments: dict[str, Any] = field(default_factory=dict)
    column: str | None = None  # the user's column that is at fault, if not the expectation's


class BrokenContract(InputError):
    """`problems` name rows and values; `contract` and `broken` do not."""

    contract: str
    broken: list[str]


@dataclass(frozen=True, eq=False)
class Contract:
    name: str
    source: str
    table: pd.DataFrame  # indexed by the row that a message should name
    clauses: Sequence[Clause]

    def enforce(self) -> dict[str, Any]:
        """Return the record of a contract that holds, or raise with every problem."""
        outcomes = zip(self.clauses, _validate(self.table, self.clauses), strict=True)
        failed = {
            c.promise: self._problems(c, done.result) for c, done in outcomes if not done.success
        }
        if failed:
            error = BrokenContract(
                *(problem for problems in failed.values() for problem in problems)
            )
            error.contract, error.broken = self.name, list(failed)
            raise error
        return {"contract": self.name, "met": [clause.promise for clause in self.clauses]}

    def _problems(self, clause: Clause, result: dict[str, Any]) -> list[str]:
        column = clause.column or clause.arguments.get("column")
        place = f", column {column}" if column else ""
        if not (rows := result.get("unexpected_index_list")):
            observed = np.asarray(result.get("observed_value", "nothing that could be checked"))
            cells = dict.fromkeys(self.table.columns, "") | {"observed": observed.tolist()}
            return [f"{self.source}{place}: {clause.complaint.format_map(cells)}"]
        shown, problems = self.table.iloc[rows[:_MOST_ROWS]], []
        for row, cells in zip(shown.index, shown.to_dict("records"), strict=True):
            why = clause.complaint.format_map(cells | {"observed": cells.get(column or "")})
            problems.append(f"{self.source}, row {row}{place}: {why}")
        if more := len(rows) - len(shown):
            problems.append(f"{self.source}{place}: and {more:,} more such rows.")
        return problems


def _validate(table: pd.DataFrame, clauses: Sequence[Clause]) -> list[Any]:
    import great_expectations as gx
    from great_expectations.data_context.types.base import ProgressBarsConfig
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    with _ONE_AT_A_TIME:
        context = gx.get_context(mode="ephemeral")
        context.variables.progress_bars = ProgressBarsConfig(globally=False)
        asset = context.data_sources.add_pandas("evenmatch").add_dataframe_asset("stage")
        batch = asset.add_batch_definition_whole_dataframe("whole").get_batch(
            {"dataframe": table.reset_index(drop=True)}
        )
        expectations = [
            ExpectationConfiguration(c.expectation, c.arguments, meta={"clause": k}).to_domain_obj()
            for k, c in enumerate(clauses)
        ]
        suite = gx.ExpectationSuite("contract", expectations)
        outcomes = batch.validate(suite, result_format="COMPLETE").results
    # They come back in another order.
    by_clause = {outcome.expectation_config.meta["clause"]: outcome for outcome in outcomes}  # type: ignore[union-attr]
    return [by_clause[k] for k in range(len(clauses))]
