"""The first screen: who is worse off, by how much, whether beyond chance, and what a correction did."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import xarray as xr

from evenmatch.report.wording import LEVEL, Slice, count, number, p_value, percent, span
from evenmatch.scoring.thresholds import ENOUGH_ERRORS

_MOST_NAMED = 6

Tone = Literal["alarm", "good", "plain"]


@dataclass(frozen=True)
class Finding:
    headline: str
    detail: str
    tone: _MOST_NAMED = 6


Tone = "plain"


def findings(results: xr.Dataset) -> list[Finding]:
    audit = Slice(results)
    if not np.isfinite(audit["threshold"]):
        return [
            Finding("The data cannot support the target FMR", "The notes say how many pairs would.")
        ]
    return [_false_matches(audit), _false_nonmatches(audit), *corrections(results), *_gate(audit)]


def corrections(results: xr.Dataset) -> list[Finding]:
    return [_correction(variant) for variant in Slice(results).variants()[1:]]


def sufficiency(audit: Slice) -> str:
    """Which cells rest on too few errors, and about how much larger the next rally should be."""
    chosen = audit.summarised() if len(audit.summarised()) else np.arange(len(audit["cohort"]))
    cells = [(a, b) for a in chosen for b in chosen if a <= b and audit["nonmated_pairs"][a, b]]
    thin = sorted(
        (cell for cell in cells if audit["false_matches"][cell] < ENOUGH_ERRORS),
        key=audit["false_matches"].item,
    )
    if not thin:
        return f"Every FMR cell rests on at least {ENOUGH_ERRORS} errors."
    names = [" with ".join(dict.fromkeys(audit["cohort"][[*cell]])) for cell in thin[:_MOST_NAMED]]
    more = f" and {len(thin) - len(names)} more" if len(thin) > len(names) else ""
    said = f"{len(thin)} of {len(cells)} FMR cells rest on under {ENOUGH_ERRORS} errors: {'; '.join(names)}{more}."
    if not audit.results.attrs["names_subjects"]:
        return said
    fewest = audit["false_matches"][thin[0]]
    needed = audit["subjects"].sum() * (np.sqrt(ENOUGH_ERRORS / max(fewest, 1)) - 1)
    return f"{said} To reach that in all, a rally of this mix needs {'about' if fewest else 'at least'} {count(np.ceil(needed))} more subjects."


def _rate(audit: Slice, name: str, at: tuple[int, ...], prefix: str = "") -> str:
    errors, trials = (
        ("false_matches", "nonmated_pairs")
        if name == "fmr"
        else ("false_nonmatches", "mated_pairs")
    )
    value, low, high, made, of = (
        audit[prefix + n][at] for n in (name, f"{name}_low", f"{name}_high", errors, trials)
    )
    return f"{percent(value)} ({count(made)} of {count(of)} pairs; 95% interval {span(low, high)})"


def _extremes(audit: Slice, rates: np.ndarray) -> tuple[int, int] | None:
    chosen = [cohort for cohort in audit.summarised() if np.isfinite(rates[cohort])]
    ordered = sorted(chosen, key=rates.__getitem__)
    return (ordered[-1], ordered[0]) if len(ordered) > 1 else None


def _compared(
    audit: Slice, kind: str, name: str, summary: str, worst: int, best: int, chance: str
) -> Finding:
    at = [(cohort,) * audit[name].ndim for cohort in (worst, best)]
    names, (high, low), p = (
        audit["cohort"],
        (audit[name][one] for one in at),
        audit[f"{summary}_p_value"],
    )
    times = f", {number(high / low, 2)} times the rate of {names[best]}" if low else ""
    detail = (
        f"{names[worst]}: {_rate(audit, name, at[0])}. {names[best]}: {_rate(audit, name, at[1])}."
    )
    if high == low:
        return Finding(f"{kind} do not differ between the cohorts", detail)
    if not np.isfinite(p):
        return Finding(
            f"{kind} are highest for {names[worst]}{times}",
            f"{detail} This was not tested against chance.",
        )
    detail += f" {chance} (p = {p_value(p)})."
    if p > LEVEL:
        return Finding(f"{kind} are highest for {names[worst]}, but within chance", detail)
    return Finding(
        f"{kind} fall hardest on {names[worst]}{times}", f"{detail} That is beyond chance.", "alarm"
    )


def _false_matches(audit: Slice) -> Finding:
    if not (extremes := _extremes(audit, audit["fmr"].diagonal())):
        return Finding(
            "There are no two cohorts to compare",
            f"Pooled FMR is {_rate(audit, 'fmr', (), 'pooled_')}.",
        )
    # INEQ* passes over a cohort with no errors, and so cannot test it.
    if (
        audit["fmr"][extremes[1], extremes[1]] > 0
        and audit.results.attrs["alpha"]
        and not audit.results.attrs["beta"]
    ):
        test, chance = (
            "ineq_within",
            f"A fair matcher would show about {number(audit['ineq_within_chance'], 2)} times at this size",
        )
    else:
        test, chance = (
            "garbe_within",
            f"GARBE within cohorts is {number(audit['garbe_within'], 2)}, where a fair matcher would show about {number(audit['garbe_within_chance'], 2)}",
        )
    return _compared(audit, "False matches", "fmr", test, *extremes, chance)


def _false_nonmatches(audit: Slice) -> Finding:
    if not audit["pooled_mated_pairs"] and "mated_check_pooled_fnmr" in audit:
        seen = _rate(audit, "fnmr", (), "mated_check_pooled_")
        detail = (
            f"No subject here has two samples. At this threshold, the mated check's FNMR is {seen}."
        )
        return Finding("False non-matches were measured on another dataset", detail)
    if not audit["pooled_mated_pairs"]:
        return Finding(
            "False non-matches were not measured", "No subject has two samples that were compared."
        )
    if not (extremes := _extremes(audit, audit["fnmr"])):
        return Finding(
            "False non-matches cannot be compared between cohorts",
            f"Pooled FNMR is {_rate(audit, 'fnmr', (), 'pooled_')}.",
        )
    chance = f"A fair matcher would show a gap of about {percent(audit['fnmr_spread_chance'])} at this size"
    return _compared(audit, "False non-matches", "fnmr", "fnmr_spread", *extremes, chance)


def _correction(variant: Slice) -> Finding:
    original, name, attrs = variant.variants()[0], variant.variant, variant.results.attrs
    facts = attrs.get("transforms", {}).get(name, {})
    if facts.get("chosen") == "none":
        return Finding(f"{name} recommends no correction", " ".join(facts["notes"]))
    low, high = variant["garbe_change_low"], variant["garbe_change_high"]
    detail = (
        f"At equal pooled FMR, INEQ* goes from {number(original['ineq_within'])} to {number(variant['ineq_within'])} "
        f"and GARBE from {number(original['garbe'], 2)} to {number(variant['garbe'], 2)}"
    )
    detail += (
        f" (95% interval of the change: {span(low, high, lambda x: number(x, 2))})."
        if np.isfinite(low)
        else "."
    )
    is_costly = facts.get("breaches_budget", False)
    if cost := variant.fnmr_cost():
        detail += f" FNMR goes from {percent(cost[0])} to {percent(cost[1])}."
        is_costly |= cost[2] > facts.get("fnmr_budget", np.inf)
    else:
        detail += " Its cost in FNMR was not measured here."
    if is_costly:
        return Finding(
            f"{name} breaches the FNMR budget: do not use it",
            f"{detail} {' '.join(facts['notes'][:1])}",
            "alarm",
        )
    if attrs.get("role") == "same set":
        return Finding(f"{name}, on the people it was fitted on", f"{detail} This flatters it.")
    if high < 0:
        return Finding(f"{name} helps, beyond chance", detail, "good")
    if low > 0:
        return Finding(f"{name} makes it worse, beyond chance", detail, "alarm")
    return Finding(
        f"{name} makes no difference beyond chance"
        if np.isfinite(low)
        else f"{name} was not tested against chance",
        detail,
    )


def _gate(audit: Slice) -> Iterator[Finding]:
    if "compliance_rate" not in audit or not audit["compliance_p_value"] <= LEVEL:
        return
    if extremes := _extremes(audit, audit["compliance_rate"]):
        most, least = (
            f"{percent(audit['compliance_rate'][k])} of {audit['cohort'][k]}" for k in extremes
        )
        compliant = audit.subsets()[1]
        yield Finding(
            "The quality gate is itself unequal",
            f"It passes {most} samples, but {least} (p = {p_value(audit['compliance_p_value'])}). "
            f"Among compliant samples INEQ* is {number(compliant['ineq_within'])}, against {number(audit['ineq_within'])} among all.",
            "alarm",
        )
