"""FMR for each pair of cohorts and FNMR for each cohort, at one threshold."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenmatch.jit import kernel
from evenmatch.measures.intervals import rate, rate_by_cohort, with_interval
from evenmatch.measures.view import SubjectPairs, Values, View
from evenmatch.scoring import design


@dataclass(frozen=True, eq=False)
class Errors:
    """A view's errors at one threshold. `place` maps cohorts onto coarser groups, or themselves."""

    view: View
    threshold: float

    @cached_property
    def false_matches(self) -> SubjectPairs:
        return self.view.false_matches(self.threshold)

    @cached_property
    def false_nonmatches(self) -> np.ndarray:
        return self.view.false_nonmatches(self.threshold)

    def rates(self, place: np.ndarray) -> Values:
        return self._fmr(place) | self._fnmr(place)

    def _fnmr(self, place: np.ndarray) -> Values:
        view, groups = self.view, int(place.max()) + 1
        group = place[view.population.subject_cohort]
        counts = self.false_nonmatches, view.mated_per_subject
        are_independent = not view.scores.names_subjects
        return {
            "false_nonmatches": np.bincount(group, counts[0], groups).astype(np.int64),
            "mated_pairs": np.bincount(group, counts[1], groups).astype(np.int64),
        } | rate_by_cohort("fnmr", *counts, group, groups, are_independent=are_independent)

    def _fmr(self, place: np.ndarray) -> Values:
        view, merge = self.view, np.eye(place.max() + 1)[place]
        by_subject, by_cell = self._sums
        errors, error_squares, error_trials = (_merged(sums, merge) for sums in by_cell)
        trials = _merged(view.nonmated_pairs, merge)
        counts = {
            "false_matches": errors.astype(np.int64),
            "nonmated_pairs": trials.astype(np.int64),
        }
        if not view.scores.names_subjects:
            return counts | with_interval("fmr", errors, trials, np.zeros_like(trials), trials)

        # With d = errors - FMR x trials for each pair of subjects, the count's variance is the sum
        # of d squared, plus the products of the d that share a subject.
        fmr, squares = np.nan_to_num(rate(errors, trials)), _merged(self._squared_trials, merge)
        own = error_squares - 2 * fmr * error_trials + fmr**2 * squares
        group = place[view.population.subject_cohort]
        excess = by_subject @ merge - fmr[group] * (view.comparisons @ merge)
        shared = np.array([np.bincount(group, column**2, len(fmr)) for column in excess.T])
        scatter = own + np.maximum(0, _unordered(shared) - 2 * own)
        return counts | with_interval("fmr", errors, trials, scatter, squares)

    @cached_property
    def _sums(self) -> tuple[np.ndarray, list[np.ndarray]]:
        pairs, view = self.false_matches, self.view
        cohort = view.population.subject_cohort
        by_subject, by_cell = _sum(
            pairs.one, pairs.other, pairs.errors, cohort, view.cohorts, *view.shares
        )
        return by_subject, [_unordered(sums) for sums in by_cell]

    @cached_property
    def _squared_trials(self) -> np.ndarray:
        """Each cell's sum, over pairs of subjects, of their comparisons squared."""
        p, q = self.view.shares
        values = [p * p, q * q, p * q, (p * q) ** 2]
        pp, qq, pq, ppqq = design.cohort_sums(self.view.population, values)
        return design.pairs_between(pp, qq, ppqq) + design.pairs_between(pq, pq, ppqq)


def _unordered(counts: np.ndarray) -> np.ndarray:
    return counts + counts.T - np.diag(counts.diagonal())


def _merged(cells: np.ndarray, merge: np.ndarray) -> np.ndarray:
    return _unordered(merge.T @ np.triu(cells) @ merge)


@kernel
def _sum(
    ones: np.ndarray,
    others: np.ndarray,
    errors: np.ndarray,
    cohort: np.ndarray,
    cohorts: int,
    p: np.ndarray,
    q: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    by_subject, by_cell = np.zeros((len(cohort), cohorts)), np.zeros((3, cohorts, cohorts))
    for pair in range(len(errors)):
        i, j, count = ones[pair], others[pair], np.float64(errors[pair])
        by_subject[i, cohort[j]] += count
        by_subject[j, cohort[i]] += count
        by_cell[0, cohort[i], cohort[j]] += count
        by_cell[1, cohort[i], cohort[j]] += count * count
        by_cell[2, cohort[i], cohort[j]] += count * (p[i] * q[j] + p[j] * q[i])
    return by_subject, by_cell
