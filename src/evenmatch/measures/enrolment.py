"""Who failed to enrol, who passed the quality gate, and what discarding poor samples gains."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from evenmatch.measures import fairness, inference
from evenmatch.measures.intervals import rate, rate_by_cohort
from evenmatch.measures.resampling import Batch, Replicates, Resampling, totals
from evenmatch.measures.view import Values, View, stack
from evenmatch.population import Population

DISCARDS = np.linspace(0, 0.5, 11).round(2)


@dataclass(frozen=True, eq=False)
class Assessment:
    """The gate's findings, a row a sample."""

    checks: pd.DataFrame  # True passed, False failed, NA not assessed
    quality: np.ndarray  # orders the samples: the lowest are discarded first


def enrolment_rates(
    population: Population, assessment: Assessment | None, resampling: Resampling
) -> Values:
    everyone, is_enrolled = np.ones(len(population), bool), population.is_enrolled
    found = {
        "presented": _by_cohort(population, everyone),
        "failures_to_enrol": _by_cohort(population, ~is_enrolled),
    } | _share("failure_to_enrol_rate", population, ~is_enrolled, everyone)
    if population.is_compliant is not None:
        found |= _share("compliance_rate", population, population.is_compliant, is_enrolled)
        found["compliance_p_value"] = _gaps(
            population, [population.is_compliant], [is_enrolled], resampling
        )[0]
    if assessment is not None and len(assessment.checks.columns):
        passed = list(assessment.checks.fillna(False).to_numpy(bool).T)
        assessed = list(assessment.checks.notna().to_numpy().T & is_enrolled)
        shares = [
            _share("pass_rate", population, *check) for check in zip(passed, assessed, strict=True)
        ]
        found |= stack(shares, axis=-1)
        found["not_assessed"] = np.stack(
            [_by_cohort(population, is_enrolled & ~x) for x in assessed], axis=-1
        )
        found["pass_rate_p_value"] = _gaps(population, passed, assessed, resampling)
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


def _by_cohort(population: Population, is_counted: np.ndarray) -> np.ndarray:
    return np.bincount(population.cohort[is_counted], minlength=len(population.cohorts))


def _share(name: str, population: Population, is_event: np.ndarray, is_trial: np.ndarray) -> Values:
    events, trials = map(population.samples_per_subject, (is_event & is_trial, is_trial))
    return rate_by_cohort(name, events, trials, population.subject_cohort, len(population.cohorts))


def _gaps(
    population: Population,
    passed: list[np.ndarray],
    assessed: list[np.ndarray],
    resampling: Resampling,
) -> np.ndarray:
    """For each check, the p-value of the gap between the cohorts' pass rates."""
    if not resampling.resamples:
        return np.full(len(passed), np.nan)
    masks = [*(np.array(passed) & np.array(assessed)), *assessed]
    counts = np.column_stack([population.samples_per_subject(mask) for mask in masks]).astype(float)
    cohort, cohorts = population.subject_cohort, len(population.cohorts)
    is_summarised = population.is_summarised(population.is_enrolled)

    def gaps(labels: np.ndarray) -> np.ndarray:
        return fairness.spread(
            rate(*np.split(totals(labels, counts, cohorts), 2))[..., is_summarised]
        ).T

    def replicate(batch: Batch) -> Replicates:
        return {"gaps": gaps(batch.shuffled(cohort, is_summarised[cohort], cohorts))}

    seen = gaps(cohort.astype(np.uint8)[:, None])[0]
    return inference.against_chance("gap", seen, resampling.map(replicate)["gaps"])["gap_p_value"]
