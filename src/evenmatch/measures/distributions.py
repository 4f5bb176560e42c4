"""Each cohort's mated and within-cohort non-mated scores, after Krishnapriya et al."""

import numpy as np

from evenmatch.measures.intervals import Values, rate
from evenmatch.measures.view import View
from evenmatch.scoring.design import cohort_sums

COARSENING = 4  # results hold every fourth bin edge
LOW_TAIL = 0.01


def distributions(view: View, _: Values) -> Values:
    nonmated, mated = view.histogram[: view.cohorts], view.mated_sums[0]
    found = _curves(nonmated, mated)
    pooled = _curves(view.histogram.sum(axis=0), mated.sum(axis=0))
    found |= {f"pooled_{name}": values for name, values in pooled.items()}
    for kind, counts in (("nonmated", nonmated), ("mated", mated)):
        shares = share_below(counts)
        found[f"ks_{kind}"] = np.array([np.abs(shares - one).max(axis=1) for one in shares])
    return found | _moments(view)


def own_thresholds(view: View, at: Values) -> Values:
    """The threshold that each cohort would need for the target by itself, and its FNMR there."""
    thresholds = view.reductions.cohort_threshold[view.subset, at["operating_point"]]
    counts = view.false_nonmatches(thresholds), view.mated_per_subject
    missed, trials = cohort_sums(view.population, counts)
    fnmr = np.where(np.isnan(thresholds), np.nan, rate(missed, trials))
    chosen = view.is_summarised
    own, shared = (np.subtract.outer(x[chosen], x[chosen]) for x in (fnmr, at["fnmr"]))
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
        "eer": np.vectorize(_crossing, signature="(n),(n)->()")(fmr, fnmr),
    }


def _crossing(fmr: np.ndarray, fnmr: np.ndarray) -> float:
    fmr, fnmr = np.append(fmr, 0), np.append(fnmr, 1)
    return np.nan if np.isnan(fmr[0] + fnmr[0]) else float(np.interp(0, fnmr - fmr, fmr))


def _moments(view: View) -> Values:
    found = {"mated_low_tail": _low_tail(view)}
    nonmated = view.histogram[: view.cohorts], view.reductions.moments[view.subset, : view.cohorts]
    for kind, (histogram, sums) in (("nonmated", nonmated), ("mated", view.mated_sums)):
        mean, mean_square = rate(sums.T, histogram.sum(axis=1))
        found |= {f"{kind}_mean": mean, f"{kind}_sd": np.sqrt(np.maximum(mean_square - mean**2, 0))}
    deviation = np.hypot(found["mated_sd"], found["nonmated_sd"]) / np.sqrt(2)
    gap = np.abs(found["mated_mean"] - found["nonmated_mean"])
    return found | {"d_prime": rate(gap, deviation)}


def _low_tail(view: View) -> np.ndarray:
    """The lowest mated score that 1% of each cohort's are at or below. Only low ones are sorted."""
    running, scale = view.mated_sums[0].cumsum(axis=1), view.scores.scale
    rank = np.ceil(LOW_TAIL * running[:, -1]).astype(int)
    last_bin = (running < rank[:, None]).sum(axis=1).max()
    low = view.mated[view.mated.score < np.append(scale.edges[1:], np.inf)[last_bin]]
    cohort = view.population.cohort[low.probe]
    scores = [np.sort(low.score[cohort == one]) for one in range(view.cohorts)]
    return np.array([one[k - 1] if k else np.nan for one, k in zip(scores, rank, strict=True)])
