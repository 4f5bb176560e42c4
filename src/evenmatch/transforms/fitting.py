"""From labelled embeddings to a transform: list the candidates, try them, choose one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real

import numpy as np
import pandas as pd

from evenmatch import limits
from evenmatch.errors import InputError, suggest
from evenmatch.population import LEAST_SUBJECTS, Population
from evenmatch.transforms import linear
from evenmatch.transforms.correction import Correction
from evenmatch.transforms.equalize import classify, equalize
from evenmatch.transforms.folds import Folds
from evenmatch.transforms.judging import Candidate, Comparison, Judge, Trial
from evenmatch.transforms.people import People, Samples
from evenmatch.transforms.transform import NO_THRESHOLD, UNMEASURED, Footprint, Transform

METHODS = ("auto", "svd", "erase", "equalize")

_GENTLE_DAMPING = 0.4
_DAMPINGS = (0.0, 0.2, _GENTLE_DAMPING, 0.6)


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
    folds = Folds.draw(people, (40 if method == "svd" else 4000) / target_fmr, rng)
    judge = Judge(folds, others, float(target_fmr), seed)
    candidates = _candidates(method, folds, clustering, target_fmr, rng)
    original, *trials = map(judge.trial, candidates)
    comparison = Comparison(original, trials, judge.mated_pairs, fnmr_budget)

    is_unfair = judge.is_unfair(original)
    safe = [trial for trial in trials if comparison.is_safe(trial)]
    good = [trial for trial in safe if is_unfair and comparison.helps(trial)]
    fallback = [original] if method == "auto" else safe or trials
    chosen = min(good or fallback, key=comparison.price)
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
        is_helpful=bool(good),
        fitting_notes=tuple(_notes(judge, comparison, chosen, is_unfair)),
        candidates=comparison.table(chosen),
        clustering=clustering.assign(is_removed=((people.axes @ removed.T) ** 2).sum(axis=1) > 0.5),
        footprint=Footprint.of(samples),
    )


@dataclass(frozen=True)
class _Recipe:
    name: str
    is_gentle: bool
    fit: Callable[[People], Correction]
    final_fit: Callable[[People], Correction] | None = None  # if not the same as in the folds


def _candidates(
    method: str,
    folds: Folds,
    clustering: pd.DataFrame,
    target_fmr: float,
    rng: np.random.Generator,
) -> list[Candidate]:
    """No correction, then those that the method may choose from."""
    people = folds.people
    gentle_rank = min(2 * len(people.cohort_sizes), max(people.dimensions // 8, 4))
    nothing = Correction.removing(np.empty((0, people.dimensions)))
    recipes = [_Recipe("none", True, lambda _: nothing)]
    if method in ("svd", "auto"):
        recipes += _svd_recipes(clustering, gentle_rank, with_cuts=method == "auto")
    if method != "svd":
        dampings = (_GENTLE_DAMPING,) if method == "equalize" else _DAMPINGS
        recipes += _erase_recipes(people, gentle_rank, dampings)

    fits, classifiers = [], []
    for training in folds.training_sets():
        fits.append([recipe.fit(training) for recipe in recipes])
        if method == "equalize":
            classifiers.append(classify(training))
    fits.append([(recipe.final_fit or recipe.fit)(people) for recipe in recipes])
    none, *rest = (
        Candidate(recipe.name, corrections, recipe.is_gentle)
        for recipe, corrections in zip(recipes, zip(*fits, strict=True), strict=True)
    )
    if method == "equalize":
        classifiers.append(classify(people))
        rest = [
            Candidate(
                f"equalize, after {base.name}",
                equalize(folds, base.corrections, classifiers, target_fmr, rng),
                base.is_gentle,
            )
            for base in rest
        ]
    return [none, *rest]


def _svd_recipes(
    clustering: pd.DataFrame, gentle_rank: int, *, with_cuts: bool
) -> Iterator[_Recipe]:
    """The paper's method, and its most clustered components alone.

    A fold has fewer subjects, and its own test would remove fewer components and so hide the cost.
    Folds therefore remove as many as the final fit does.
    """
    significant = clustering[clustering["index"] > clustering["null_99"]]
    components = significant.sort_values("index", ascending=False).index.to_numpy()
    cuts = [cut for cut in (2, 4, 8, 16, 32) if with_cuts and cut < len(components)]
    for rank in (*cuts, len(components)):
        yield _Recipe(
            f"svd, top {rank} components"
            if rank in cuts
            else f"svd, {rank} significant components",
            rank <= gentle_rank,
            partial(linear.remove_most_clustered, rank=rank),
            partial(linear.remove_components, components=components[:rank]),
        )


def _erase_recipes(
    people: People, gentle_rank: int, dampings: tuple[float, ...]
) -> Iterator[_Recipe]:
    distinct = linear.distinct_means(people)
    for rank in sorted({min(distinct, gentle_rank), distinct}):
        for share in dampings:
            yield _Recipe(
                f"erase, {rank} directions" + (f", damping {share:.0%}" if share else ""),
                rank <= gentle_rank and share <= _GENTLE_DAMPING,
                partial(linear.erase, rank=rank, damped_share=share),
            )


def _mated_people(mated: Samples, fitting: Samples) -> People:
    """The subjects with several samples. Those of the fitting set are cross-validated instead."""
    population = mated.population
    is_repeated = population.samples_per_subject(population.is_enrolled) > 1
    if not is_repeated.any():
        raise InputError("mated: no subject has two enrolled samples, so there is no mated pair.")
    return mated.people(is_repeated[population.subject] & ~np.isin(mated.hashes, fitting.hashes))


def _notes(judge: Judge, comparison: Comparison, chosen: Trial, is_unfair: bool) -> Iterator[str]:
    is_none = chosen is comparison.original
    if not is_unfair:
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

    if not comparison.is_cost_measured:
        yield (
            f"{UNMEASURED} poorly measured: the {judge.mated_pairs:,} mated pairs give "
            f"only {comparison.original.misses:.0f} false non-matches without a correction."
            if judge.mated_pairs
            else f"{UNMEASURED} unmeasured: there were no mated pairs."
        )
        correction = chosen.candidate.correction
        if not chosen.candidate.is_gentle:
            yield (
                f"It removes {correction.rank} of {correction.directions.shape[1]} dimensions, "
                "which can ruin recognition. It is not recommended until that cost is measured."
            )
        elif not is_none:
            yield "It is of low rank, which seldom costs much. Measure the cost before relying on it."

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
