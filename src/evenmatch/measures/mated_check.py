"""Howard's mated check: another dataset's mated pairs, at the thresholds found on this one."""

import numpy as np
import xarray as xr

from evenmatch.measures import inference
from evenmatch.measures.intervals import rate, rate_by_cohort
from evenmatch.measures.resampling import Batch, Replicates, Resampling, totals
from evenmatch.measures.variables import VARIABLES
from evenmatch.measures.view import Values, View, stack
from evenmatch.scoring.reductions import ORIGINAL, Scores


def with_mated_check(results: xr.Dataset, mated: Scores, resampling: Resampling) -> xr.Dataset:
    thresholds = results["threshold"].sel(subset="all") * mated.scale.sign
    original, cohort = View(mated, mated.variants[ORIGINAL], 0), mated.population.subject_cohort

    def at(variant: str, point: int) -> Values:
        view, (old, new) = (
            View(mated, mated.variants[variant], 0),
            thresholds.loc[[ORIGINAL, variant]].values[:, point],
        )
        before, after = original.false_nonmatches(old), view.false_nonmatches(new)
        found, pooled = (
            _rates(view, group, before, after, resampling) for group in (cohort, 0 * cohort)
        )
        found |= {f"pooled_{name}": value[0] for name, value in pooled.items()}
        found["old_threshold_pooled_fnmr"] = rate(
            view.false_nonmatches(old).sum(), view.mated_per_subject.sum()
        )
        return {name: value * np.nan if np.isnan(new) else value for name, value in found.items()}

    points = range(thresholds.sizes["operating_point"])
    values = stack([stack([at(variant, point) for point in points]) for variant in mated.variants])
    specs = {name: VARIABLES[f"mated_check_{name}"] for name in values}
    variables = {
        f"mated_check_{n}": (spec.dims, values[n], {"long_name": spec.meaning})
        for n, spec in specs.items()
    }
    return results.assign(variables).assign_coords(
        mated_cohort=np.array(mated.population.cohorts, object)
    )


def _rates(
    view: View, group: np.ndarray, before: np.ndarray, after: np.ndarray, resampling: Resampling
) -> Values:
    """Each group's FNMR, and its change, from each subject's false non-matches."""
    trials, groups = view.mated_per_subject, int(group.max()) + 1

    def replicate(batch: Batch) -> Replicates:
        labels = np.where(batch.halves(len(group)), group[:, None], groups).astype(np.uint8)
        counts = np.column_stack([after - before, trials]).astype(float)
        return {"change": rate(*totals(labels, counts, groups))}

    drawn = resampling.map(replicate)["change"] if resampling.resamples else np.zeros((0, groups))
    old, errors, pairs = (
        np.bincount(group, x, groups).astype(np.int64) for x in (before, after, trials)
    )
    values = {"false_nonmatches": errors, "mated_pairs": pairs}
    values |= rate_by_cohort("fnmr", after, trials, group, groups)
    return values | inference.change("fnmr", rate(old, pairs), values["fnmr"], drawn)
