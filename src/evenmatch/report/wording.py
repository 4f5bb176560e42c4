"""Numbers as people read them, and one audit's values without xarray's overhead."""

import math
from typing import Any

import numpy as np
import xarray as xr

BLANK = "\N{EN DASH}"
SYNTHETIC = "Synthetic data"
LEVEL = 0.05
SUMMARY_NAMES = {
    "garbe": "GARBE",
    "fdr": "FDR",
    "ineq": "INEQ",
    "ineq_within": "INEQ*",
}


class Slice:
    """`results` at one variant, subset and operating point. Indexing it gives NumPy values."""

    def __init__(
        self, results: xr.Dataset, variant: str = "original", subset: str = "all", point: int = 0
    ) -> None:
        self.results, self.variant, self.subset, self.point = results, variant, subset, point
        self._places = {
            "variant": results.indexes["variant"].get_loc(variant),
            "subset": results.indexes["subset"].get_loc(subset),
            "operating_point": point,
        }

    def __getitem__(self, name: str) -> Any:
        variable = self.results.variables[name]
        return variable.values[
            tuple(self._places.get(str(dim), slice(None)) for dim in variable.dims)
        ]

    def __contains__(self, name: str) -> bool:
        return name in self.results.variables

    def variants(self) -> list["Slice"]:
        return [
            Slice(self.results, name, self.subset, self.point)
            for name in self.results["variant"].values
        ]

    def points(self) -> list["Slice"]:
        places = range(self.results.sizes["operating_point"])
        return [Slice(self.results, self.variant, self.subset, point) for point in places]

    def subsets(self) -> list["Slice"]:
        return [
            Slice(self.results, self.variant, name, self.point)
            for name in self.results["subset"].values
        ]

    def summarised(self) -> np.ndarray:
        return np.flatnonzero(self["is_summarised"])

    def shown(self) -> np.ndarray:
        """The summarised cohorts, or all of them if there are none."""
        return np.flatnonzero(self["is_summarised"] | ~self["is_summarised"].any())

    def fnmr_cost(self) -> tuple[float, float, float] | None:
        """FNMR before and after at equal pooled FMR, and their ratio; None without mated pairs."""
        original = self.variants()[0]
        for prefix in ("mated_check_pooled_", "pooled_"):
            if f"{prefix}fnmr" in self and np.isfinite(self[f"{prefix}fnmr"]):
                before, after = (
                    float(one[f"{prefix}false_nonmatches"]) for one in (original, self)
                )
                # With no errors before, the ratio is taken to one error.
                return original[f"{prefix}fnmr"], self[f"{prefix}fnmr"], after / max(before, 1)
        return None

    def farthest(self, distance: str, cohort: int) -> int | None:
        """The summarised cohort at the largest `distance` from this one."""
        distances = self[distance][cohort]
        others = [k for k in self.summarised() if k != cohort and np.isfinite(distances[k])]
        return max(others, key=distances.item, default=None)


def number(value: float, digits: int = 3) -> str:
    if not math.isfinite(value):
        return BLANK
    if value == 0 or abs(value) >= 10**digits:
        return f"{value:,.0f}"
    value = float(f"{value:.{digits}g}")
    return f"{value:.{min(max(digits - 1 - math.floor(math.log10(abs(value)) + 1e-9), 0), 9)}f}"


def percent(share: float) -> str:
    return (
        f"{number(100 * share, 3 if abs(share) >= 0.1 else 2)}%" if math.isfinite(share) else BLANK
    )


def count(value: float) -> str:
    return f"{value:,.0f}" if math.isfinite(value) else BLANK


def summary(name: str, value: float) -> str:
    if name == "fdr":
        return f"{value:.4f}" if math.isfinite(value) else BLANK
    return percent(value) if "fmr" in name or "fnmr" in name else number(value)


def span(low: float, high: float, shown: Any = percent) -> str:
    return f"{shown(low)} to {shown(high)}" if math.isfinite(low + high) else BLANK


def p_value(value: float) -> str:
    return number(value, 1 if value < 0.01 else 2)
