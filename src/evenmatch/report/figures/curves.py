"""Figures with a line for each cohort, after Krishnapriya et al."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from evenmatch.measures.intervals import rate
from evenmatch.report.figures import canvas
from evenmatch.report.figures.canvas import Chart, as_percent, decades, line
from evenmatch.verdicts.wording import Slice

_POINTS_A_DENSITY = 80


def distributions(
    results: xr.Dataset, *, variant: str = "original", subset: str = "all", point: int = 0
) -> Chart:
    """Each cohort's non-mated (solid) and mated (dashed) scores (their figure 4)."""
    audit = Slice(results, variant, subset, point)
    starts = np.arange(0, len(audit["score"]), len(audit["score"]) // _POINTS_A_DENSITY + 1)
    centres = np.add.reduceat(audit["score"], starts) / np.diff(starts, append=len(audit["score"]))
    with _lines(audit, 1) as (figure, [axes], cohorts):
        for kind, style in (("nonmated", "-"), ("mated", "--")):
            counts = np.add.reduceat(audit[f"{kind}_histogram"], starts, axis=1)
            for k, colour in cohorts:
                line(axes, centres, rate(counts[k], counts[k].sum()), colour, style)
        axes.set(
            ylabel="Share of the pairs",
            title="Non-mated (solid) and mated (dashed) scores",
            ylim=(0, None),
        )
        as_percent(axes.yaxis)
        _score_axis(axes, audit, "Score")
    return figure


def error_curves(
    results: xr.Dataset, *, variant: str = "original", subset: str = "all", point: int = 0
) -> Chart:
    """FMR and FNMR against the threshold (their figure 3). Dots mark each cohort's own."""
    audit = Slice(results, variant, subset, point)
    own = {
        "fmr": np.full(len(audit["cohort"]), audit["target_fmr"]),
        "fnmr": audit["fnmr_at_cohort_threshold"],
    }
    with _lines(audit, 1 + bool(audit["pooled_mated_pairs"])) as (figure, panels, cohorts):
        for axes, name in zip(panels, own, strict=False):
            axes.set(ylabel=name.upper(), ylim=decades(audit[f"{name}_curve"]))
            as_percent(axes.yaxis, is_log=True)
            for k, colour in cohorts:
                line(axes, audit["score"], audit[f"{name}_curve"][k], colour)
                axes.plot(
                    audit["cohort_threshold"][k], own[name][k], "o", color=colour, markersize=4
                )
            _score_axis(axes, audit, "Threshold")
    return figure


def roc(
    results: xr.Dataset, *, variant: str = "original", subset: str = "all", point: int = 0
) -> Chart:
    """Each cohort's ROC (their figures 2 and 5). Dots mark where the shared threshold puts it."""
    return _trade_off(Slice(results, variant, subset, point), is_det=False)


def det(
    results: xr.Dataset, *, variant: str = "original", subset: str = "all", point: int = 0
) -> Chart:
    """Each cohort's DET curve. Dots mark where the shared threshold puts it."""
    return _trade_off(Slice(results, variant, subset, point), is_det=True)


def discard_curve(results: xr.Dataset, *, variant: str = "original", point: int = 0) -> Chart:
    """Each cohort's FNMR against the share of it that is lost as the worst samples go."""
    audit = Slice(results, variant, "all", point)
    with _lines(audit, 1) as (figure, [axes], cohorts):
        for k, colour in cohorts:
            line(axes, audit["share_discarded"][k], audit["fnmr_after_discard"][k], colour, ".-")
        axes.set(xlabel="Share of the cohort's samples discarded", ylabel="FNMR", ylim=(0, None))
        as_percent(axes.xaxis)
        as_percent(axes.yaxis)
    return figure


def _trade_off(audit: Slice, *, is_det: bool) -> Chart:
    def height(fnmr: np.ndarray) -> np.ndarray:
        return fnmr if is_det else 1 - fnmr

    with _lines(audit, 1, width=5.4) as (figure, [axes], cohorts):
        axes.set(
            xlabel="FMR within the cohort",
            xlim=decades(audit["fmr_curve"]),
            title="DET" if is_det else "ROC",
        )
        axes.set(ylabel="FNMR" if is_det else "True match rate")
        if is_det:
            axes.set_ylim(decades(audit["fnmr_curve"]))
        as_percent(axes.xaxis, is_log=True)
        as_percent(axes.yaxis, is_log=is_det)
        for k, colour in cohorts:
            is_shown = audit["fmr_curve"][k] > 0
            line(
                axes,
                audit["fmr_curve"][k][is_shown],
                height(audit["fnmr_curve"][k][is_shown]),
                colour,
            )
            axes.plot(audit["fmr"][k, k], height(audit["fnmr"][k]), "o", color=colour, markersize=5)
    return figure


@contextmanager
def _lines(
    audit: Slice, panels: int, width: float = 9
) -> Iterator[tuple[Chart, list[Axes], list[tuple[int, str]]]]:
    # Colours follow the whole audit, so that a cohort keeps its own from figure to figure.
    whole = Slice(audit.results)
    shown = whole.shown()
    colours = canvas.cohort_colours(whole["fmr"].diagonal()[shown])
    is_synthetic = audit.results.attrs.get("synthetic", False)
    with canvas.chart(panels, (width, 3.5), is_synthetic=is_synthetic) as (figure, axes):
        yield figure, axes, list(zip(shown, colours, strict=True))
        canvas.legend(figure, audit["cohort"][shown], colours)


def _score_axis(axes: Axes, audit: Slice, name: str) -> None:
    axes.set_xlabel(f"{name} ({audit.results.attrs['score_scale']}); dotted: the shared threshold")
    if np.isfinite(audit["threshold"]):
        axes.axvline(audit["threshold"], color="black", linestyle=":", linewidth=1)
