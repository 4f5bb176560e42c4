"""Comparisons that gave no score. FNMR alone would reward a matcher for declining hard ones."""

from dataclasses import replace

import numpy as np

from evenmatch.measures.intervals import Values
from evenmatch.measures.resampling import Resampling
from evenmatch.measures.view import View


def failed_comparisons(view: View, resampling: Resampling) -> Values:
    as_probe, mated, within = view.failed
    cohort = view.population.subject_cohort
    scored_within = view.comparisons[:, np.arange(len(cohort)), cohort].sum(axis=0)
    kinds = {
        "mated": view.by_subject(mated, mated + view.mated_per_subject),
        "nonmated": view.by_subject(within, within + scored_within),
    }
    found = {"failed_comparisons": kinds["mated"].total(as_probe).astype(np.int64)}
    for kind, counts in kinds.items():
        # Each non-mated pair is counted for both of its subjects, and either may be the cause.
        overlap = 1 if kind == "mated" else 4 if view.scores.names_subjects else 2
        rates, rivals = (
            counts.rates().divided(overlap),
            counts.rivals(view.is_summarised, resampling),
        )
        rivals = replace(
            rivals, rates=rivals.rates.divided(overlap), fair_size=rivals.fair_size / overlap
        )
        failures, listed = (total // (1 if kind == "mated" else 2) for total in counts.counts())
        found |= {f"{kind}_failures": failures, f"{kind}_listed": listed}
        found |= rates.named(f"{kind}_failure_rate")
        found[f"{kind}_failure_p_value"] = rivals.p_value
    return found
