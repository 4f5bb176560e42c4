"""Everything that a run leaves for people and programs to read."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from evenmatch.inputs.exports import write_csv
from evenmatch.report import plot
from evenmatch.report.pages import data_url, render
from evenmatch.report.tables import NAMING, as_json, plain, tables
from evenmatch.report.wording import Slice, number
from evenmatch.roles import AUDIT, FOLD
from evenmatch.storage.store import FORMAT, slug
from evenmatch.verdicts.findings import Finding, findings, sufficiency
from evenmatch.verdicts.limits import NOT_MET, LimitCheck, by_limit, limit_finding

if TYPE_CHECKING:
    from evenmatch.transforms import Transform

Limits = Mapping[tuple[str, str], Sequence[LimitCheck]]  # by dataset and matcher

_SUMMARISED = ("pooled_fmr", "pooled_fnmr", "garbe", "fdr", "ineq", "ineq_within")


@dataclass(frozen=True, eq=False)
class Report:
    """Holds no faces, ids or paths."""

    title: str
    audits: Sequence[xr.Dataset]  # the main one first
    transforms: dict[str, "Transform"] = field(default_factory=dict)  # by their file's name
    contracts: Sequence[dict[str, Any]] = ()
    limits: Limits = field(default_factory=dict)
    advice: Sequence[Finding] = ()  # on the transforms that the first screen is about
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def is_synthetic(self) -> bool:
        return any(results.attrs["synthetic"] for results in self.audits)

    def findings(self) -> list[Finding]:
        return [*findings(self.audits[0]), *self.advice]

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
            name = (
                attrs["dataset"]
                + f", {attrs['matcher']}" * has_several
                + f" ({attrs['role']})" * (attrs["role"] != AUDIT)
            )
            first = Slice(results)
            # A threshold that was given for the original says nothing of how a variant compares.
            for one in [first, *first.at_equal_fmr().variants()[1:]]:
                values = [one.summary(key) for key in _SUMMARISED]
                rows.append(
                    [
                        name if one.variant == "original" else "",
                        one.variant,
                        number(one["threshold"], 4),
                        *values,
                    ]
                )
        return rows

    def write(self, folder: Path) -> None:
        """`report.html`, `results.json`, and the folders of tables, figures and transforms."""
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

        render(
            "report.html",
            folder,
            report=self,
            figure=figure,
            findings_of=findings,
            sufficiency_of=sufficiency,
        )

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
