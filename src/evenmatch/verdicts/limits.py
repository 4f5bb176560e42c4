"""Whether an audit meets a study's limits."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from evenmatch.errors import suggest
from evenmatch.measures.chance import LEVEL
from evenmatch.measures.intervals import ENDS
from evenmatch.population import LEAST_SUBJECTS, UNLABELLED
from evenmatch.verdicts.findings import Finding
from evenmatch.verdicts.wording import MEASURE_NAMES, Slice, number, summary

Verdict = Literal["met", "undecided", "not measured", "not met"]

MET: Verdict = "met"
UNDECIDED: Verdict = "undecided"
NOT_MEASURED: Verdict = "not measured"
NOT_MET: Verdict = "not met"

_BY_GRAVITY = (MET, UNDECIDED, NOT_MEASURED, NOT_MET)
_MOST_NAMED = 4
_TRIALS = {"fmr": "non-mated pairs", "fnmr": "mated pairs"}  # the limits that hold for each cohort
_FLOORS = ("fdr",)  # the limits that a value must not fall below


def verdict_on(value: float, low: float, high: float, most: float) -> Verdict:
    if low > most:
        return NOT_MET
    if high <= most:
        return MET
    return NOT_MEASURED if np.isnan([value, low, high]).all() else UNDECIDED


def gravest(verdicts: Iterable[Verdict]) -> Verdict:
    return max(verdicts, key=_BY_GRAVITY.index, default=MET)


@dataclass(frozen=True)
class LimitCheck:
    """One limit, for one cohort or for a summary of them all."""

    limit: str
    cohort: str
    value: float
    low: float  # the two bounds that the verdict rests on
    high: float
    bound: float  # the limit's own figure
    verdict: Verdict
    threshold: float
    reason: str = ""

    @property
    def requirement(self) -> str:
        side = "at least" if self.limit in _FLOORS else "at most"
        figure = f"{100 * self.bound:g}%" if self.limit in _TRIALS else f"{self.bound:g}"
        return f"{MEASURE_NAMES[self.limit]} {side} {figure}"

    def __str__(self) -> str:
        said = self.requirement + f" for {self.cohort}" * bool(self.cohort) + f": {self.verdict}."
        value, low, high = (summary(self.limit, x) for x in (self.value, self.low, self.high))
        if not np.isnan(self.low):
            said += f" It lies between {low} and {high}"
            said += f", and measures {value}." if np.isfinite(self.value) else "."
        elif np.isfinite(self.value):
            said += f" It measures {value}."
        return f"{said} {self.reason}".strip()


def check_limits(audit: Slice, limits: Mapping[str, Any]) -> list[LimitCheck]:
    """A limit on a rate is one figure for every labelled cohort, or a figure for each one named."""
    return [
        check
        for name, given in limits.items()
        for check in (_of_rate if name in _TRIALS else _of_summary)(audit, name, given)
    ]


def by_limit(checks: Sequence[LimitCheck]) -> list[list[LimitCheck]]:
    """Each limit's checks, the gravest and the farthest beyond it first."""

    def gravity(check: LimitCheck) -> tuple[int, float]:
        return _BY_GRAVITY.index(check.verdict), np.nan_to_num(check.value) - check.bound

    names, ordered = dict.fromkeys(one.limit for one in checks), sorted(checks, key=gravity)[::-1]
    return [[one for one in ordered if one.limit == name] for name in names]


def limit_finding(checks: Sequence[LimitCheck], rally: str) -> Finding:
    """For one limit's checks, as `by_limit` orders them. It names those that are not met."""
    first, unmet = checks[0], [one for one in checks if one.verdict != MET]
    said = [str(one) for one in unmet[:_MOST_NAMED] or [first]]
    if len(unmet) > _MOST_NAMED:
        said.append(f"tables/limits.csv has {len(unmet) - _MOST_NAMED} more.")
    elif others := len(checks) - len(said):
        said.append(f"Other cohorts, which all meet it: {others}.")
    said.append(f"Judged on {rally}, at the threshold {number(first.threshold, 4)}.")
    requirements = "; ".join(dict.fromkeys(one.requirement for one in checks))
    return Finding(
        f"Limit {first.verdict}: {requirements}", " ".join(said), "alarm" if unmet else "good"
    )


def _of_summary(audit: Slice, name: str, bound: float) -> Iterator[LimitCheck]:
    value, low, high = (float(audit[name + end]) for end in ENDS)
    judged = (-value, -high, -low, -bound) if name in _FLOORS else (value, low, high, bound)
    verdict, reason = verdict_on(*judged), ""
    if np.isnan(audit["threshold"]):
        reason = "The data cannot support the target FMR."
    elif not audit.results.attrs["resamples"]:
        reason = "With no resamples it has no interval."
    elif verdict == NOT_MEASURED:
        reason = "There are no two cohorts to compare."
    elif verdict == MET and (missing := _lost_cohorts(audit)):
        verdict, reason = NOT_MEASURED, f"It leaves out {', '.join(missing)}, for lack of scores."
    yield LimitCheck(name, "", value, low, high, bound, verdict, float(audit["threshold"]), reason)


def _lost_cohorts(audit: Slice) -> list[str]:
    """Those that a summary lacks because the matcher failed on them, and not for being small."""
    subjects, failures = audit["subjects"], audit["failures_to_enrol"]
    is_thinned = (failures > 0) & ((subjects == 0) | (subjects + failures >= LEAST_SUBJECTS))
    is_lost = np.where(audit["is_summarised"], audit["nonmated_pairs"].diagonal() == 0, is_thinned)
    return [name for name in audit["cohort"][is_lost] if name != UNLABELLED]


def _of_rate(audit: Slice, name: str, given: float | Mapping[str, float]) -> Iterator[LimitCheck]:
    cohorts, rates, threshold = list(audit["cohort"]), audit.rates(name), float(audit["threshold"])
    if not isinstance(given, Mapping):
        given = dict.fromkeys([one for one in cohorts if one != UNLABELLED] or cohorts, given)
    # Every cohort must meet the limit, but any one of them may seem to miss it by chance.
    ends = np.array([rates.value, rates.low(LEVEL / max(len(given), 1)), rates.high(LEVEL)]).T
    places = {cohort.casefold(): place for place, cohort in enumerate(cohorts)}
    for cohort, bound in given.items():
        place = places.get(cohort.casefold())
        value, low, high = [np.nan] * 3 if place is None else ends[place].tolist()
        verdict, reason = verdict_on(value, low, high, bound), ""
        if place is None:
            reason = f"This rally has no such cohort. {suggest(cohort, cohorts)}"
        elif np.isnan(threshold):
            reason = "The data cannot support the target FMR."
        elif verdict == NOT_MEASURED:
            reason = f"The cohort has no scored {_TRIALS[name]}."
        elif verdict == UNDECIDED and name == "fnmr" and audit["has_dominant_subjects"]:
            reason = "A few subjects hold most of the mated pairs."
        named = cohort if place is None else cohorts[place]
        yield LimitCheck(name, named, value, low, high, bound, verdict, threshold, reason)
