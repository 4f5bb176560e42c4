"""The catalog's limits. One is breached only if the whole 95% interval lies beyond it."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from evenmatch.errors import InputError, suggest
from evenmatch.report.wording import LEVEL, SUMMARY_NAMES, Slice, percent, span, summary
from evenmatch.studies.catalog import Limits, Study

_RATIOS = ("ineq", "ineq_within")


def breaches_of(results: xr.Dataset, study: Study) -> list[str]:
    """Judge all samples at the first operating point, after the transform if one is in use."""
    audit, limits = Slice(results).variants()[-1 if study.transform else 0], study.limits
    where = f"{results.attrs['dataset']}, {results.attrs['matcher']}"
    return [f"{where}: {breach}" for breach in (*_summaries(audit, limits), *_rates(audit, limits))]


def _summaries(audit: Slice, limits: Limits) -> Iterator[str]:
    for name, limit in limits.model_dump(exclude={"fmr", "fnmr"}, exclude_none=True).items():
        low, high = audit[f"{name}_low"], audit[f"{name}_high"]
        # Noise alone takes a small rally's summary past a tight limit.
        if (high < limit if name == "fdr" else low > limit) and audit[f"{name}_p_value"] <= LEVEL:
            seen = f"{summary(name, audit[name])} ({summary(name, low)} to {summary(name, high)})"
            yield f"{SUMMARY_NAMES[name]} is {seen}, and the limit is {limit:g}."
        elif name in _RATIOS and (least := _least_ratio(audit, name)) > limit:
            seen = f"at least {summary(name, least)}"
            yield f"{SUMMARY_NAMES[name]} is {seen}, and the limit is {limit:g}."


def _least_ratio(audit: Slice, name: str) -> float:
    """INEQ passes over cells with no errors, though they may be the largest gap of all."""
    chosen = audit.summarised()
    at = np.ix_(chosen, chosen) if name == "ineq" else (chosen, chosen)
    empty = audit["fmr_high"][at][audit["fmr"][at] == 0]
    return float(np.nanmax(audit["fmr_low"][at]) / empty.min()) if len(empty) else 0.0


def _rates(audit: Slice, limits: Limits) -> Iterator[str]:
    cohorts = audit["cohort"]
    places = {name.casefold(): place for place, name in enumerate(cohorts)}
    for name, given in (("fmr", limits.fmr), ("fnmr", limits.fnmr)):
        if not isinstance(given, dict):
            given = dict.fromkeys(cohorts[audit.summarised()], given) if given else {}
        for cohort, limit in given.items():
            if cohort.casefold() not in places:
                hint = suggest(cohort, cohorts)
                raise InputError(f"limits.{name} names no cohort of this rally: {cohort!r}. {hint}")
            at = (places[cohort.casefold()],) * audit[name].ndim
            value, low, high = (audit[name + end][at] for end in ("", "_low", "_high"))
            if low > limit:
                seen = f"{percent(value)} ({span(low, high)})"
                yield f"{name.upper()} of {cohort} is {seen}, and the limit is {percent(limit)}."
