"""Putting held-out results on a transform's record."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from evenmatch.report.wording import Slice

if TYPE_CHECKING:
    from evenmatch.transforms import Transform

_RECORDED = ("threshold", "pooled_fmr", "garbe", "ineq", "ineq_within")


def validated(transform: "Transform", held_out: Sequence[xr.Dataset]) -> "Transform":
    """The threshold becomes that of the first held-out rally; a half's comes from another fit."""
    variants = [Slice(results, transform.method) for results in held_out]
    ratios = [cost[2] for variant in variants if (cost := variant.fnmr_cost())]
    thresholds = [
        variant["threshold"]
        for variant in variants
        if variant.results.attrs["role"] == "held out"
        and variant["target_fmr"] == transform.target_fmr
    ]
    return transform.validated(
        [_record(variant) for variant in variants],
        threshold=thresholds[0] if thresholds else np.nan,
        fnmr_ratio=max(ratios, default=None),
    )


def _record(variant: Slice) -> dict[str, Any]:
    sides = zip(
        ("before", "after"),
        (variant.variants()[0], variant),
        variant.fnmr_cost() or (np.nan, np.nan),
        strict=False,
    )
    return {key: variant.results.attrs[key] for key in ("dataset", "fitted_on", "synthetic")} | {
        side: {name: float(one[name]) for name in _RECORDED} | {"fnmr": float(fnmr)}
        for side, one, fnmr in sides
    }
