"""Rates from rally to rally."""

import numpy as np
import pandas as pd
from matplotlib.ticker import MaxNLocator

from evenmatch.report.figures import canvas
from evenmatch.report.figures.canvas import Chart
from evenmatch.verdicts.drift import RATES
from evenmatch.verdicts.wording import number


def drift(table: pd.DataFrame, *, measure: str | None = None, is_synthetic: bool = False) -> Chart:
    """Each cohort's rates at the frozen threshold, from the table in `drift.csv`."""
    about = "; ".join(
        f"{series}, at the threshold {number(own['threshold'].iloc[0], 4)}"
        for series, own in table.groupby("series", sort=False)
    )
    rallies = list(table["rally"].unique())
    table = table[table["measure"].isin(RATES) & table["value"].notna()]
    cohorts, measured = (
        list(table["cohort"].unique()),
        {*table["measure"][table["value"] > 0], "fmr"},
    )
    measures = [measure] if measure else [name for name in RATES if name in measured]
    means = table[table["measure"] == "fmr"].groupby("cohort")["value"].mean().reindex(cohorts)
    colours, key = canvas.cohort_key(cohorts, means.to_numpy(float))
    with canvas.chart(len(measures), "Drift", about, key, is_synthetic=is_synthetic) as (
        figure,
        panels,
    ):
        for axes, name in zip(panels, measures, strict=True):
            for k, cohort in enumerate(cohorts):
                rows = table[(table["measure"] == name) & (table["cohort"] == cohort)]
                x = np.array([rallies.index(one) + 1 for one in rows["rally"]])
                x = x + 0.2 * (k / len(cohorts) - 0.5)
                canvas.line(axes, x, rows["value"].to_numpy(), colours[k], ".-")
                axes.vlines(x, rows["low"], rows["high"], color=colours[k], linewidth=0.8)
            axes.xaxis.set_major_locator(MaxNLocator(7, integer=True, min_n_ticks=1))
            axes.set(ylabel=RATES[name], ylim=(0, None), xlim=(0.5, len(rallies) + 0.5))
            axes.set_xlabel("Rally, in order of arrival")
            canvas.as_percent(axes.yaxis)
    return figure
