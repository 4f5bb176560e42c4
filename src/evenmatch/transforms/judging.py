"""What each candidate correction gains and costs on unseen people, and which to choose."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from evenmatch.measures.fairness import gini, ratio
from evenmatch.scoring.thresholds import allowed_false_matches
from evenmatch.transforms.correction import SIDES, Correction
from evenmatch.transforms.folds import Folds, both_ways, threshold_for
from evenmatch.transforms.people import People
from evenmatch.transforms.vectors import paired

_RESAMPLES = 200
_SURE = 1.645  # standard errors, for one-sided 95%
_LEAST_MISSES = 10  # with fewer false non-matches, a ratio near the budget cannot be seen


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    corrections: Sequence[Correction]  # one for each fold, then the one fitted on everyone
    is_gentle: bool  # may be chosen even when its cost cannot be measured

    @property
    def correction(self) -> Correction:
        return self.corrections[-1]


@dataclass(frozen=True, eq=False)
class Trial:
    """A candidate's cross-validated results."""

    candidate: Candidate
    threshold: float
    false_matches: np.ndarray  # their subjects: (2, errors)
    fmr: np.ndarray  # (g, g)
    misses: float  # false non-matches
    resampled_garbe: np.ndarray

    @property
    def garbe(self) -> float:
        return float(gini(self.fmr.ravel()))


@dataclass(frozen=True, eq=False)
class Judge:
    """Tries every candidate on the same folds, mated pairs and resamples."""

    folds: Folds
    mated: People | None
    target_fmr: float
    seed: int

    @cached_property
    def mated_pairs(self) -> int:
        sets = filter(None, [self.folds.people, self.mated])
        return sum(people.mated_pairs.shape[1] for people in sets)

    @cached_property
    def fairness_fmr(self) -> float:
        return self.folds.telling_fmr(self.target_fmr)

    @property
    def supports_target(self) -> bool:
        return allowed_false_matches(self.target_fmr, self.folds.distinct_pairs) > 0

    def trial(self, candidate: Candidate) -> Trial:
        nonmated, mated = self.folds.scores(candidate.corrections[:-1])
        threshold, loose = (
            threshold_for(nonmated, allowed_false_matches(fmr, len(nonmated)))
            for fmr in (self.target_fmr, self.fairness_fmr)
        )
        errors = self.folds.subject[self.folds.pairs[:, nonmated > loose]]
        # The folds meet each of the fitting set's own mated pairs several times, or not at all.
        own_pairs = self.folds.people.mated_pairs.shape[1]
        misses = float((mated <= threshold).sum() * own_pairs / max(len(mated), 1))
        if self.mated is not None:
            probe, reference = (candidate.correction.vectors(self.mated.units, s) for s in SIDES)
            misses += int((paired(probe, reference, self.mated.mated_pairs) <= threshold).sum())

        cohort = self.folds.people.subject_cohort
        rng = np.random.default_rng(self.seed)
        doubled = (2 * rng.integers(2, size=len(cohort)) for _ in range(_RESAMPLES))
        resampled = np.array([self._rates(errors, cohort, weight).ravel() for weight in doubled])
        fmr = self._rates(errors, cohort, np.ones(len(cohort)))
        return Trial(candidate, threshold, errors, fmr, misses, gini(resampled))

    def is_unfair(self, trial: Trial) -> bool:
        """Whether its GARBE exceeds that of 99% of shuffled labellings."""
        rng = np.random.default_rng(self.seed)
        cohort = self.folds.people.subject_cohort
        errors, everyone = trial.false_matches, np.ones(len(cohort))
        shuffled = [
            self._rates(errors, rng.permutation(cohort), everyone) for _ in range(_RESAMPLES)
        ]
        return bool(trial.garbe > np.percentile(gini(np.reshape(shuffled, (_RESAMPLES, -1))), 99))

    def _rates(self, errors: np.ndarray, cohort: np.ndarray, weight: np.ndarray) -> np.ndarray:
        trials = self.folds.trials(cohort, weight)
        first, second = errors
        found = both_ways(
            cohort[first], cohort[second], weight[first] * weight[second], len(trials)
        )
        return found / np.where(self._is_telling & (trials > 0), trials, np.nan)

    @cached_property
    def _is_telling(self) -> np.ndarray:
        """The cells that expect an error. In the others, one would outweigh all the rest."""
        cohort = self.folds.people.subject_cohort
        return self.folds.trials(cohort, np.ones(len(cohort))) * self.fairness_fmr >= 2


@dataclass(frozen=True, eq=False)
class Comparison:
    """Trials of candidates, beside the trial of no correction."""

    original: Trial
    trials: Sequence[Trial]
    mated_pairs: int
    budget: float

    @property
    def is_cost_measured(self) -> bool:
        return self.original.misses >= _LEAST_MISSES

    def cost(self, trial: Trial) -> float:
        """FNMR over the original's. Where that has no error, it is taken to have half of one."""
        if not self.mated_pairs:
            return np.nan
        return max(trial.misses, 0.5) / max(self.original.misses, 0.5)

    def is_safe(self, trial: Trial) -> bool:
        is_known = self.is_cost_measured or trial.candidate.is_gentle
        return is_known and not self.cost(trial) > self.budget

    def helps(self, trial: Trial) -> bool:
        """Whether GARBE falls beyond chance, by the double-or-nothing bootstrap."""
        falls = pd.Series(self.original.resampled_garbe - trial.resampled_garbe)
        return bool(self.original.garbe - trial.garbe > _SURE * falls.std())

    def price(self, trial: Trial) -> float:
        """Lower is better: GARBE over all cells and over the diagonal, weighed by cost.

        A candidate that spends the whole budget must be twice as fair as one that spends none.
        Of two that are about as good, the one with fewer directions is quicker to score.
        """
        unfairness = np.nansum([trial.garbe, gini(trial.fmr.diagonal())])
        spent = np.fmax(self.cost(trial) - 1, 0) / max(self.budget - 1, 1e-9)
        return unfairness * (1 + spent) * (1 + len(trial.candidate.correction.gains) / 250)

    def table(self, chosen: Trial) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "name": trial.candidate.name,
                "rank": trial.candidate.correction.rank,
                "garbe": trial.garbe,
                "ineq": float(ratio(trial.fmr.ravel())),
                "ineq_within": float(ratio(trial.fmr.diagonal())),
                "fnmr": trial.misses / (self.mated_pairs or np.nan),
                "fnmr_ratio": self.cost(trial),
                "is_chosen": trial is chosen,
            }
            for trial in (self.original, *self.trials)
        )
