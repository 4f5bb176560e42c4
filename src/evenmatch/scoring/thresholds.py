"""Operating points, and the rule that turns a target FMR into a threshold.

A pair matches when score > threshold. For a target over N non-mated pairs, the threshold is the
(k + 1)-th largest score, with k = floor(target x N). It never overshoots, whatever the ties.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from evenmatch.errors import InputError

USUAL_TARGETS = (1e-3, 1e-4, 1e-5)
ENOUGH_ERRORS = 30

OneOrMore = float | Sequence[float] | np.ndarray | None


@dataclass(frozen=True)
class OperatingPoints:
    """Target FMRs, then fixed thresholds. With neither, the usual targets that are supported."""

    targets: tuple[float, ...] = ()
    thresholds: tuple[float, ...] = ()
    wants_usual: bool = False  # the usual targets are still to be added before the thresholds
    wants_match: bool = False  # variants would have no target at which to be compared
    is_matched: bool = False  # the one target is the original's FMR at the first threshold
    worst_cohort: int = 0  # so many of the first targets are for the worst cohort, and not pooled

    @classmethod
    def of(cls, target_fmr: OneOrMore = None, threshold: OneOrMore = None) -> "OperatingPoints":
        targets, thresholds = _numbers(target_fmr, "target FMR"), _numbers(threshold, "threshold")
        if wrong := [target for target in targets if not 0 < target < 1]:
            raise InputError(f"A target FMR lies between 0 and 1, as 0.001 does; got {wrong[0]:g}.")
        return cls(targets, thresholds, wants_match=bool(thresholds and not targets))

    def __len__(self) -> int:
        return len(self.targets) + len(self.thresholds)

    def names(self, sign: int) -> list[str]:
        """`sign` turns the thresholds back into the user's."""
        fixed = [f"threshold {sign * one:.10g}" for one in self.thresholds]
        kinds = ["worst-cohort FMR"] * self.worst_cohort + ["FMR"] * len(self.targets)
        targets = [f"{kind} {one:g}" for kind, one in zip(kinds, self.targets, strict=False)]
        return ([f"FMR of {fixed[0]}"] if self.is_matched else targets) + fixed

    def settled(self, nonmated_pairs: int) -> "OperatingPoints":
        if len(self) and not self.wants_usual:
            return self
        first, *rarer = USUAL_TARGETS
        supported = (t for t in rarer if allowed_false_matches(t, nonmated_pairs) >= ENOUGH_ERRORS)
        return replace(self, targets=(first, *supported), wants_usual=False)

    def also_at(self, threshold: float) -> "OperatingPoints":
        """With one more fixed threshold, which takes the place of no other point."""
        thresholds = tuple(dict.fromkeys([*self.thresholds, threshold]))
        return replace(self, thresholds=thresholds, wants_usual=not len(self))

    def matching(self, false_matches: int, pairs: int) -> "OperatingPoints":
        """With the target that allows just these false matches."""
        target = (min(false_matches, pairs - 1) + 0.5) / max(pairs, 1)
        return replace(self, targets=(max(target, 1e-12),), is_matched=True)


def allowed_false_matches(target: float, pairs: int) -> int:
    """floor(target x pairs), taking the target as the decimal that the user typed."""
    return int(Fraction(str(target)) * int(pairs))


def pairs_needed(target: float) -> int:
    """The fewest non-mated pairs among which the target allows one false match."""
    return math.ceil(1 / Fraction(str(target)))


def worst_cohort_threshold(own: np.ndarray, pooled: np.ndarray) -> np.ndarray:
    """From the cohorts' own thresholds (..., cohort), of which those that are NaN take no part."""
    return np.asarray(np.maximum(np.fmax.reduce(own, axis=-1, initial=np.nan), pooled))


def largest(scores: np.ndarray, after: int) -> float:
    """The largest score once `after` have been passed over; -inf if none is left."""
    place = len(scores) - 1 - after
    return float(np.partition(scores, place)[place]) if place >= 0 else -math.inf


def _numbers(given: OneOrMore, what: str) -> tuple[float, ...]:
    try:
        numbers = np.atleast_1d(np.asarray(() if given is None else given, float))
    except (TypeError, ValueError):
        numbers = np.array([np.nan])
    if numbers.ndim != 1 or not np.isfinite(numbers).all():
        raise InputError(f"A {what} is a finite number; got {given!r}.")
    return tuple(dict.fromkeys(numbers.tolist()))
