"""The run folder's `samples.csv`: what became of each row of the manifest."""

import numpy as np
import pandas as pd
import xarray as xr

from evenmatch.population import ENROLLED, Population
from evenmatch.rally import checks_of, whereabouts

UNSCORED, UNASSESSED = "no scores", "not_assessed"
_COLUMNS = ["dataset", "sample", "subject", "cohort", "path", "status", "is_compliant"]
_COLUMNS += ["failed_checks", "not_assessed", "matcher", "manifest_subject"]


def sample_table(rally: xr.Dataset, scored: Population) -> pd.DataFrame:
    status, checks = rally["status"].values, checks_of(rally)
    table = whereabouts(rally).assign(
        place=rally["manifest_place"].values,
        cohort=np.array(scored.cohorts, object)[scored.cohort],
        status=np.where((status == ENROLLED) & ~scored.is_enrolled, UNSCORED, status),
    )
    excluded = pd.DataFrame(rally.attrs["excluded"])
    if "passed" in rally:
        is_compliant = rally["is_compliant"].values & (status == ENROLLED)
        table["is_compliant"], excluded["is_compliant"] = is_compliant, False
        failed = _names(~checks.fillna(True))
        table["failed_checks"] = np.where(~is_compliant & (failed == ""), UNASSESSED, failed)
        table["not_assessed"] = _names(checks.isna())
    table = pd.concat([table, excluded]).assign(matcher=rally.attrs["matcher"])
    return table.iloc[np.lexsort((table["place"], table["dataset"].factorize()[0]))].reindex(
        columns=_COLUMNS
    )


def _names(marks: pd.DataFrame) -> np.ndarray:
    kinds, kind = np.unique(marks.to_numpy(bool), axis=0, return_inverse=True)
    return np.array([";".join(marks.columns[one]) for one in kinds], object)[kind]
