"""Figures about a fitted transform."""

from typing import TYPE_CHECKING

import numpy as np

from evenmatch.report.figures.canvas import COLOURS, GREY, Chart, as_percent, chart

if TYPE_CHECKING:
    from evenmatch.transforms import Transform


def clustering(transform: "Transform", *, is_synthetic: bool = False) -> Chart:
    """Each component's clustering index against the 99th percentile of its null."""
    table = transform.clustering
    component, is_removed = np.arange(1, len(table) + 1), table["is_removed"].to_numpy(bool)
    with chart(1, (9, 3), is_synthetic=is_synthetic) as (figure, [axes]):
        axes.plot(
            component,
            table["null_99"],
            color="black",
            linewidth=0.8,
            label="99th percentile by chance",
        )
        for rows, colour, marker, label in (
            (~is_removed, COLOURS[0], ".", "component"),
            (is_removed, COLOURS[1], "x", "removed"),
        ):
            if rows.any():
                axes.plot(
                    component[rows],
                    table["index"][rows],
                    marker,
                    color=colour,
                    markersize=4,
                    label=label,
                )
        axes.set(xlabel="Component, by singular value", ylabel="Clustering index", ylim=(0, None))
        axes.legend()
    return figure


def fairness_against_fnmr(transform: "Transform", *, is_synthetic: bool = False) -> Chart:
    """Every candidate's cross-validated GARBE against its FNMR, or failing that its rank."""
    table = transform.candidates
    has_cost = table["fnmr"].notna().any()
    cost = table["fnmr" if has_cost else "rank"]
    with chart(1, (9, 3.4), is_synthetic=is_synthetic) as (figure, [axes]):
        axes.plot(cost, table["garbe"], "o", color=GREY)
        is_named = table["is_chosen"] | (table["name"] == "none")
        for x, row in zip(cost[is_named], table[is_named].itertuples(), strict=True):
            axes.plot(
                x,
                row.garbe,
                "*" if row.is_chosen else "o",
                color=COLOURS[bool(row.is_chosen)],
                markersize=9,
            )
            name = f"{row.name} (chosen)" if row.is_chosen else row.name
            axes.annotate(name, (x, row.garbe), (6, 4), textcoords="offset points", in_layout=False)
        if has_cost:
            axes.axvline(
                cost[table["name"] == "none"].max() * transform.fnmr_budget,
                color="black",
                linestyle=":",
            )
            as_percent(axes.xaxis)
        label = (
            "FNMR at equal pooled FMR; the dotted line is the budget"
            if has_cost
            else "Dimensions removed (FNMR was not measured)"
        )
        axes.set(
            xlabel=label,
            ylabel="GARBE (lower is fairer)",
            ylim=(0, 1.15 * np.nan_to_num(table["garbe"].max()) or 1),
        )
        axes.margins(x=0.2)
    return figure
