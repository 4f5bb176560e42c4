"""From rally to rally: each one's rates at one frozen threshold."""

import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pandas as pd

from evenmatch.errors import InputError
from evenmatch.inputs.exports import write_csv
from evenmatch.report.pages import data_url, render
from evenmatch.report.wording import summary
from evenmatch.runs.folder import RunFolder
from evenmatch.runs.remeasuring import COLUMNS, rates_at
from evenmatch.storage import files
from evenmatch.verdicts.limits import NOT_MET

PAGE, TABLE = "index.html", "drift.csv"


@dataclass(frozen=True, eq=False)
class Standing:
    """One rally at the frozen threshold."""

    rally: str
    time: str
    link: str
    limits: list[tuple[str, str]]  # each verdict, and what was said with it
    remarks: list[str]
    rows: list[list[Any]]

    def value(self, name: str, cohort: str = "") -> list[float]:
        return next((row[2:] for row in self.rows if row[:2] == [name, cohort]), [math.nan] * 3)

    def figure(self, name: str, cohort: str = "") -> str:
        """A ratio with no upper end has an empty cell, and is itself only a lower bound."""
        value, _, high = self.value(name, cohort)
        return ">" * (math.isinf(high) and math.isfinite(value)) + summary(name, value)

    def shown(self, name: str, cohort: str) -> str:
        low, high = (summary(name, end) for end in self.value(name, cohort)[1:])
        return f"{self.figure(name, cohort)} ({low} to {high})"


@dataclass(frozen=True, eq=False)
class Series:
    title: str
    threshold: float
    runs: list[Standing]
    is_synthetic: bool

    @property
    def table(self) -> pd.DataFrame:
        rows = [
            [self.title, self.threshold, run.rally, *row] for run in self.runs for row in run.rows
        ]
        return pd.DataFrame(rows, columns=["series", "threshold", "rally", *COLUMNS])

    @property
    def cohorts(self) -> list[str]:
        return [name for name in self.table["cohort"].unique() if name]

    def has(self, name: str) -> bool:
        return any(
            row[0] == name and math.isfinite(row[2]) for run in self.runs for row in run.rows
        )

    def summary(self) -> list[list[str]]:
        """A short table, with its head, for the terminal."""
        measures = {f"FMR, {cohort}": ("fmr", cohort) for cohort in self.cohorts}
        measures |= {
            "FMR": ("pooled_fmr", ""),
            "FNMR": ("pooled_fnmr", ""),
            "INEQ*": ("ineq_within", ""),
        }
        rows = [[head, *(run.shown(*at) for run in self.runs)] for head, at in measures.items()]
        return [["", *(run.rally for run in self.runs)], *rows]

    @property
    def picture(self) -> str:
        from evenmatch.report import plot

        return data_url(
            plot.drift(self.table, is_synthetic=self.is_synthetic)._repr_svg_().encode()
        )


def runs_under(folder: Path) -> list[RunFolder]:
    """The finished runs in the folder of a run, a study or a catalog's output; oldest first."""
    places = ("", "*/", "rallies/*/", "*/rallies/*/")
    found = {
        RunFolder(path.parent) for place in places for path in folder.glob(f"{place}.evenmatch")
    }
    whole = [
        run for run in found if run.record.get("is_whole") and run.path.parent.name != "history"
    ]
    return sorted(whole, key=lambda run: run.with_history()[0].record["time"])


def compare(
    runs: Sequence[RunFolder], into: Path, *, threshold: float | None = None
) -> list[Series]:
    """Write the index page and its table. A series keeps the first threshold that it was given."""
    grouped: dict[tuple[str, str, str], list[tuple[RunFolder, dict[str, Any]]]] = {}
    for run in runs:
        for rally in run.record["facts"]["rallies"]:
            key = run.record["facts"]["study"], rally["matcher"], rally["identity"] or ""
            grouped.setdefault(key, []).append((run, rally))
    series = []
    for (study, matcher, _), members in grouped.items():
        frozen = _frozen(members) if threshold is None else threshold
        names = [rally["rally"] for _, rally in members]
        standings = [
            _standing(run, rally, frozen, into, is_named=names.count(rally["rally"]) == 1)
            for run, rally in members
        ]
        is_synthetic = any(run.record["facts"]["is_synthetic"] for run, _ in members)
        series.append(Series(f"{study}, {matcher}", frozen, standings, is_synthetic))

    def write(staging: Path) -> dict[str, Any]:
        render(
            PAGE,
            staging,
            series=series,
            is_synthetic=any(one.is_synthetic for one in series),
        )
        write_csv(
            pd.concat([one.table.assign(synthetic=one.is_synthetic) for one in series]),
            staging / TABLE,
        )
        return {}

    index = RunFolder(into, "index.json")
    fingerprint = files.fingerprint(
        [(one.title, one.threshold, [vars(run) for run in one.runs]) for one in series]
    )
    with index.locked():
        if not index.holds(fingerprint):
            index.publish(fingerprint, write, keeps_history=False)
    return series


def _frozen(members: list[tuple[RunFolder, dict[str, Any]]]) -> float:
    """The study's fixed threshold, or else the one that its first rally had when first audited."""
    if members[-1][1]["is_fixed"]:
        return float(members[-1][1]["threshold"])
    return first_threshold([run for run, _ in members], members[-1][1])


def first_threshold(
    runs: Sequence[RunFolder], like: dict[str, Any], transform: str | None = None
) -> float:
    """The runs' first for this matcher and target, after the transform if one is named."""
    rallies = (
        rally
        for run in runs
        for earlier in run.with_history()
        for rally in earlier.record["facts"]["rallies"]
        if all(rally[key] == like[key] for key in ("matcher", "identity", "target"))
        and not rally["is_fixed"]  # a threshold that the study no longer names
    )
    found = (
        one.get("after_transform", {}).get(transform, math.nan) if transform else one["threshold"]
        for one in rallies
    )
    return next(filter(math.isfinite, found), math.nan)


def _standing(
    run: RunFolder, rally: dict[str, Any], threshold: float, into: Path, *, is_named: bool
) -> Standing:
    measured = files.fingerprint(
        rally["scores"][1], rally["settings"], threshold, version("evenmatch")
    )
    cache = run.private / "frozen" / f"{measured}.json"
    rows, remarks = files.read_json(cache), rally["remarks"]
    if rows is None:
        try:
            files.write_json(cache, rows := rates_at(rally, threshold))
        except InputError as why:
            rows, remarks = [], [*remarks, str(why)]
    link = "./" + quote(Path(os.path.relpath(run.path / "report.html", into)).as_posix())
    name = rally["rally"] if is_named else os.path.relpath(run.path, into).replace("../", "")
    # Format 1 recorded only the limits that were not met.
    about, breaches = f"{rally['rally']}, {rally['matcher']}:", run.record["facts"]["breaches"]
    limits = rally.get("limits", [(NOT_MET, one) for one in breaches if one.startswith(about)])
    return Standing(name, run.record["time"], link, limits, remarks, rows)
