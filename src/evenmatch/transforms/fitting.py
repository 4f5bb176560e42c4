"""From labelled embeddings to a transform: list the candidates, try them, choose one."""

from collections.abc import Iterator
from numbers import Integral, Real

import numpy as np

from evenmatch import limits
from evenmatch.errors import InputError, suggest
from evenmatch.population import LEAST_SUBJECTS, Population
from evenmatch.transforms import linear
from evenmatch.transforms.candidates import candidates_for
from evenmatch.transforms.folds import Folds
from evenmatch.transforms.judging import Comparison, Judge, Trial
from evenmatch.transforms.people import People, Samples
from evenmatch.transforms.transform import NO_THRESHOLD, UNMEASURED, Footprint, Transform

METHODS = ("auto", "svd", "erase", "equalize")


def fit_transform(
    embeddings: np.ndarray,
    population: Population,
    *,
    method: str = "auto",
    mated: tuple[np.ndarray, Population] | None = None,
    target_fmr: float = 1e-3,
    fnmr_budget: float = 1.25,
    shuffles: int = 1000,
    seed: int = 0,
    matcher: str | None = None,
) -> Transform:
    """Fit a correction on the enrolled samples of the cohorts that enter summaries.

    Its cost in FNMR is measured on `mated` and on the fitting set's own mated pairs, at the
    threshold that gives `target_fmr` on held-out fitting subjects. `matcher` is only recorded.
    Raises InputError for unusable settings or arrays, and with fewer than two cohorts to compare.
    """
    _check_settings(method, target_fmr, fnmr_budget, shuffles, seed)
    samples = Samples.of(embeddings, population)
    is_summarised = population.is_summarised(samples.population.is_enrolled)
    if is_summarised.sum() < 2:
        raise InputError(
            f"A fit needs two cohorts of at least {LEAST_SUBJECTS} enrolled subjects, and there "
            f"are {is_summarised.sum()}. Group by other columns, or add subjects."
        )
    people = samples.people(is_summarised[population.cohort])
    others = (
        None if mated is None else _mated_people(Samples.of(*mated, people.dimensions), samples)
    )

    rng = np.random.default_rng(seed)
    clustering = linear.clustering_table(people, shuffles, rng)
    # `svd` has nothing to choose, and needs only enough false matches to place a threshold.
    count, false_matches = (2, 80) if method == "svd" else (4, 4000)
    folds = Folds.draw(people, rng, folds=count, pairs_wanted=false_matches / target_fmr)
    judge = Judge(folds, others, float(target_fmr), seed)
    candidates = candidates_for(method, folds, clustering, target_fmr, rng)
    original, *trials = map(judge.trial, candidates)
    is_unfair = judge.is_unfair(original)
    comparison = Comparison(original, trials, judge.mated_pairs, fnmr_budget, is_unfair)
    chosen = comparison.choose(may_decline=method == "auto")

    correction = chosen.candidate.correction
    removed = correction.directions[correction.gains == 0]
    return Transform(
        method=method,
        chosen=chosen.candidate.name,
        correction=correction,
        matcher=matcher,
        cohorts=tuple(np.array(population.cohorts, object)[is_summarised]),
        target_fmr=float(target_fmr),
        threshold=chosen.threshold if judge.supports_target else np.nan,
        fnmr_budget=float(fnmr_budget),
        fnmr_ratio=comparison.cost(chosen),
        is_helpful=comparison.helps(chosen),
        is_risky=comparison.is_risky(chosen),
        fitting_notes=tuple(_notes(judge, comparison, chosen)),
        candidates=comparison.table(chosen),
        clustering=clustering.assign(is_removed=((people.axes @ removed.T) ** 2).sum(axis=1) > 0.5),
        footprint=Footprint.of(samples),
    )


def _mated_people(mated: Samples, fitting: Samples) -> People:
    """The subjects with several samples. Those of the fitting set are cross-validated instead."""
    population = mated.population
    is_repeated = population.samples_per_subject(population.is_enrolled) > 1
    if not is_repeated.any():
        raise InputError("mated: no subject has two enrolled samples, so there is no mated pair.")
    return mated.people(is_repeated[population.subject] & ~np.isin(mated.hashes, fitting.hashes))


def _notes(judge: Judge, comparison: Comparison, chosen: Trial) -> Iterator[str]:
    is_none = chosen is comparison.original
    if not comparison.is_unfair:
        yield (
            "No correction is recommended: among the fitting subjects, the cohorts' FMRs differ "
            "by no more than chance."
        )
    elif is_none and any(map(comparison.helps, comparison.trials)):
        yield (
            "No correction is recommended: none that helps is known to keep FNMR within "
            f"{comparison.budget:g} times the original's."
        )
    elif not comparison.helps(chosen):
        yield "No correction is recommended: none that was tried lowers GARBE beyond chance."

    correction = chosen.candidate.correction
    if not comparison.is_cost_measured:
        why = (
            f"poorly measured: without a correction, {judge.mated_pairs:,} mated pairs give only "
            f"{comparison.original.misses:.0f} false non-matches."
            if judge.mated_pairs
            else "unmeasured: there were no mated pairs."
        )
        if is_none:
            risk = ""
        elif chosen.candidate.is_gentle:
            risk = " It keeps to low rank, which seldom costs much."
        else:
            risk = (
                f" It is not recommended: it removes {correction.rank} of "
                f"{correction.directions.shape[1]} dimensions, and could ruin recognition."
            )
        yield f"{UNMEASURED} {why}{risk}"

    if correction.offset is not None:
        yield (
            "It estimates each face's cohort internally, which some laws restrict. Its offsets "
            "were tuned on the cross-validated scores, so only other people can show its fairness."
        )
    if not judge.supports_target:
        yield (
            f"{NO_THRESHOLD}: FMR {judge.target_fmr:g} needs {1 / judge.target_fmr:,.0f} "
            f"non-mated pairs, and cross-validation had {judge.folds.distinct_pairs:,}."
        )
    if judge.fairness_fmr > judge.target_fmr:
        yield (
            f"The candidates' fairness was compared at FMR {judge.fairness_fmr:g}: at "
            f"{judge.target_fmr:g} the fitting subjects give too few false matches."
        )


def _check_settings(
    method: str, target_fmr: float, budget: float, shuffles: int, seed: int
) -> None:
    if method not in METHODS:
        raise InputError(f"method: there is no {method!r}. {suggest(str(method), METHODS)}")
    if not (isinstance(target_fmr, Real) and 1e-12 <= target_fmr < 1):
        raise InputError(f"target_fmr: expected one rate between 0 and 1, got {target_fmr!r}.")
    if not (isinstance(budget, Real) and 1 <= budget < np.inf):
        raise InputError(
            f"fnmr_budget: expected a ratio of at least 1, as in 1.25; got {budget!r}."
        )
    if not (isinstance(shuffles, Integral) and shuffles >= 100):
        raise InputError(f"shuffles: a 99th percentile needs at least 100, got {shuffles!r}.")
    limits.SHUFFLES.enforce(shuffles, "shuffles")
    if not (isinstance(seed, Integral) and seed >= 0):
        raise InputError(f"seed: expected a whole number from 0 up, got {seed!r}.")
