"""Everything that a run leaves for people and programs to read."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from evenmatch.inputs.tables import write_csv
from evenmatch.report import plot
from evenmatch.report.findings import Finding, corrections, findings, sufficiency
from evenmatch.report.pages import data_url, render
from evenmatch.report.tables import NAMING, as_json, tables
from evenmatch.report.wording import Slice, number, summary
from evenmatch.storage.store import FORMAT, slug

if TYPE_CHECKING:
    from evenmatch.transforms import Transform

_SUMMARISED = ("pooled_fmr", "pooled_fnmr", "garbe", "fdr", "ineq", "ineq_within")


@dataclass(frozen=True, eq=False)
class Report:
    """Holds no faces, ids or paths."""

    title: str
    audits: Sequence[xr.Dataset]  # the main one first
    transforms: dict[str, "Transform"] = field(default_factory=dict)  # by their file's name
    contracts: Sequence[dict[str, Any]] = ()
    breaches: Sequence[str] = ()
    provenance: dict[str, Any] = field(default_factory=dict)

    @property
    def is_synthetic(self) -> bool:
        return any(results.attrs["synthetic"] for results in self.audits)

    def findings(self) -> list[Finding]:
        breached = [
            Finding("A limit is breached, beyond chance", one, "alarm") for one in self.breaches
        ]
        return [*breached, *findings(self.audits[0])]

    def summary(self) -> list[list[str]]:
        """A short table, with its head, for the terminal and Prefect's UI."""
        has_several = len({results.attrs["matcher"] for results in self.audits}) > 1
        rows = [["Dataset", "Variant", "Threshold", "FMR", "FNMR", "GARBE", "FDR", "INEQ", "INEQ*"]]
        for results in self.audits:
            attrs = results.attrs
            name = (
                attrs["dataset"]
                + f", {attrs['matcher']}" * has_several
                + f" ({attrs['role']})" * (attrs["role"] != "audit")
            )
            for one in Slice(results).variants():
                values = [_bound(key, one) + summary(key, one[key]) for key in _SUMMARISED]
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
        for name, transform in self.transforms.items():
            (folder / "transforms").mkdir(exist_ok=True)
            transform.save(folder / "transforms" / name)
        content = {
            "format": FORMAT,
            "study": self.title,
            "synthetic": self.is_synthetic,
            "findings": [vars(one) for one in self.findings()],
            "breaches": self.breaches,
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
                name = ".".join([name_of(subject), *map(str, options.values())])
            content = getattr(plot, kind)(subject, **options)._repr_svg_().encode()
            (folder / "figures" / f"{name}.{kind}.svg").write_bytes(content)
            return data_url(content)

        render(
            "report.html",
            folder,
            report=self,
            figure=figure,
            findings_of=findings,
            corrections_of=corrections,
            sufficiency_of=sufficiency,
        )

    def detailed(self) -> list[xr.Dataset]:
        """One audit for each dataset and matcher: the others differ only in their transforms."""
        firsts: dict[tuple[str, str], xr.Dataset] = {}
        for results in self.audits:
            if results.attrs["role"] != "held-out half":
                firsts.setdefault((results.attrs["dataset"], results.attrs["matcher"]), results)
        return list(firsts.values())


def _bound(name: str, audit: Slice) -> str:
    """INEQ passes over cells with no errors, and is then only a lower bound."""
    cells = audit["fmr"][np.ix_(*[audit.summarised()] * 2)]
    passed_over = {"ineq": cells, "ineq_within": cells.diagonal()}.get(name, np.nan) == 0
    return ">" if np.any(passed_over) and np.isfinite(audit[name]) else ""


def name_of(results: xr.Dataset) -> str:
    return ".".join(slug(results.attrs[key]) for key in NAMING[:3] if results.attrs[key])


def zarr_name(place: int, results: xr.Dataset) -> str:
    return f"other_audits/{name_of(results)}.zarr" if place else "results.zarr"
