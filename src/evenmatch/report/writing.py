"""Everything that a run leaves for people and programs to read."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from evenmatch.inputs.exports import write_csv
from evenmatch.population import AUDIT, FOLD, SAME_SET
from evenmatch.report import plot
from evenmatch.report.pages import data_url, render
from evenmatch.report.tables import NAMING, as_json, plain, tables
from evenmatch.stages.judge import Judgement
from evenmatch.storage import datasets, files
from evenmatch.storage.store import FORMAT, Facts, slug
from evenmatch.verdicts.findings import Finding, findings, sufficiency
from evenmatch.verdicts.limits import NOT_MET, LimitCheck, by_limit, gravest, limit_finding
from evenmatch.verdicts.wording import Slice, number

_SUMMARISED = ("pooled_fmr", "pooled_fnmr", "garbe", "fdr", "ineq", "ineq_within")


@dataclass(frozen=True, eq=False)
class Report:
    """Holds no faces, ids or paths."""

    title: str
    judged: Sequence[Judgement]  # the main audit first
    contracts: Sequence[dict[str, Any]] = ()
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def audits(self) -> list[xr.Dataset]:
        return [one.results for one in self.judged]

    @property
    def transforms(self) -> dict[str, Any]:
        """Those that were fitted here, by their files' names."""
        return {
            ".".join(
                map(slug, (attrs["dataset"], attrs["matcher"], transform.method, "npz"))
            ): transform
            for one in self.judged
            if (attrs := one.results.attrs)["role"] == SAME_SET and attrs["fitted_on"]
            for transform in one.transforms
        }

    @property
    def limits(self) -> dict[tuple[str, str], Sequence[LimitCheck]]:
        judged = ((one.results.attrs, one.limits) for one in self.judged if one.limits)
        return {(attrs["dataset"], attrs["matcher"]): checks for attrs, checks in judged}

    @property
    def is_synthetic(self) -> bool:
        return any(results.attrs["synthetic"] for results in self.audits)

    def findings(self) -> list[Finding]:
        """With advice on the main audit's transforms, or on a transform in use for each rally."""
        is_fitted = self.audits[0].attrs["fitted_on"]
        advised = self.judged[:1] if is_fitted else [one for one in self.judged if one.is_watched]
        return [*findings(self.audits[0]), *(said for one in advised for said in one.advice)]

    def notes(self) -> list[str]:
        """The main audit's, then whatever else the other rallies and matchers have."""
        main, *others = (results.attrs for results in self.detailed())
        more = ((one, note) for one in others for note in one["notes"] if note not in main["notes"])
        return [*main["notes"], *(f"{x['dataset']}, {x['matcher']}: {note}" for x, note in more)]

    def limit_findings(self) -> list[Finding]:
        return [
            limit_finding(own, ", ".join(about))
            for about, checks in self.limits.items()
            for own in by_limit(checks)
        ]

    def limit_rows(self) -> list[dict[str, Any]]:
        return [
            {"dataset": dataset, "matcher": matcher, **asdict(check), "said": str(check)}
            for (dataset, matcher), checks in self.limits.items()
            for check in checks
        ]

    def breaches(self) -> list[str]:
        rows = (row for row in self.limit_rows() if row["verdict"] == NOT_MET)
        return ["{dataset}, {matcher}: {said}".format_map(row) for row in rows]

    def summary(self) -> list[list[str]]:
        """A short table, with its head, for the terminal and Prefect's UI."""
        has_several = len({results.attrs["matcher"] for results in self.audits}) > 1
        rows = [["Dataset", "Variant", "Threshold", "FMR", "FNMR", "GARBE", "FDR", "INEQ", "INEQ*"]]
        for results in self.audits:
            attrs = results.attrs
            name = attrs["dataset"] + f", {attrs['matcher']}" * has_several
            name += f" ({attrs['role']})" * (attrs["role"] != AUDIT)
            first = Slice(results)
            # A threshold that was given for the original says nothing of how a variant compares.
            for one in [first, *first.at_equal_fmr().variants()[1:]]:
                values = [number(one["threshold"], 4), *map(one.summary, _SUMMARISED)]
                rows.append([name * (one is first), one.variant, *values])
        return rows

    def write(self, folder: Path, stored: Sequence[str] = ()) -> Facts:
        """Write the page, results, tables, figures and transforms, and return their gist.

        `stored` says where each audit's results already are as Zarr, since copying is quicker.
        """
        for place, results in enumerate(self.audits):
            target = str(folder / zarr_name(place, results))
            files.copy_folder(stored[place], target) if stored else datasets.save(results, target)
        for name in ("tables", "figures"):
            (folder / name).mkdir()
        for name, table in tables(self.audits).items():
            write_csv(table, folder / "tables" / f"{name}.csv")
        if rows := self.limit_rows():
            write_csv(pd.DataFrame(rows).drop(columns="said"), folder / "tables" / "limits.csv")
        for name, transform in self.transforms.items():
            (folder / "transforms").mkdir(exist_ok=True)
            transform.save(folder / "transforms" / name)
        content = {
            "format": FORMAT,
            "study": self.title,
            "synthetic": self.is_synthetic,
            "findings": [vars(one) for one in (*self.limit_findings(), *self.findings())],
            "limits": [{key: plain(np.asarray(x)) for key, x in row.items()} for row in rows],
            "breaches": self.breaches(),
            "contracts": self.contracts,
            "provenance": self.provenance,
            "audits": [
                as_json(one) | {"zarr": zarr_name(k, one)} for k, one in enumerate(self.audits)
            ],
        }
        (folder / "results.json").write_text(json.dumps(content, allow_nan=False), encoding="utf-8")

        def figure(kind: str, subject: Any, **options: Any) -> str:
            """Draw and save one of `plot`'s figures, and return it for the page."""
            if isinstance(subject, str):
                name, subject = Path(subject).stem, self.transforms[subject]
                options["is_synthetic"] = self.is_synthetic
            else:
                name = ".".join(
                    [name_of(subject), *(str(x) for k, x in options.items() if k != "point")]
                )
            content = getattr(plot, kind)(subject, **options)._repr_svg_().encode()
            (folder / "figures" / f"{name}.{kind}.svg").write_bytes(content)
            return data_url(content)

        helpers = {"figure": figure, "findings_of": findings, "sufficiency_of": sufficiency}
        render("report.html", folder, report=self, **helpers)
        return {
            "is_synthetic": self.is_synthetic,
            "summary": self.summary(),
            "headlines": [one.headline for one in self.findings()],
            "notes": self.notes(),
            "limits": [[one.headline, one.detail] for one in self.limit_findings()],
            "verdict": gravest(row["verdict"] for row in rows),
            "breaches": self.breaches(),
            "heat_map": f"figures/{name_of(self.audits[0])}.fmr_matrix.svg",
            "rallies": [],
        }

    def detailed(self) -> list[xr.Dataset]:
        """One audit for each dataset and matcher: the others differ only in their transforms."""
        firsts: dict[tuple[str, str], xr.Dataset] = {}
        for results in self.audits:
            if results.attrs["role"] != FOLD:
                firsts.setdefault((results.attrs["dataset"], results.attrs["matcher"]), results)
        return list(firsts.values())


def name_of(results: xr.Dataset) -> str:
    return ".".join(slug(results.attrs[key]) for key in NAMING[:3] if results.attrs[key])


def zarr_name(place: int, results: xr.Dataset) -> str:
    return f"other_audits/{name_of(results)}.zarr" if place else "results.zarr"
