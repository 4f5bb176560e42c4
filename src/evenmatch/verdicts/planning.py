"""The rally that would decide a set of limits, going by a pilot."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from evenmatch.errors import InputError
from evenmatch.verdicts.forecast import Forecast, why_not
from evenmatch.verdicts.limits import LimitCheck, checked
from evenmatch.verdicts.requirements import MET, NOT_MEASURED, NOT_MET, judged_at
from evenmatch.verdicts.wording import Slice, count


def plan(pilot: Slice, limits: Mapping[str, Any], power: float) -> pd.DataFrame:
    """A row for each cohort. Its `outlook` is the verdict that the pilot points to."""
    if not 0.5 <= power <= 0.99:
        raise InputError(f"The power is a chance from 0.5 to 0.99, as 0.8 is; got {power:g}.")
    if why := why_not(pilot := judged_at(pilot, limits)):
        raise InputError(why)
    cohorts, found = pilot["cohort"], list(checked(pilot, limits))
    rows = [row for _, own in found for row in own]
    blank = [row for row in rows if row.verdict == NOT_MEASURED]
    failing = [row for row in rows if row.points_to_not_met]
    outlook = np.full(len(cohorts), MET, object)
    for verdict, some in ((NOT_MEASURED, blank), (NOT_MET, failing)):
        for row in some:
            outlook[(cohorts == row.cohort) | (row.cohort not in cohorts)] = verdict
    forecast = Forecast(pilot, [provision for provision, _ in found if provision], power)
    subjects = forecast.subjects() if forecast.measured else np.full(len(cohorts), np.nan)
    columns = {"cohort": cohorts, "subjects": subjects, "samples_per_subject": forecast.samples}
    table = pd.DataFrame(columns | {"pilot_subjects": pilot["subjects"], "outlook": outlook})
    table = table[forecast.mix > 0].reset_index(drop=True)
    table = table.astype({name: int for name in [*columns][1:] if np.isfinite(table[name]).all()})
    left_out = (f"Not measured, and so not planned for: {x.requirement}. {x.reason}" for x in blank)
    table.attrs["notes"] = [_gist(table, forecast, failing), *dict.fromkeys(left_out)]
    return table


def _gist(table: pd.DataFrame, forecast: Forecast, failing: list[LimitCheck]) -> str:
    if not forecast.measured:
        return "The pilot measured none of the limits, so it gives no plan."
    total, chance = table["subjects"].sum(), f"a chance of {forecast.power:.0%}"
    size = f"A rally of {count(total)} subjects has {chance} to reach a decision.{forecast.remark}"
    if forecast.pilot["has_dominant_subjects"]:
        size += " That is rough, since a few of the pilot's subjects hold most of its pairs."
    elif total > table["pilot_subjects"].sum():
        size += " That is rough, since the pilot is smaller. Plan again part of the way there."
    if np.isinf(total):
        size = f"The pilot lies so near a limit that no rally has {chance} to decide it."
    if not failing:
        return f"The pilot points to met. {size}"
    which = "; ".join(dict.fromkeys(one.requirement for one in failing))
    return f"The pilot points to not met: {which}. If so, no rally of any size will pass. {size}"
