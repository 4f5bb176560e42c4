"""The first screen: who is worse off, by how much, how surely, and what a correction did."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import xarray as xr

from evenmatch.report.wording import LEVEL, Slice, count, number, p_value, percent, span
from evenmatch.scoring.thresholds import ENOUGH_ERRORS

_MOST_NAMED = 6
_KINDS = {"fmr": "False matches", "fnmr": "False non-matches"}
_COUNTS = {"fmr": ("false_matches", "nonmated_pairs"), "fnmr": ("false_nonmatches", "mated_pairs")}


@dataclass(frozen=True)
class Finding:
    headline: str
    detail: str
    tone: Literal["alarm", "good", "plain"] = "plain"


def findings(results: xr.Dataset) -> list[Finding]:
    audit = Slice(results)
    if not np.isfinite(audit["threshold"]):
        return [Finding("The data cannot support the target FMR", "The notes say what would.")]
    errors = [_worst_off(audit, "fmr"), _false_nonmatches(audit)]
    return [*errors, *corrections(results), *_gate(audit)]


def corrections(results: xr.Dataset) -> list[Finding]:
    return [_correction(variant) for variant in Slice(results).variants()[1:]]


def sufficiency(audit: Slice) -> str:
    """Which cells rest on too few errors, and about how much larger the next rally should be."""
    chosen, errors = audit.shown(), audit["false_matches"]
    cells = [(a, b) for a in chosen for b in chosen if a <= b and audit["nonmated_pairs"][a, b]]
    thin = sorted((cell for cell in cells if errors[cell] < ENOUGH_ERRORS), key=errors.item)
    if not thin:
        return f"Every FMR cell of the summaries rests on at least {ENOUGH_ERRORS} errors."
    names = [" with ".join(dict.fromkeys(audit["cohort"][[*cell]])) for cell in thin[:_MOST_NAMED]]
    more = f" and {len(thin) - len(names)} more" if len(thin) > len(names) else ""
    said = f"{len(thin)} of {len(cells)} FMR cells rest on under {ENOUGH_ERRORS} errors: "
    said += f"{'; '.join(names)}{more}."
    if not audit.results.attrs["names_subjects"]:
        return said
    fewest = errors[thin[0]]
    needed = np.ceil(audit["subjects"].sum() * (np.sqrt(ENOUGH_ERRORS / max(fewest, 1)) - 1))
    how_many = f"{'about' if fewest else 'at least'} {count(needed)}"
    return f"{said} To reach that in all, a rally of this mix needs {how_many} more subjects."


def _rate(audit: Slice, name: str, at: tuple[int, ...] = (), prefix: str = "") -> str:
    parts = (name, f"{name}_low", f"{name}_high", *_COUNTS[name])
    value, low, high, made, of = (audit[prefix + part][at] for part in parts)
    return f"{percent(value)} ({count(made)} of {count(of)} pairs; 95% interval {span(low, high)})"


def _extremes(audit: Slice, rates: np.ndarray) -> tuple[int, int] | None:
    """The cohorts with the highest and the lowest rate."""
    ordered = sorted((k for k in audit.summarised() if np.isfinite(rates[k])), key=rates.item)
    return (ordered[-1], ordered[0]) if len(ordered) > 1 else None


def _worst_off(audit: Slice, name: str) -> Finding:
    kind, dims = _KINDS[name], audit[name].ndim
    rates = audit[name].diagonal() if dims == 2 else audit[name]
    if not (extremes := _extremes(audit, rates)):
        pooled = f"Pooled {name.upper()} is {_rate(audit, name, prefix='pooled_')}."
        return Finding(f"{kind}: there are no two cohorts to compare", pooled)

    (high, low), (worst, best) = rates[[*extremes]], audit["cohort"][[*extremes]]
    detail = " ".join(f"{audit['cohort'][k]}: {_rate(audit, name, (k,) * dims)}." for k in extremes)
    times = f", {number(high / low, 2)} times the rate of {best}" if low else ""
    chance, p = audit[f"{name}_spread_chance"], audit[f"{name}_spread_p_value"]
    if high == low:
        return Finding(f"{kind} do not differ between the cohorts", detail)
    if not np.isfinite(p):
        detail += " This was not tested against chance."
        return Finding(f"{kind} are highest for {worst}{times}", detail)
    detail += f" A fair matcher's gap would be about {percent(chance)} (p = {p_value(p)})."
    if p > LEVEL:
        return Finding(f"{kind} are highest for {worst}, but within chance", detail)
    detail += " This one is beyond chance."
    return Finding(f"{kind} fall hardest on {worst}{times}", detail, "alarm")


def _false_nonmatches(audit: Slice) -> Finding:
    if audit["pooled_mated_pairs"]:
        return _worst_off(audit, "fnmr")
    detail = "No subject here has two samples that were compared."
    if "mated_check_pooled_fnmr" not in audit:
        return Finding("False non-matches were not measured", detail)
    seen = _rate(audit, "fnmr", prefix="mated_check_pooled_")
    detail += f" At this threshold, the mated check's FNMR is {seen}."
    return Finding("False non-matches were measured on another dataset", detail)


def _correction(variant: Slice) -> Finding:
    name, attrs = variant.variant, variant.results.attrs
    facts = attrs.get("transforms", {}).get(name, {})
    if facts.get("chosen") == "none":
        return Finding(f"{name} recommends no correction", " ".join(facts["notes"]))
    low, high = variant["garbe_change_low"], variant["garbe_change_high"]
    detail, cost = _effect(variant), variant.fnmr_cost()
    if facts.get("breaches_budget"):
        detail += f" In fitting: {facts['notes'][0]}"
    if facts.get("breaches_budget") or (cost and cost[2] > facts.get("fnmr_budget", np.inf)):
        return Finding(f"{name} breaches the FNMR budget: do not use it", detail, "alarm")
    if attrs.get("role") == "same set":
        return Finding(f"{name}, on the people it was fitted on", f"{detail} This flatters it.")
    if high < 0:
        return Finding(f"{name} helps, beyond chance", detail, "good")
    if low > 0:
        return Finding(f"{name} makes it worse, beyond chance", detail, "alarm")
    if np.isfinite(low):
        return Finding(f"{name} makes no difference beyond chance", detail)
    return Finding(f"{name} was not tested against chance", detail)


def _effect(variant: Slice) -> str:
    def moved(name: str, digits: int) -> str:
        before, after = (number(one[name], digits) for one in (variant.variants()[0], variant))
        return f"from {before} to {after}"

    said = (
        f"At equal pooled FMR, INEQ* goes {moved('ineq_within', 3)} and GARBE {moved('garbe', 2)}"
    )
    if np.isfinite(low := variant["garbe_change_low"]):
        ends = span(low, variant["garbe_change_high"], lambda end: number(end, 2))
        said += f" (95% interval of the change: {ends})"
    if cost := variant.fnmr_cost():
        return f"{said}. FNMR goes from {percent(cost[0])} to {percent(cost[1])}."
    return f"{said}. Its cost in FNMR was not measured here."


def _gate(audit: Slice) -> Iterator[Finding]:
    if "compliance_rate" not in audit or not (p := audit["compliance_p_value"]) <= LEVEL:
        return
    if extremes := _extremes(audit, rates := audit["compliance_rate"]):
        most, least = (f"{percent(rates[k])} of {audit['cohort'][k]}" for k in extremes)
        everyone, compliant = (number(one["ineq_within"]) for one in audit.subsets())
        detail = (
            f"It passes {most} samples, but {least} (p = {p_value(p)}). "
            f"INEQ* is {compliant} among compliant samples, and {everyone} among all."
        )
        yield Finding("The quality gate is itself unequal", detail, "alarm")
