"""Figures with a row for each cohort."""

from collections.abc import Callable
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import FuncFormatter, MaxNLocator

from evenmatch.report.figures import canvas
from evenmatch.report.figures.canvas import COLOURS, MARKERS, Chart, as_percent, chart
from evenmatch.verdicts.wording import Slice, count, percent

_MOST_ANNOTATED = 7


def fmr_matrix(results: xr.Dataset, *, subset: str = "all", point: int = 0) -> Chart:
    """FMR for each pair of cohorts, a panel for each variant (Howard's figures 2 to 5)."""
    variants = Slice(results, subset=subset, point=point).variants()
    names = canvas.short(variants[0]["cohort"])
    norm = LogNorm(*canvas.decades(np.array([one["fmr"] for one in variants])))
    side = np.interp(len(names), [2, 4, 7, 8, 30, 128], [2.2, 3, 4.6, 3.4, 6, 16])
    across = min(len(variants), max(int(9.5 // side), 1))
    size = side * across + 2.2, (side + 0.3) * -(-len(variants) // across) + 0.7
    slant: dict[str, Any] = (
        {"rotation": 30, "ha": "right"} if len(names) <= _MOST_ANNOTATED else {"rotation": 90}
    )
    options: dict[str, Any] = {"across": across, "sharex": True, "sharey": True} | _marks(results)
    with chart(len(variants), size, **options) as (figure, panels):
        for axes, one in zip(panels, variants, strict=True):
            fmr = one["fmr"]
            texts = np.vectorize(percent)(fmr) + "\n" + np.vectorize(count)(one["false_matches"])
            mesh = _heat(axes, np.where(fmr > 0, fmr, np.nan), norm, texts)
            axes.set_title(one.variant)
            axes.set_xticks(range(len(names)), names, **slant)
        canvas.name_rows(panels[0], names)
        ticks = FuncFormatter(canvas.percent_tick)
        figure.colorbar(mesh, ax=panels, shrink=0.8, label="FMR", format=ticks).minorticks_off()
    return figure


def error_rates(results: xr.Dataset, *, subset: str = "all", point: int = 0) -> Chart:
    """Each cohort's own FMR and its FNMR at the one threshold, with 95% intervals."""
    audit = Slice(results, subset=subset, point=point)
    panels = {"FMR within the cohort": lambda one, end: one[f"fmr{end}"].diagonal()}
    if audit["pooled_mated_pairs"]:
        panels["FNMR"] = lambda one, end: one[f"fnmr{end}"]
    return _dot_panels(audit, panels)


def identification(results: xr.Dataset, *, subset: str = "all", point: int = 0) -> Chart:
    """Each cohort's FPIR, and its FNIR at rank 1, with 95% intervals."""
    audit = Slice(results, subset=subset, point=point)
    panels = {"FPIR": lambda one, end: one[f"fpir{end}"]}
    if audit["mated_searches"].any():
        panels["FNIR at rank 1"] = lambda one, end: one[f"fnir{end}"][:, 0]
    return _dot_panels(audit, panels)


def candidate_homogeneity(results: xr.Dataset, *, subset: str = "all") -> Chart:
    """The share of the top 3 non-mated candidates in the probe's cohort (Howard's figure 6E)."""
    audit = Slice(results, subset=subset)
    title = "Top 3 candidates in the probe's cohort (the bar marks its share of the gallery)"
    figure = _dot_panels(audit, {title: lambda one, end: one["candidate_homogeneity"]})
    figure.axes[0].plot(audit["gallery_share"], range(len(audit["cohort"])), "k|", markersize=14)
    figure.axes[0].set_xlim(0, 1)
    return figure


def pass_rates(results: xr.Dataset) -> Chart:
    """The share of each cohort's samples that pass each check of the quality gate."""
    audit = Slice(results)
    rates, names = np.column_stack([audit["pass_rate"], audit["compliance_rate"]]), audit["cohort"]
    size = max(2.4 + 0.55 * rates.shape[1], 4.5), 1.5 + 0.28 * len(names)
    with chart(1, size, **_marks(results)) as (figure, [axes]):
        texts = np.where(rates >= 0, np.strings.mod("%.0f%%", 100 * rates), "")
        _heat(axes, 1 - rates, Normalize(0, 1), texts, most=32)
        axes.set_xticks(
            range(rates.shape[1]),
            canvas.short([*audit["check"], "all checks"]),
            rotation=30,
            ha="right",
        )
        axes.set_title("Samples that pass")
        canvas.name_rows(axes, names)
    return figure


def _marks(results: xr.Dataset) -> dict[str, Any]:
    return {"is_synthetic": results.attrs.get("synthetic", False)}


def _heat(
    axes: Axes, values: np.ndarray, norm: Normalize, texts: np.ndarray, most: int = _MOST_ANNOTATED
) -> Any:
    rows, columns = (np.arange(size + 1) - 0.5 for size in values.shape)
    shades = colormaps["YlGnBu"].with_extremes(bad="#f2f2f2")
    mesh = axes.pcolormesh(columns, rows, values, cmap=shades, norm=norm, ec="white", lw=0.5)
    mesh.set_rasterized(values.size > 1600)
    for (row, column), value in np.ndenumerate(values) if len(values) <= most else ():
        colour = "white" if value > 0 and norm(value) > 0.55 else "black"
        text = axes.text(
            column, row, texts.item(row, column), ha="center", va="center", c=colour, size=8
        )
        text.set_in_layout(False)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return mesh


def _dot_panels(audit: Slice, panels: dict[str, Callable[[Slice, str], np.ndarray]]) -> Chart:
    """`panels` gives, for a variant and an ending such as `_low`, each cohort's value."""
    variants, shown = audit.variants(), audit.shown()
    size = 9, 1.2 + len(shown) * (0.16 + 0.09 * len(variants))
    with chart(len(panels), size, sharey=True, **_marks(audit.results)) as (figure, grid):
        for axes, (title, of) in zip(grid, panels.items(), strict=True):
            values = [[of(one, end)[shown] for end in ("", "_low", "_high")] for one in variants]
            canvas.dots(axes, np.array(values))
            axes.set(xlabel=title, xlim=(0, None))
            axes.xaxis.set_major_locator(MaxNLocator(5))
            as_percent(axes.xaxis)
        canvas.name_rows(grid[0], audit["cohort"][shown])
        if len(variants) > 1:
            names = [one.variant for one in variants]
            canvas.legend(figure, names, COLOURS[: len(names)], MARKERS)
    return figure
