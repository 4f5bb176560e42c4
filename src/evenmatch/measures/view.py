"""One variant's reductions on one subset: what each statistic starts from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenmatch.jit import kernel
from evenmatch.population import UNLABELLED, Population
from evenmatch.scoring import design
from evenmatch.scoring.reductions import BINS, Pairs, Reductions, Scores, cell_table, count_score

Values = dict[str, np.ndarray]


def stack(parts: list[Values], axis: int = 0) -> Values:
    return {name: np.stack([part[name] for part in parts], axis) for name in parts[0]}


@dataclass(frozen=True, eq=False)
class SubjectPairs:
    """Errors, summed for each pair of subjects."""

    one: np.ndarray
    other: np.ndarray
    errors: np.ndarray


@dataclass(frozen=True, eq=False)
class View:
    scores: Scores
    reductions: Reductions
    subset: int

    @property
    def population(self) -> Population:
        return self.scores.population

    @property
    def cohorts(self) -> int:
        return len(self.population.cohorts)

    @cached_property
    def members(self) -> np.ndarray:
        return list(self.population.subsets.values())[self.subset]

    def within_subset(self, pairs: Pairs) -> Pairs:
        return pairs.among(self.members) if self.subset else pairs

    @cached_property
    def mated(self) -> Pairs:
        return self.within_subset(self.reductions.mated)

    @cached_property
    def mated_per_subject(self) -> np.ndarray:
        return self.false_nonmatches(np.inf)

    @cached_property
    def mated_sums(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cohort's histogram of mated scores, and their sum and sum of squares."""
        scale, mated = self.scores.scale, self.mated
        cohort = self.population.cohort
        return _sums(mated.probe, mated.score, cohort, self.cohorts, scale.start, scale.width)

    @cached_property
    def histogram(self) -> np.ndarray:
        return np.asarray(self.reductions.histogram[self.subset])

    @cached_property
    def nonmated_pairs(self) -> np.ndarray:
        return self.histogram.sum(axis=-1)[cell_table(self.cohorts)]

    @cached_property
    def shares(self) -> tuple[np.ndarray, np.ndarray]:
        """As `design.shares`. For a list of some pairs, modelled from each subject's count."""
        if self.scores.comparisons is None:
            return design.shares(self.population, self.members)
        met = self.scores.comparisons[self.subset].sum(axis=1).astype(float)
        return met, met / max(2 * met.sum(), 1)

    @cached_property
    def comparisons(self) -> np.ndarray:
        """Each subject's non-mated comparisons with each cohort."""
        if self.scores.comparisons is not None:
            return self.scores.comparisons[self.subset].astype(float)
        p, q = self.shares
        cohort_p, cohort_q = design.cohort_sums(self.population, [p, q])
        met = np.outer(p, cohort_q) + np.outer(q, cohort_p)
        met[np.arange(len(p)), self.population.subject_cohort] -= 2 * p * q
        return met

    def is_summarised(self, population: Population) -> np.ndarray:
        if self.scores.names_subjects:
            return population.is_summarised(self.members)
        return np.array([name != UNLABELLED for name in population.cohorts])

    def above(self, threshold: float) -> Pairs:
        tail = self.reductions.tail
        return self.within_subset(tail[tail.score > threshold])

    def false_matches(self, threshold: float) -> SubjectPairs:
        tail, subject = self.reductions.tail, np.where(self.members, self.population.subject, -1)
        keys = _keys_above(tail.probe, tail.reference, tail.score, threshold, subject)
        keys.sort()
        return SubjectPairs(*_runs(keys))

    def false_nonmatches(self, threshold: float | np.ndarray) -> np.ndarray:
        """Each subject's mated pairs that do not match, at one threshold or at each cohort's."""
        population = self.population
        thresholds = np.full(self.cohorts, threshold, float)[population.subject_cohort]
        return _at_or_below(self.mated.probe, self.mated.score, population.subject, thresholds)


@kernel
def _keys_above(
    ones: np.ndarray, others: np.ndarray, scores: np.ndarray, threshold: float, subject: np.ndarray
) -> np.ndarray:
    """A key for the two subjects of each pair that matches. A subject of -1 takes no part."""
    keys, count = np.empty(len(scores) + 1, np.int64), 0
    for pair in range(len(scores)):
        one, other = np.int64(subject[ones[pair]]), np.int64(subject[others[pair]])
        keys[count] = min(one, other) << 32 | max(one, other)
        count += (scores[pair] > threshold) & (min(one, other) >= 0)
    return keys[:count]


@kernel
def _runs(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each distinct key's two subjects, and how often it occurs."""
    found, last = np.zeros((3, len(keys)), np.int32), -1
    for place, key in enumerate(keys):
        last += place == 0 or key != keys[place - 1]
        found[0, last], found[1, last] = key >> 32, key & 0xFFFFFFFF
        found[2, last] += 1
    return found[0, : last + 1], found[1, : last + 1], found[2, : last + 1]


@kernel
def _at_or_below(
    rows: np.ndarray, scores: np.ndarray, subject: np.ndarray, thresholds: np.ndarray
) -> np.ndarray:
    counts = np.zeros(len(thresholds), np.int64)
    for pair in range(len(scores)):
        if scores[pair] <= thresholds[subject[rows[pair]]]:
            counts[subject[rows[pair]]] += 1
    return counts


@kernel
def _sums(
    rows: np.ndarray,
    scores: np.ndarray,
    cohort: np.ndarray,
    cohorts: int,
    start: float,
    width: float,
) -> tuple[np.ndarray, np.ndarray]:
    histogram, moments = np.zeros((cohorts, BINS), np.int64), np.zeros((cohorts, 2))
    for pair in range(len(scores)):
        count_score(scores[pair], cohort[rows[pair]], start, width, histogram, moments)
    return histogram, moments
