"""Figures with a row for each cohort."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import FuncFormatter, MaxNLocator

from evenmatch.report.figures import canvas
from evenmatch.report.figures.canvas import COLOURS, MARKERS, Chart, as_percent, chart
from evenmatch.report.wording import Slice, count, percent

_MOST_ANNOTATED = 7


def fmr_matrix(results: xr.Dataset, *, subset: str = "all", point: int = 0) -> Chart:
    """FMR for each pair of cohorts, a panel for each variant (Howard's figures 2 to 5)."""
    variants = Slice(results, subset=subset, point=point).variants()
    names = canvas.short(variants[0]["cohort"])
    norm = LogNorm(*canvas.decades(np.array([one["fmr"] for one in variants])))
    side = np.interp(len(names), [2, 4, 7, 8, 30, 128], [2.2, 3, 4.6, 3.4, 6, 16])
    across = min(len(variants), max(int(9.5 // side), 1))
    size = side * across + 2.2, (side + 0.3) * -(-len(variants) // across) + 0.7
    with chart(len(variants), size, across=across, sharex=True, sharey=True, **_marks(results)) as (
        figure,
        panels,
    ):
        for axes, one in zip(panels, variants, strict=True):
            fmr, errors = one["fmr"], one["false_matches"]
            mesh = _heat(
                axes,
                np.where(fmr > 0, fmr, np.nan),
                norm,
                lambda at: f"{percent(fmr[at])}\n{count(errors[at])}",
            )
            axes.set_title(one.variant)
            axes.set_xticks(
                range(len(names)),
                names,
                rotation=30 if len(names) < 9 else 90,
                ha="right" if len(names) < 9 else "center",
            )
        canvas.name_rows(panels[0], names)
        bar = figure.colorbar(
            mesh,
            ax=panels,
            shrink=0.8,
            aspect=25,
            label="FMR",
            format=FuncFormatter(canvas.percent_tick),
        )
        bar.minorticks_off()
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
    """The share of the top 3 non-mated candidates in the probe's own cohort (Howard's figure 6E)."""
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
        _heat(
            axes,
            1 - rates,
            Normalize(0, 1),
            lambda at: f"{rates[at]:.0%}" if rates[at] >= 0 else "",
            most=32,
        )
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
    axes: Axes,
    values: np.ndarray,
    norm: Normalize,
    text: Callable[[tuple[int, ...]], str],
    most: int = _MOST_ANNOTATED,
) -> Any:
    rows, columns = (np.arange(size + 1) - 0.5 for size in values.shape)
    shades = colormaps["YlGnBu"].with_extremes(bad="#f2f2f2")
    mesh = axes.pcolormesh(
        columns,
        rows,
        values,
        cmap=shades,
        norm=norm,
        edgecolors="white",
        linewidth=0.5,
        rasterized=values.size > 1600,
    )
    for at in np.ndindex(values.shape) if len(values) <= most else ():
        colour = "white" if values[at] > 0 and norm(values[at]) > 0.55 else "black"
        axes.text(
            at[1],
            at[0],
            text(at),
            ha="center",
            va="center",
            color=colour,
            fontsize=8,
            in_layout=False,
        )
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    return mesh


def _dot_panels(audit: Slice, panels: dict[str, Callable[[Slice, str], np.ndarray]]) -> Chart:
    variants, names = audit.variants(), audit["cohort"]
    shown = np.flatnonzero(audit["is_summarised"] | ~audit["is_summarised"].any())
    size = 9, 1.2 + len(shown) * (0.16 + 0.09 * len(variants))
    with chart(len(panels), size, sharey=True, **_marks(audit.results)) as (figure, axes_list):
        for axes, (title, of) in zip(axes_list, panels.items(), strict=True):
            canvas.dots(
                axes,
                [partial(lambda of, one, end: of(one, end)[shown], of, one) for one in variants],
            )
            axes.set(xlabel=title, xlim=(0, None))
            axes.xaxis.set_major_locator(MaxNLocator(5))
            as_percent(axes.xaxis)
        canvas.name_rows(axes_list[0], names[shown])
        if len(variants) > 1:
            canvas.legend(
                figure, [one.variant for one in variants], COLOURS[: len(variants)], MARKERS
            )
    return figure
