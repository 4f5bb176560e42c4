"""One-to-one results at each operating point: rates, fairness summaries, and how sure they are."""

from dataclasses import dataclass, field

import numpy as np

from evenmatch.measures import fairness, inference
from evenmatch.measures.intervals import rate
from evenmatch.measures.rates import Errors
from evenmatch.measures.resampling import (
    Batch,
    Counts,
    Replicates,
    Resampler,
    Resampling,
    independent_draws,
)
from evenmatch.measures.variables import AT_OLD_THRESHOLD, CHANGING, MARGINAL, SUMMARIES
from evenmatch.measures.view import Values, View
from evenmatch.scoring.thresholds import ENOUGH_ERRORS

_COUNTS = ("false_matches", "nonmated_pairs", "false_nonmatches", "mated_pairs")


@dataclass(eq=False)
class Point:
    """The results at one threshold, and the bootstrap's replicates of them."""

    values: Values
    replicates: Replicates
    thresholds: dict[int, np.ndarray] = field(default_factory=dict)  # by the batch's start


@dataclass(frozen=True, eq=False)
class Verification:
    view: View
    weights: fairness.Weights
    resampling: Resampling

    def points(self, original: list[Point] | None) -> list[Point]:
        """One for each operating point. Pass the original's to get a variant's changes from it."""
        view, points = self.view, []
        resampler = Resampler(view)
        if self.resampling.resamples:
            resampler.prepare()
        targets = view.scores.points.targets
        for place, threshold in enumerate(view.reductions.threshold[view.subset]):
            errors = Errors(view, threshold)
            point = self._at(errors, resampler, targets[place] if place < len(targets) else None)
            point.values |= self._against_chance(errors, resampler, point.values)
            point.values |= _marginals(errors) | _sufficiency(view, point.values)
            before, old = point, point
            if original is not None:
                before = original[place]
                at_old = Errors(view, float(before.values["threshold"]))
                old = self._at(at_old, resampler, None, before.thresholds)
                old.values |= _changes(before, old)
            point.values |= _changes(before, point)
            point.values |= {f"old_threshold_{name}": old.values[name] for name in AT_OLD_THRESHOLD}
            points.append(point)
        return points

    def _at(
        self,
        errors: Errors,
        resampler: Resampler,
        target: float | None,
        given: dict[int, np.ndarray] | None = None,
    ) -> Point:
        view = self.view
        values = errors.rates(np.arange(view.cohorts))
        pooled = errors.rates(np.zeros(view.cohorts, int))
        values |= {f"pooled_{name}": value.reshape(()) for name, value in pooled.items()}
        observed = _counts_of(values)
        values |= self._summaries(observed) | {"threshold": np.asarray(errors.threshold)}
        chosen = np.ix_(*[view.is_summarised(view.population)] * 2)
        values["has_empty_cell"] = np.asarray((values["fmr"][chosen] == 0).any())
        point = Point(values, {name: np.zeros((0, *values[name].shape)) for name in CHANGING})

        def replicate(batch: Batch) -> Replicates:
            if not view.scores.names_subjects:
                return self._summaries(independent_draws(batch, observed, is_chance=False))
            if target is not None:
                thresholds = resampler.thresholds(batch, target)
            else:
                thresholds = (given or {}).get(batch.start, np.full(batch.size, errors.threshold))
            point.thresholds[batch.start] = thresholds
            return self._summaries(resampler.bootstrap(batch, thresholds))

        if self.resampling.resamples and np.isfinite(errors.threshold):
            point.replicates = self.resampling.map(replicate)
        for name in SUMMARIES:
            values |= inference.interval(name, values[name], point.replicates[name])
        return point

    def _against_chance(self, errors: Errors, resampler: Resampler, values: Values) -> Values:
        is_summarised = self.view.is_summarised(self.view.population)

        def replicate(batch: Batch) -> Replicates:
            if self.view.scores.names_subjects:
                return self._summaries(resampler.chance(batch, errors, is_summarised))
            return self._summaries(independent_draws(batch, _counts_of(values), is_chance=True))

        drawn = dict.fromkeys(SUMMARIES, np.zeros(0))
        if self.resampling.resamples and np.isfinite(errors.threshold):
            drawn = self.resampling.map(replicate)
        found: Values = {}
        for name in SUMMARIES:
            found |= inference.against_chance(name, values[name], drawn[name])
        return found

    def _summaries(self, counts: Counts) -> Values:
        false_matches, nonmated, missed, mated = counts
        fmr, fnmr = rate(false_matches, nonmated), rate(missed, mated)
        chosen = np.flatnonzero(self.view.is_summarised(self.view.population))
        return fairness.summaries(
            fmr[..., chosen, :][..., chosen], fnmr[..., chosen], self.weights
        ) | {
            "fnmr": fnmr,
            "pooled_fmr": rate(*(np.triu(x).sum(axis=(-2, -1)) for x in (false_matches, nonmated))),
            "pooled_fnmr": rate(missed.sum(axis=-1), mated.sum(axis=-1)),
        }


def _counts_of(values: Values) -> Counts:
    false_matches, nonmated, missed, mated = (values[name] for name in _COUNTS)
    return false_matches, nonmated, missed, mated


def _changes(before: Point, after: Point) -> Values:
    found: Values = {}
    for name in CHANGING:
        paired = min(len(before.replicates[name]), len(after.replicates[name]))
        old, new = before.replicates[name][:paired], after.replicates[name][:paired]
        found |= inference.change(name, before.values[name], after.values[name], new - old)
    return found


def _marginals(errors: Errors) -> Values:
    """Each `by` column's own table, one after another along the level dims."""
    population = errors.view.population
    tables = [errors.rates(population.by_column(column)[1]) for column in population.levels]
    ends = np.cumsum([0, *(len(table["fnmr"]) for table in tables)])
    found: Values = {}
    for name, rank in MARGINAL.items():
        joined = np.full((ends[-1],) * rank, 0 if name in _COUNTS else np.nan)
        for table, start, stop in zip(tables, ends, ends[1:], strict=False):
            joined[(slice(start, stop),) * rank] = table[name]
        found[f"marginal_{name}"] = joined
    return found


def _sufficiency(view: View, values: Values) -> Values:
    """False matches grow with the square of the subjects, and false non-matches in step."""
    subjects = view.population.subjects_per_cohort(view.members)

    def shortfall(errors: str, trials: str) -> np.ndarray:
        is_known = (values[trials] > 0) & view.scores.names_subjects
        return np.where(
            is_known, np.maximum(ENOUGH_ERRORS / np.maximum(values[errors], 1), 1), np.nan
        )

    both = (subjects[:, None] + subjects) / (1 + np.eye(view.cohorts))
    return {
        "more_subjects_for_fmr": np.ceil(both * (np.sqrt(shortfall(*_COUNTS[:2])) - 1)),
        "more_subjects_for_fnmr": np.ceil(subjects * (shortfall(*_COUNTS[2:]) - 1)),
    }
