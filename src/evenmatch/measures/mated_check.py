"""Howard's mated check: another dataset's error rates, at the thresholds found on this one.

Its FMR is seldom the target there, so a change in its FNMR is no cost of a transform. The cost is
read in that dataset's own audit.
"""

from collections.abc import Callable

import numpy as np
import xarray as xr

from evenmatch.measures.fairness import Weights
from evenmatch.measures.intervals import ENDS, Values
from evenmatch.measures.resampling import Resampling
from evenmatch.measures.variables import VARIABLES
from evenmatch.measures.verification import Verification
from evenmatch.measures.view import View, stack
from evenmatch.scoring.reductions import ORIGINAL, Scores
from evenmatch.scoring.thresholds import OperatingPoints

_PREFIX = "mated_check_"


def with_mated_check(
    results: xr.Dataset, score: Callable[[OperatingPoints], Scores], resampling: Resampling
) -> xr.Dataset:
    """`score` compares the other dataset's samples, under the same variants."""
    thresholds = results["threshold"].sel(subset="all")
    wanted = [one for one in np.unique(thresholds).tolist() if np.isfinite(one)]
    if not wanted:
        return results
    mated = score(OperatingPoints(thresholds=tuple(wanted)))
    # As the scores are held: rounded, and with distances turned.
    held = dict(zip(wanted, mated.variants[ORIGINAL].threshold[0, -len(wanted) :], strict=True))
    checks = {
        name: Verification(View(mated, reductions, 0), Weights(), resampling)
        for name, reductions in mated.variants.items()
    }
    specs = {n.removeprefix(_PREFIX): v for n, v in VARIABLES.items() if n.startswith(_PREFIX)}

    def at(point: xr.DataArray) -> Values:
        old, *new = (held.get(one, np.nan) for one in point.values.tolist())
        before, by_variant = checks[ORIGINAL].at(old), []
        for check, threshold in zip(checks.values(), [old, *new], strict=True):
            is_original = check is checks[ORIGINAL]
            after, kept = (before, before) if is_original else map(check.at, (threshold, old))
            found = after.values | after.changes(before)
            found |= {f"fmr{end}": found[f"fmr{end}"].diagonal() for end in ENDS}
            found |= {f"old_threshold_{name}": value for name, value in kept.values.items()}
            is_blank = {name: np.isnan(threshold) and found[name].dtype != bool for name in specs}
            by_variant.append({n: found[n] * np.nan if is_blank[n] else found[n] for n in specs})
        return stack(by_variant)

    values = stack([at(point) for point in thresholds.T], axis=1)
    variables = {
        _PREFIX + name: (spec.dims, values[name], {"long_name": spec.meaning})
        for name, spec in specs.items()
    }
    return results.assign(variables).assign_coords(
        mated_cohort=np.array(mated.population.cohorts, object)
    )
