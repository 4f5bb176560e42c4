"""Rates from rally to rally."""

import numpy as np
import pandas as pd

from evenmatch.report.figures import canvas
from evenmatch.report.figures.canvas import Chart

_PANELS = {"fmr": "FMR within the cohort", "fnmr": "FNMR", "compliance_rate": "Compliance"}


def drift(table: pd.DataFrame, *, is_synthetic: bool = False) -> Chart:
    """Each cohort's rates at the frozen threshold, from the table in `drift.csv`."""
    table = table[table["measure"].isin(_PANELS) & table["value"].notna()]
    rallies, cohorts = list(table["rally"].unique()), list(table["cohort"].unique())
    measures = [name for name in _PANELS if (table["measure"] == name).any()] or ["fmr"]
    means = table[table["measure"] == "fmr"].groupby("cohort")["value"].mean().reindex(cohorts)
    colours = canvas.cohort_colours(means.to_numpy(float))
    with canvas.chart(len(measures), (9, 3.6), is_synthetic=is_synthetic) as (figure, panels):
        for axes, measure in zip(panels, measures, strict=True):
            for k, cohort in enumerate(cohorts):
                rows = table[(table["measure"] == measure) & (table["cohort"] == cohort)]
                x = np.array([rallies.index(name) for name in rows["rally"]]) + 0.2 * (
                    k / len(cohorts) - 0.5
                )
                canvas.line(axes, x, rows["value"], colours[k], ".-")
                axes.vlines(x, rows["low"], rows["high"], color=colours[k], linewidth=0.8)
            step = len(rallies) // 10 + 1
            axes.set_xticks(
                range(0, len(rallies), step), canvas.short(rallies[::step]), rotation=30, ha="right"
            )
            axes.set(title=_PANELS[measure], ylim=(0, None))
            canvas.as_percent(axes.yaxis)
        if cohorts:
            canvas.legend(figure, cohorts, colours)
    return figure
