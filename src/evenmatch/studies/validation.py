"""Putting held-out results on a transform's record."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from evenmatch.report.wording import Slice
from evenmatch.roles import AUDIT, HELD_OUT, MATED_CHECK
from evenmatch.verdicts.advice import Evidence

if TYPE_CHECKING:
    from evenmatch.transforms import Transform

_RECORDED = ("threshold", "pooled_fmr", "garbe", "ineq", "ineq_within")


def validated(transform: "Transform", held_out: Sequence[xr.Dataset]) -> "Transform":
    """The threshold becomes that of the first held-out rally; a half's comes from another fit."""
    variants = [Slice(results, transform.method).at_equal_fmr() for results in held_out]
    evidence = list(map(_evidence, variants))
    thresholds = [
        variant["threshold"]
        for variant, seen in zip(variants, evidence, strict=True)
        if seen.role == HELD_OUT and variant["target_fmr"] == transform.target_fmr
    ]
    records = [_record(one) for one in variants if one.results.attrs["role"] != MATED_CHECK]
    return transform.validated(evidence, records, thresholds[0] if thresholds else np.nan)


def _evidence(variant: Slice) -> Evidence:
    attrs, original = variant.results.attrs, variant.variants()[0]
    role = HELD_OUT if attrs["role"] == AUDIT else attrs["role"]
    return Evidence.of(
        attrs["dataset"], role, original, variant, variant["cohort"], variant["is_summarised"]
    )


def _record(variant: Slice) -> dict[str, Any]:
    sides = {"before": variant.variants()[0], "after": variant}
    return {key: variant.results.attrs[key] for key in ("dataset", "fitted_on", "synthetic")} | {
        side: {name: float(one[name]) for name in _RECORDED} | {"fnmr": float(one["pooled_fnmr"])}
        for side, one in sides.items()
    }
