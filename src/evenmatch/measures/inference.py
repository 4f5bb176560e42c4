"""From replicates to intervals, chance levels and p-values."""

import numpy as np

from evenmatch.measures.view import Values

_RATIOS = ("ineq", "ineq_within", "max_over_geomean")
_FAIRER_WHEN_HIGHER = ("fdr",)


def interval(name: str, value: np.ndarray, replicates: np.ndarray) -> Values:
    """The bootstrap's 95% interval, stretched to cover its own copy centred on the estimate.

    A replicate holds a quarter of the pairs, and noise alone makes a summary look less fair. So
    the replicates of a nearly fair matcher all lie to one side of the estimate.
    """
    low, median, high = quantiles(replicates, [0.025, 0.5, 0.975])
    ends = np.array([low, high])
    if name in _RATIOS:
        centred = np.maximum(ends * (value / median), 1)
    else:
        centred = ends + (value - median)
        centred = centred if name.endswith("_change") else centred.clip(0, 1)
    return {
        f"{name}_low": np.minimum(low, centred[0]),
        f"{name}_high": np.maximum(high, centred[1]),
    }


def change(name: str, before: np.ndarray, after: np.ndarray, differences: np.ndarray) -> Values:
    """After less before, with an interval from replicates that kept the same subjects."""
    return {f"{name}_change": after - before} | interval(
        f"{name}_change", after - before, differences
    )


def against_chance(name: str, value: np.ndarray, by_chance: np.ndarray) -> Values:
    """The median by chance, and how often chance is at least as unfair as what was seen."""
    sign = -1 if name in _FAIRER_WHEN_HIGHER else 1
    drawn = np.isfinite(by_chance).sum(axis=0)
    as_unfair = (sign * by_chance >= sign * value - 1e-12).sum(axis=0)
    p_value = np.where(np.isfinite(value) & (drawn > 0), (as_unfair + 1) / (drawn + 1), np.nan)
    return {f"{name}_chance": quantiles(by_chance, [0.5])[0], f"{name}_p_value": p_value}


def quantiles(replicates: np.ndarray, shares: list[float]) -> np.ndarray:
    """Quantiles over the first axis that pass over NaN, and give NaN if nothing is left."""
    ordered = np.sort(
        np.append(replicates, np.full((1, *replicates.shape[1:]), np.nan), axis=0), axis=0
    )
    last = np.isfinite(ordered).sum(axis=0) - 1
    places = np.rint(np.multiply.outer(shares, np.maximum(last, 0))).astype(int)
    return np.take_along_axis(ordered, places, axis=0)
