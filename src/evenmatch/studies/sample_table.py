"""The run folder's `samples.csv`: what became of each row of the manifest."""

import numpy as np
import pandas as pd

from evenmatch.curation.suspects import PLACEHOLDER
from evenmatch.studies.rallies import Rally

EXCLUDED, UNSCORED = "excluded", "no scores"


def sample_table(rally: Rally, is_scored: np.ndarray) -> pd.DataFrame:
    people, table = rally.population, rally.described().drop(columns="photo")
    table.insert(3, "cohort", np.array(people.cohorts, object)[people.cohort])
    table["status"] = np.where(people.is_enrolled & ~is_scored, UNSCORED, rally.status)
    table.loc[rally.placeholder >= 0, "status"] = PLACEHOLDER
    table["is_compliant"], table["failed_checks"], table["not_assessed"] = None, "", ""
    excluded = rally.excluded.assign(status=EXCLUDED, is_compliant=None)
    if rally.assessment is not None:
        checks, excluded["is_compliant"] = rally.assessment.checks, False
        table["is_compliant"] = people.subsets["compliant"].astype(object)
        table["failed_checks"] = _names(~checks.fillna(True))
        table["not_assessed"] = _names(checks.isna())

    table["place"] = rally.place
    table = pd.concat([table, excluded.reindex(columns=table.columns, fill_value="")])
    arrival = table["dataset"].map({source.name: k for k, source in enumerate(rally.sources)})
    in_order = table.iloc[np.lexsort((table["place"], arrival))]
    return in_order.drop(columns="place").assign(matcher=rally.matcher)


def _names(marks: pd.DataFrame) -> np.ndarray:
    kinds, kind = np.unique(marks.to_numpy(bool), axis=0, return_inverse=True)
    return np.array([";".join(marks.columns[one]) for one in kinds], object)[kind]
