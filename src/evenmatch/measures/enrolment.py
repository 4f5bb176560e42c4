"""Who failed to enrol, who passed the quality gate, and what discarding poor samples gains."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenmatch.measures.intervals import Values, rate
from evenmatch.measures.resampling import Resampling
from evenmatch.measures.subject_counts import SubjectCounts
from evenmatch.measures.view import View, stack
from evenmatch.scoring.reductions import Scores

DISCARDS = np.linspace(0, 0.5, 11).round(2)


@dataclass(frozen=True, eq=False)
class Assessment:
    """The gate's findings, a row a sample."""

    checks: pd.DataFrame  # True passed, False failed, NA not assessed
    quality: np.ndarray  # orders the samples: the lowest are discarded first


def enrolment_rates(
    scores: Scores, assessment: Assessment | None, resampling: Resampling
) -> Values:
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

    found = dict(
        zip(
            ("failures_to_enrol", "presented"),
            by_subject(has_failed, everyone).counts(),
            strict=True,
        )
    )
    found |= share("failure_to_enrol_rate", "failure_to_enrol", has_failed, everyone)
    if population.is_compliant is not None:
        found |= share("compliance_rate", "compliance", population.is_compliant, ~has_failed)
    if assessment is not None and len(assessment.checks.columns):
        passed = assessment.checks.fillna(False).to_numpy(bool).T
        assessed = assessment.checks.notna().to_numpy().T
        checks = [
            share("pass_rate", "pass_rate", has_passed, is_assessed & ~has_failed)
            | {"not_assessed": by_subject(~is_assessed, ~has_failed).counts()[0]}
            for has_passed, is_assessed in zip(passed, assessed, strict=True)
        ]
        found |= stack(checks, axis=-1)
    return found


def discarding(view: View, threshold: float, quality: np.ndarray) -> Values:
    """Drop the worst samples of the whole subset, step by step, and keep the threshold."""
    cohort, mated = view.population.cohort[view.members], view.mated
    bars = (
        np.quantile(quality[view.members], DISCARDS, method="higher") if len(cohort) else DISCARDS
    )
    survived = np.searchsorted(bars, quality, side="right")

    def left(cohort: np.ndarray, steps: np.ndarray) -> np.ndarray:
        counts = np.bincount(
            cohort * (len(bars) + 1) + steps, minlength=view.cohorts * (len(bars) + 1)
        )
        return counts.reshape(view.cohorts, -1)[:, :0:-1].cumsum(axis=1)[:, ::-1]

    mated_cohort = view.population.cohort[mated.probe]
    samples = left(cohort, survived[view.members])
    steps, is_missed = (
        np.minimum(survived[mated.probe], survived[mated.reference]),
        mated.score <= threshold,
    )
    return {
        "share_discarded": 1 - rate(samples, samples[:, :1]),
        "fnmr_after_discard": rate(
            left(mated_cohort[is_missed], steps[is_missed]), left(mated_cohort, steps)
        ),
    }
