"""The one threshold at which even the worst cohort meets a target FMR, and what it costs."""

from dataclasses import replace

import numpy as np

from evenmatch.errors import InputError
from evenmatch.measures.errors import Errors
from evenmatch.measures.intervals import Values, rate
from evenmatch.measures.view import View
from evenmatch.scoring.reductions import Reductions, Scores
from evenmatch.scoring.thresholds import worst_cohort_threshold


def its_cost(view: View, at: Values) -> Values:
    threshold = float(_thresholds(view)[at["operating_point"]])
    blank = 0 * np.sign(threshold)  # NaN if there is no such threshold
    fmr = rate(np.asarray(len(view.above(threshold))), at["pooled_nonmated_pairs"])
    found = Errors(view, threshold).misses.pooled().rates()[0].named("pooled_fnmr_at_worst_cohort")
    found |= {"worst_cohort_threshold": np.asarray(threshold), "pooled_fmr_at_worst_cohort": fmr}
    return {name: np.asarray(value + blank) for name, value in found.items()}


def with_worst_cohort(scores: Scores) -> Scores:
    """With a further operating point for each target, before all the others."""
    points, count = scores.points, len(scores.points.targets)
    if not count or points.is_matched:
        raise InputError("The worst-cohort threshold is set for a target FMR. Name one.")

    def extended(one: Reductions) -> Reductions:
        worst = [_thresholds(View(scores, one, k))[:count] for k in range(len(one.threshold))]
        own = np.hstack([one.cohort_threshold[:, :count], one.cohort_threshold])
        return replace(one, threshold=np.hstack([worst, one.threshold]), cohort_threshold=own)

    points = replace(points, targets=points.targets * 2, worst_cohort=count)
    return replace(
        scores, points=points, variants={n: extended(x) for n, x in scores.variants.items()}
    )


def _thresholds(view: View) -> np.ndarray:
    own = view.reductions.cohort_threshold[view.subset][:, view.is_summarised]
    return worst_cohort_threshold(own, view.reductions.threshold[view.subset])
