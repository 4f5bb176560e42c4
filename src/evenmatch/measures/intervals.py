"""95% intervals that allow for pairs sharing subjects: Wilson's, with an effective sample size.

The variances are those of Fogliato, Patil and Perona.
"""

import numpy as np

Z = 1.959963984540054


def rate(errors: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """errors / trials, and NaN where there are no trials."""
    return np.asarray(errors / np.where(trials > 0, trials, np.nan))


def wilson(share: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    pull = rate(np.asarray(Z**2), size)
    centre = (share + pull / 2) / (1 + pull)
    reach = np.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    low, high = np.where(share == 0, 0, centre - reach), np.where(share == 1, 1, centre + reach)
    return low, high


def with_interval(
    name: str, errors: np.ndarray, trials: np.ndarray, scatter: np.ndarray, squares: np.ndarray
) -> dict[str, np.ndarray]:
    """A rate and its interval.

    `scatter` is the variance of the error count, and `squares` sums the squared trials of each
    cluster (a subject, or a pair of subjects). With no errors, or only errors, the variance is
    unknown, and each cluster counts as one trial.
    """
    share, trials = rate(errors, trials), trials.astype(float)
    is_known = (errors > 0) & (errors < trials)
    size = np.where(is_known, rate(errors * (trials - errors), scatter), rate(trials**2, squares))
    low, high = wilson(share, np.fmin(trials, size))
    return {name: share, f"{name}_low": low, f"{name}_high": high}


def rate_by_cohort(
    name: str,
    errors: np.ndarray,
    trials: np.ndarray,
    cohort: np.ndarray,
    cohorts: int,
    *,
    are_independent: bool = False,
) -> dict[str, np.ndarray]:
    """Each cohort's rate and interval, from each subject's errors and trials."""
    all_errors, all_trials = (np.bincount(cohort, x, cohorts) for x in (errors, trials))
    if are_independent:
        return with_interval(name, all_errors, all_trials, np.zeros(cohorts), all_trials)
    excess = errors - np.nan_to_num(rate(all_errors, all_trials))[cohort] * trials
    scatter, squares = (
        np.bincount(cohort, x.astype(float) ** 2, cohorts) for x in (excess, trials)
    )
    return with_interval(name, all_errors, all_trials, scatter, squares)
