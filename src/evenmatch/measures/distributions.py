"""Each cohort's mated and within-cohort non-mated scores, after Krishnapriya et al."""

import numpy as np

from evenmatch.measures.intervals import rate
from evenmatch.measures.view import Values, View
from evenmatch.scoring.reductions import BINS

COARSENING = 4  # results hold every fourth bin edge
LOW_TAIL = 0.01


def mated_histogram(view: View) -> np.ndarray:
    bins = view.mated_cohort.astype(np.intp) * BINS + view.scores.scale.bin_of(view.mated.score)
    return np.bincount(bins, minlength=view.cohorts * BINS).reshape(view.cohorts, BINS)


def distributions(view: View) -> Values:
    nonmated, mated = view.histogram[: view.cohorts], mated_histogram(view)
    found = _curves(nonmated, mated)
    pooled = _curves(view.histogram.sum(axis=0), mated.sum(axis=0))
    found |= {f"pooled_{name}": values for name, values in pooled.items()}
    for kind, counts in (("nonmated", nonmated), ("mated", mated)):
        shares = share_below(counts)
        found[f"ks_{kind}"] = np.array([np.abs(shares - one).max(axis=1) for one in shares])
    return found | _moments(view, nonmated.sum(axis=1), mated.sum(axis=1))


def own_thresholds(view: View, point: int, shared_fnmr: np.ndarray) -> Values:
    """The threshold that each cohort would need for the target by itself, and its FNMR there."""
    thresholds = view.reductions.cohort_threshold[view.subset, point]
    is_missed = view.mated.score <= thresholds[view.mated_cohort]
    missed, trials = (np.bincount(view.mated_cohort, x, view.cohorts) for x in (is_missed, None))
    fnmr = np.where(np.isnan(thresholds), np.nan, rate(missed, trials))
    chosen = view.is_summarised(view.population)
    own, shared = (np.subtract.outer(x[chosen], x[chosen]) for x in (fnmr, shared_fnmr))
    return {
        "cohort_threshold": thresholds,
        "fnmr_at_cohort_threshold": fnmr,
        "is_ranked_differently": np.asarray((own * shared < 0).any()),
    }


def share_below(counts: np.ndarray) -> np.ndarray:
    """The share of the scores below each bin's lower edge."""
    running = counts.cumsum(axis=-1)
    return rate(running - counts, running[..., -1:])


def _curves(nonmated: np.ndarray, mated: np.ndarray) -> Values:
    fmr = rate(nonmated[..., ::-1].cumsum(axis=-1)[..., ::-1], nonmated.sum(axis=-1, keepdims=True))
    fnmr = share_below(mated)
    return {
        "nonmated_histogram": nonmated.reshape(*nonmated.shape[:-1], -1, COARSENING).sum(axis=-1),
        "mated_histogram": mated.reshape(*mated.shape[:-1], -1, COARSENING).sum(axis=-1),
        "fmr_curve": fmr[..., ::COARSENING],
        "fnmr_curve": fnmr[..., ::COARSENING],
        "eer": np.reshape(
            list(map(_crossing, np.atleast_2d(fmr), np.atleast_2d(fnmr))), fmr.shape[:-1]
        ),
    }


def _crossing(fmr: np.ndarray, fnmr: np.ndarray) -> float:
    fmr, fnmr = np.append(fmr, 0), np.append(fnmr, 1)
    return np.nan if np.isnan(fmr[0] + fnmr[0]) else float(np.interp(0, fnmr - fmr, fmr))


def _moments(view: View, nonmated_pairs: np.ndarray, mated_pairs: np.ndarray) -> Values:
    sums = view.reductions.moments[view.subset, : view.cohorts]
    nonmated_mean, mean_square = rate(sums.T, nonmated_pairs)
    nonmated_variance = np.maximum(mean_square - nonmated_mean**2, 0)
    cohort, scores = view.mated_cohort, view.mated.score
    mated_mean = rate(np.bincount(cohort, scores, view.cohorts), mated_pairs)
    squares = np.bincount(cohort, (scores - mated_mean[cohort]) ** 2, view.cohorts)
    mated_variance = rate(squares, mated_pairs)
    by_cohort = scores[np.argsort(cohort.astype(np.int8), kind="stable")]
    parts = np.split(by_cohort, mated_pairs.cumsum()[:-1])
    deviation = np.sqrt((mated_variance + nonmated_variance) / 2)
    return {
        "nonmated_mean": nonmated_mean,
        "nonmated_sd": np.sqrt(nonmated_variance),
        "mated_mean": mated_mean,
        "mated_sd": np.sqrt(mated_variance),
        "mated_low_tail": np.array([np.quantile(x, LOW_TAIL) if len(x) else np.nan for x in parts]),
        "d_prime": rate(np.abs(mated_mean - nonmated_mean), deviation),
    }
