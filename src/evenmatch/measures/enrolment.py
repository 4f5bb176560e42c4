"""Failures to enrol and to compare, who passed the gate, and what discarding poor samples gains."""

from dataclasses import replace

import numpy as np
import pandas as pd

from evenmatch.measures.intervals import Values, rate
from evenmatch.measures.resampling import Resampling
from evenmatch.measures.subject_counts import SubjectCounts
from evenmatch.measures.view import View, stack
from evenmatch.scoring.reductions import Scores

DISCARDS = np.linspace(0, 0.5, 11).round(2)


def sizes(view: View, _: Values) -> Values:
    return {
        "subjects": view.population.subjects_per_cohort(view.members),
        "samples": np.bincount(view.population.cohort[view.members], minlength=view.cohorts),
        "is_summarised": view.is_summarised,
    }


def enrolment_rates(scores: Scores, checks: pd.DataFrame, resampling: Resampling) -> Values:
    """`checks` has a column for each of the gate's: True passed, False failed, NA not assessed."""
    population, has_failed = scores.population, scores.has_no_template
    everyone, cohorts = np.ones(len(population), bool), len(population.cohorts)
    # A cohort that failed to enrol is the very one to compare.
    is_compared = population.is_summarised(everyone)

    def share(name: str, test: str, is_event: np.ndarray, is_trial: np.ndarray) -> Values:
        counts = by_subject(is_event, is_trial)
        p_value = counts.rivals(is_compared, resampling).p_value
        return counts.rates().named(name) | {f"{test}_p_value": p_value}

    def by_subject(is_event: np.ndarray, is_trial: np.ndarray) -> SubjectCounts:
        events, trials = map(population.samples_per_subject, (is_event & is_trial, is_trial))
        return SubjectCounts(events, trials, population.subject_cohort, cohorts)

    failures, presented = by_subject(has_failed, everyone).counts()
    found = {"failures_to_enrol": failures, "presented": presented}
    found |= share("failure_to_enrol_rate", "failure_to_enrol", has_failed, everyone)
    if population.is_compliant is not None:
        found |= share("compliance_rate", "compliance", population.is_compliant, ~has_failed)
    if len(checks.columns):
        passed, assessed = checks.fillna(False).to_numpy(bool).T, checks.notna().to_numpy().T
        by_check = [
            share("pass_rate", "pass_rate", has_passed, is_assessed & ~has_failed)
            | {"not_assessed": by_subject(~is_assessed, ~has_failed).counts()[0]}
            for has_passed, is_assessed in zip(passed, assessed, strict=True)
        ]
        found |= stack(by_check, axis=-1)
    return found


def failed_comparisons(view: View, _: Values) -> Values:
    """FNMR alone would reward a matcher for declining hard comparisons."""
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
        rates = counts.rates().divided(overlap)
        rivals = counts.rivals(view.is_summarised, view.resampling)
        fewer = rivals.rates.divided(overlap)
        rivals = replace(rivals, rates=fewer, fair_size=rivals.fair_size / overlap)
        failures, listed = (total // (1 if kind == "mated" else 2) for total in counts.counts())
        found |= {f"{kind}_failures": failures, f"{kind}_listed": listed}
        found |= rates.named(f"{kind}_failure_rate")
        found[f"{kind}_failure_p_value"] = rivals.p_value
    return found


def discarding(view: View, at: Values) -> Values:
    """Drop the worst samples of the whole subset, step by step, and keep the threshold."""
    if (quality := view.quality) is None:
        return {}
    cohort, mated = view.population.cohort[view.members], view.mated
    own = quality[view.members]
    bars = np.quantile(own, DISCARDS, method="higher") if len(own) else DISCARDS
    survived = np.searchsorted(bars, quality, side="right")

    def left(cohort: np.ndarray, steps: np.ndarray) -> np.ndarray:
        width = len(bars) + 1
        counts = np.bincount(cohort * width + steps, minlength=view.cohorts * width)
        return counts.reshape(view.cohorts, -1)[:, :0:-1].cumsum(axis=1)[:, ::-1]

    mated_cohort = view.population.cohort[mated.probe]
    samples = left(cohort, survived[view.members])
    steps = np.minimum(survived[mated.probe], survived[mated.reference])
    is_missed = mated.score <= at["threshold"]
    fnmr = rate(left(mated_cohort[is_missed], steps[is_missed]), left(mated_cohort, steps))
    return {"share_discarded": 1 - rate(samples, samples[:, :1]), "fnmr_after_discard": fnmr}
