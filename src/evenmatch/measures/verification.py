"""One-to-one results at each operating point: rates, fairness summaries, and how sure they are."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from evenmatch.measures import summaries
from evenmatch.measures.bootstrap import Bootstrap
from evenmatch.measures.changes import Estimates
from evenmatch.measures.errors import Errors
from evenmatch.measures.intervals import ENDS, Values, with_ends
from evenmatch.measures.resampling import Draws, Replicates
from evenmatch.measures.subject_counts import SubjectCounts
from evenmatch.measures.summaries import CELLS, FNMRS, SUMMARIES, WITHIN, RateSet, Weighting
from evenmatch.measures.view import View
from evenmatch.scoring.thresholds import ENOUGH_ERRORS

_RECHECKED = ("garbe", "fdr", "ineq", "ineq_within", "pooled_fmr", "pooled_fnmr", "fnmr")
AT_OLD_THRESHOLD = ["false_matches", "fmr"]
AT_OLD_THRESHOLD += [
    name + kind + end for name in _RECHECKED for kind in ("", "_change") for end in ENDS
]


@dataclass(frozen=True, eq=False)
class Point(Estimates):
    """The results at one threshold."""

    errors: Errors
    thresholds: dict[int, np.ndarray] = field(default_factory=dict)  # the replicates', by batch

    def changes(self, before: "Point") -> Values:
        found, misses = self._changes_of_summaries(before), self.errors.misses
        trials = {"pooled_fmr": self.errors.rates["pooled_nonmated_pairs"] * 1.0}
        for prefix, counts in (("", misses), ("pooled_", misses.pooled())):
            # What a few subjects happen to show says little of the change for others like them.
            trials[f"{prefix}fnmr"] = np.where(counts.is_dominated(), np.nan, _flippable(counts))
            trials[f"{prefix}subject_fnmr"] = _flippable(counts.per_subject())
        trials = {name: size.reshape(self.values[name].shape) for name, size in trials.items()}
        for name, size in trials.items():
            found |= self.change_of_rate(before, name, size)
        leading = "pooled_subject_fnmr" if self.values["has_dominant_subjects"] else "pooled_fnmr"
        found |= with_ends("fnmr_cost", *self.ratio_of_rate(before, leading, trials[leading]))
        if before is self:  # nothing changes, and that is certain
            return {name: found[name.removesuffix("_low").removesuffix("_high")] for name in found}
        return found

    def _changes_of_summaries(self, before: "Point") -> Values:
        within = np.diag(self.errors.view.is_summarised)
        rates = [one.errors.cells.rates[within] for one in (before, self)]
        fewest = np.fmin.reduce([x.value * x.high_size for x in rates], axis=None, initial=np.inf)
        changes = (self.change_of_summary(before, name, float(fewest)) for name in SUMMARIES)
        return {name: value for change in changes for name, value in change.items()}


def _flippable(counts: SubjectCounts) -> np.ndarray:
    """How many trials could change their outcome one at a time.

    Where errors bunch, so do changes, though less: a transform moves each score only a little.
    """
    return np.fmin(counts.independent_size(), 1.5 * counts.rates().low_size)


@dataclass(frozen=True, eq=False)
class Verification:
    view: View
    weights: Weighting = field(default_factory=Weighting)

    def points(self, original: list[Point] | None) -> list[Point]:
        """One for each operating point. Pass the original's to get a variant's changes from it."""
        points = []
        for place in range(len(self.view.scores.points)):
            before = old = point = self.point(place)
            point.values.update(_marginals(point.errors) | _sufficiency(self.view, point.values))
            if original is not None:
                before = original[place]
                old = self.at(before.errors.threshold, given=before.thresholds)
                old.values.update(old.changes(before))
            point.values.update(point.changes(before))
            point.values.update({f"old_threshold_{n}": old.values[n] for n in AT_OLD_THRESHOLD})
            points.append(point)
        return points

    def point(self, place: int) -> Point:
        view, targets = self.view, self.view.scores.points.targets
        target = targets[place] if place < len(targets) else None
        return self.at(view.reductions.threshold[view.subset, place], target)

    def at(self, threshold: float, target: float | None = None, given: Mapping = {}) -> Point:
        """Replicates set their threshold for the target, or take those given, or else keep it."""
        errors = Errors(self.view, threshold)
        values = errors.rates | self._judged(errors) | {"threshold": np.asarray(threshold)}
        point = Point(values, {}, errors)

        def replicate(draws: Draws) -> Replicates:
            if target is not None:
                thresholds = self._bootstrap.thresholds(draws, target)
            else:
                thresholds = given.get(draws.start, np.full(draws.size, threshold))
            point.thresholds[draws.start] = thresholds
            rates, chosen = self._bootstrap.rates(draws, thresholds), self.view.is_summarised
            fmr = rates.pop("fmr")[:, chosen][..., chosen]
            return rates | summaries.summaries(fmr, rates["fnmr"][:, chosen], self.weights)

        has_changes = len(self.view.scores.variants) > 1
        if has_changes and self.view.resampling.resamples and np.isfinite(threshold):
            self._bootstrap.prepare()
            point.replicates.update(self.view.resampling.map(replicate))
        return point

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        return Bootstrap(self.view, Errors(self.view, np.inf).cells.trials)

    def _judged(self, errors: Errors) -> Values:
        """The summaries, and the tests of whether the summarised cohorts differ."""
        chosen, resampling = self.view.is_summarised, self.view.resampling
        is_dominated = self.view.has_dominant_subjects

        def of_fmrs(is_wanted: np.ndarray) -> RateSet:
            rivals = errors.cells.rivals(is_wanted, resampling)
            one, other = np.nonzero(errors.cells.distinct(is_wanted))
            repeats = np.where(self.view.scores.is_directed | (one == other), 1, 2)
            return RateSet(rivals, repeats, rivals.p_value)

        def tested(counts: SubjectCounts) -> np.ndarray:
            leading = counts.per_subject() if is_dominated else counts
            return leading.rivals(chosen, resampling).p_value

        misses = errors.misses.rivals(chosen, resampling)
        sets = {
            CELLS: of_fmrs(np.outer(chosen, chosen)),
            WITHIN: of_fmrs(np.diag(chosen)),
            FNMRS: RateSet(misses, np.ones(len(misses.rates), int), tested(errors.misses)),
        }
        return summaries.judged_summaries(sets, self.weights) | {
            "fmr_p_value": sets[WITHIN].p_value,
            "fnmr_p_value": sets[FNMRS].p_value,
            "gfrr_p_value": tested(errors.rejects),
            "has_empty_cell": np.asarray((sets[CELLS].rivals.rates.value == 0).any()),
            "has_dominant_subjects": np.asarray(is_dominated),
        }


def _marginals(errors: Errors) -> Values:
    """Each `by` column's own table, one after another along the level dims."""
    levels = errors.view.population.levels.values()
    tables = [errors.merged(pd.factorize(np.array(names, object))[0]) for names in levels]
    ends = np.cumsum([0, *(len(table["fnmr"]) for table in tables)])
    found: Values = {}
    for name, whole in errors.by_cohort.items():
        joined = np.full((ends[-1],) * whole.ndim, 0 if whole.dtype.kind == "i" else np.nan)
        for table, start, stop in zip(tables, ends, ends[1:], strict=False):
            joined[(slice(start, stop),) * whole.ndim] = table[name]
        found[f"marginal_{name}"] = joined
    return found


def _sufficiency(view: View, values: Values) -> Values:
    """False matches grow with the square of the subjects, and false non-matches in step.

    With no errors the rate could be anything below its upper end, so there is no such number.
    """
    subjects = view.population.subjects_per_cohort(view.members)

    def shortfall(errors: np.ndarray) -> np.ndarray:
        is_known = (errors > 0) & view.scores.names_subjects
        return np.maximum(ENOUGH_ERRORS / np.where(is_known, errors, np.nan), 1)

    both = (subjects[:, None] + subjects) / (1 + np.eye(view.cohorts))
    return {
        "more_subjects_for_fmr": np.ceil(both * (np.sqrt(shortfall(values["false_matches"])) - 1)),
        "more_subjects_for_fnmr": np.ceil(subjects * (shortfall(values["false_nonmatches"]) - 1)),
    }
