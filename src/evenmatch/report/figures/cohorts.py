"""Figures with a row for each cohort, for notebooks and papers. The page draws its own."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm, Normalize
from matplotlib.ticker import FuncFormatter, MaxNLocator

from evenmatch.report.figures import canvas
from evenmatch.report.figures.canvas import MARKERS, Chart, as_percent
from evenmatch.report.scales import COLOURS, decades
from evenmatch.verdicts.wording import Slice, count, number, percent

_MOST_ANNOTATED = 7


def fmr_matrix(results: xr.Dataset, *, subset: str = "all", point: int = 0) -> Chart:
    """FMR for each pair of cohorts, a panel for each variant (Howard's figures 2 to 5)."""
    variants = Slice(results, subset=subset, point=point).variants()
    names = [f"{k}. {name}" for k, name in enumerate(variants[0]["cohort"], 1)]
    norm = LogNorm(*decades(np.array([one["fmr"] for one in variants])))
    side = len(names) * max(_row_height(names), 0.65 if len(names) <= _MOST_ANNOTATED else 0.22)
    across = min(len(variants), max(int(9.5 // side), 1))
    size = (
        side * across + _label_width(names) + 1.2,
        (side + 0.6) * -(-len(variants) // across) + 0.5,
    )
    with _sheet(variants[0], len(variants), size, across=across, sharey=True) as (figure, panels):
        for axes, one in zip(panels, variants, strict=True):
            fmr = one["fmr"]
            texts = np.vectorize(percent)(fmr) + "\n" + np.vectorize(count)(one["false_matches"])
            mesh = _heat(axes, np.where(fmr > 0, fmr, np.nan), norm, texts)
            axes.set_title(f"{one.variant}, at {number(one['threshold'], 4)}")
            axes.set_xticks(
                range(len(names)),
                map(str, range(1, len(names) + 1)),
                rotation=90 * (len(names) > 99),
            )
        _name_rows(panels[0], names)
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
    size = _label_width(names) + max(0.55 * rates.shape[1], 3), 2 + _row_height(names) * len(names)
    with _sheet(audit, 1, size) as (figure, [axes]):
        texts = np.where(rates >= 0, np.strings.mod("%.0f%%", 100 * rates), "")
        _heat(axes, 1 - rates, Normalize(0, 1), texts, most=32)
        axes.set_xticks(range(rates.shape[1]), [*audit["check"], "all checks"], rotation=90)
        axes.set_title("Samples that pass")
        _name_rows(axes, names)
    return figure


def _sheet(audit: Slice, panels: int, size: tuple[float, float], *key: Any, **grid: Any) -> Any:
    is_synthetic = audit.results.attrs.get("synthetic", False)
    return canvas.sheet(panels, size, audit.where, *key, is_synthetic=is_synthetic, **grid)


def _lines(names: Sequence[str]) -> list[list[str]]:
    return [canvas.wrapped(name) or [""] for name in names]


def _row_height(names: Sequence[str]) -> float:
    return 0.07 + 0.15 * max(map(len, _lines(names)))


def _label_width(names: Sequence[str]) -> float:
    return 0.4 + 0.09 * max(len(line) for lines in _lines(names) for line in lines)


def _name_rows(axes: Axes, names: Sequence[str]) -> None:
    axes.set_yticks(range(len(names)), map("\n".join, _lines(names)))
    axes.set_ylim(len(names) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)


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
    names = audit["cohort"][shown]
    size = (
        6.5 + _label_width(names),
        1.4 + len(shown) * max(_row_height(names), 0.16 + 0.09 * len(variants)),
    )
    key = [*zip((one.variant for one in variants), COLOURS, MARKERS, strict=False)]
    with _sheet(audit, len(panels), size, key * (len(key) > 1), sharey=True) as (figure, grid):
        for axes, (title, of) in zip(grid, panels.items(), strict=True):
            for k, (one, (_, colour, marker)) in enumerate(zip(variants, key, strict=False)):
                value, low, high = (of(one, end)[shown] for end in ("", "_low", "_high"))
                rows = np.arange(len(shown)) + 0.7 * ((k + 0.5) / len(variants) - 0.5)
                axes.hlines(rows, low, high, color=colour, linewidth=1.2)
                axes.plot(value, rows, marker, color=colour, markersize=4, clip_on=False)
            axes.set(xlabel=title, xlim=(0, None))
            axes.xaxis.set_major_locator(MaxNLocator(4))
            as_percent(axes.xaxis)
        _name_rows(grid[0], names)
    return figure
