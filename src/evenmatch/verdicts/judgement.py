"""One audit with its verdicts, as the terminal, the report, the index and Prefect all show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import xarray as xr

from evenmatch.verdicts.findings import Finding
from evenmatch.verdicts.limits import LimitCheck


@dataclass(frozen=True, eq=False)
class Judgement:
    results: xr.Dataset
    transforms: Sequence[Any]  # each with the evidence of every audit that it was new to
    limits: Sequence[LimitCheck]
    is_watched: bool  # its rally is under audit, and does not only serve a transform

    @property
    def advice(self) -> list[Finding]:
        attrs = self.results.attrs
        where = "" if attrs["fitted_on"] else f" on {attrs['dataset']}"
        return [one.advice.finding(one.method + where) for one in self.transforms]
