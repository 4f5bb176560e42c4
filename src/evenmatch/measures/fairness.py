"""Fairness summaries. Each works over the last axis, and passes over NaN (no trials)."""

from dataclasses import dataclass

import numpy as np


def gini(rates: np.ndarray) -> np.ndarray:
    """Howard's equation 3. Rates that are all zero are equal, and give 0."""
    ordered = np.nan_to_num(np.sort(rates, axis=-1))
    count = _count(rates)
    weights = 2 * np.arange(1, rates.shape[-1] + 1) - count[..., None] - 1
    total = ordered.sum(axis=-1)
    return (weights * ordered).sum(axis=-1) / ((count - 1) * np.where(total > 0, total, 1))


def spread(rates: np.ndarray) -> np.ndarray:
    """The largest rate less the smallest."""
    return _largest(rates) - np.fmin.reduce(rates, axis=-1, initial=np.nan)


def ratio(rates: np.ndarray) -> np.ndarray:
    """The largest rate over the smallest that is not zero."""
    return _largest(rates) / np.fmin.reduce(_positive(rates), axis=-1, initial=np.nan)


def over_geometric_mean(rates: np.ndarray) -> np.ndarray:
    """The largest rate over the geometric mean of those that are not zero."""
    logs = np.log(_positive(rates))
    used = np.maximum(np.isfinite(logs).sum(axis=-1), 1)
    return _largest(rates) / np.exp(np.nansum(logs, axis=-1) / used) * _or_nan(_largest(rates) > 0)


@dataclass(frozen=True)
class Weights:
    """GARBE and FDR weigh FMR and FNMR by alpha and 1 - alpha; INEQ by powers alpha and beta."""

    alpha: float = 1.0
    beta: float = 0.0


def summaries(fmr: np.ndarray, fnmr: np.ndarray, weights: Weights) -> dict[str, np.ndarray]:
    """Summarise FMR matrices (..., g, g) and FNMRs (..., g). A term of weight 0 is skipped."""
    alpha, beta = weights.alpha, weights.beta
    cells = fmr.reshape(*fmr.shape[:-2], fmr.shape[-1] ** 2)
    within = np.diagonal(fmr, axis1=-2, axis2=-1)

    def mix(of_fmr: np.ndarray, of_fnmr: np.ndarray) -> np.ndarray:
        return np.asarray((alpha and alpha * of_fmr) + (1 - alpha and (1 - alpha) * of_fnmr))

    return {
        "garbe": mix(gini(cells), gini(fnmr)),
        "garbe_within": mix(gini(within), gini(fnmr)),
        "fdr": 1 - mix(spread(cells), spread(fnmr)),
        "ineq": ratio(cells) ** alpha * ratio(fnmr) ** beta,
        "ineq_within": ratio(within) ** alpha * ratio(fnmr) ** beta,
        "max_over_geomean": over_geometric_mean(within),
        "fmr_spread": spread(within),
        "fnmr_spread": spread(fnmr),
    }


def _count(rates: np.ndarray) -> np.ndarray:
    """How many rates there are; NaN if too few to compare."""
    count = np.isfinite(rates).sum(axis=-1)
    return np.asarray(count * _or_nan(count > 1))


def _largest(rates: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(rates, axis=-1, initial=np.nan) * _or_nan(_count(rates) > 1)


def _positive(rates: np.ndarray) -> np.ndarray:
    return np.where(rates > 0, rates, np.nan)


def _or_nan(condition: np.ndarray) -> np.ndarray:
    return np.where(condition, 1.0, np.nan)
