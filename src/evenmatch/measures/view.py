"""One variant's reductions on one subset: what each statistic starts from."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenmatch.population import UNLABELLED, Population
from evenmatch.scoring import design
from evenmatch.scoring.reductions import Pairs, Reductions, Scores, cell_table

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
    def mated_subject(self) -> np.ndarray:
        return self.population.subject.take(self.mated.probe)

    @cached_property
    def mated_cohort(self) -> np.ndarray:
        return self.population.subject_cohort.take(self.mated_subject)

    @cached_property
    def mated_per_subject(self) -> np.ndarray:
        return np.bincount(self.mated_subject, minlength=len(self.population.subject_ids))

    @cached_property
    def histogram(self) -> np.ndarray:
        return np.asarray(self.reductions.histogram[self.subset])

    @cached_property
    def nonmated_pairs(self) -> np.ndarray:
        return self.histogram.sum(axis=-1)[cell_table(self.cohorts)]

    @cached_property
    def shares(self) -> tuple[np.ndarray, np.ndarray]:
        """As `design.shares`. For a list of some pairs, a model: in proportion to each one's count."""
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
        errors, subjects = self.above(threshold), len(self.population.subject_ids)
        one, other = (self.population.subject.take(x) for x in (errors.probe, errors.reference))
        keys = np.minimum(one, other).astype(np.int64) << 32 | np.maximum(one, other)
        if subjects == len(self.population) and self.scores.names_subjects:
            return SubjectPairs(one, other, np.ones(len(one), np.int32))
        keys.sort()
        starts = np.flatnonzero(np.diff(keys, prepend=-1))
        keys, counts = keys[starts], np.diff(starts, append=len(keys)).astype(np.int32)
        return SubjectPairs((keys >> 32).astype(np.int32), keys.astype(np.int32), counts)

    def false_nonmatches(self, threshold: float) -> np.ndarray:
        """Each subject's mated pairs that do not match."""
        missed = self.mated_subject[self.mated.score <= threshold]
        return np.bincount(missed, minlength=len(self.population.subject_ids))
