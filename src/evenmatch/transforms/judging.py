"""What each candidate correction gains and costs on unseen people, and which to choose."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from evenmatch.measures.fairness import gini, ratio
from evenmatch.scoring.thresholds import allowed_false_matches
from evenmatch.transforms.candidates import Candidate
from evenmatch.transforms.correction import SIDES
from evenmatch.transforms.folds import Folds, both_ways, threshold_for
from evenmatch.transforms.people import People
from evenmatch.transforms.vectors import paired

_RESAMPLES = 200
_SURE = 2  # standard errors
_LEAST_MISSES = 10  # with fewer false non-matches, a ratio near the budget cannot be seen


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
        """Whether its GARBE exceeds that of every shuffled labelling."""
        rng = np.random.default_rng(self.seed)
        cohort = self.folds.people.subject_cohort
        errors, everyone = trial.false_matches, np.ones(len(cohort))
        shuffled = (rng.permutation(cohort) for _ in range(_RESAMPLES))
        by_chance = gini(np.array([self._rates(errors, one, everyone).ravel() for one in shuffled]))
        return bool((trial.garbe > by_chance).all())

    def _rates(self, errors: np.ndarray, cohort: np.ndarray, weight: np.ndarray) -> np.ndarray:
        trials = self.folds.trials(cohort, weight)
        first, second = errors
        found = both_ways(
            cohort[first], cohort[second], weight[first] * weight[second], len(trials)
        )
        # In a cell too small to expect an error, a single one would outweigh all the rest.
        is_telling = self.folds.cell_pairs * self.fairness_fmr >= 2
        return found / np.where(is_telling & (trials > 0), trials, np.nan)


@dataclass(frozen=True, eq=False)
class Comparison:
    """Trials of candidates, beside the trial of no correction."""

    original: Trial
    trials: Sequence[Trial]
    mated_pairs: int
    budget: float
    is_unfair: bool  # the original, beyond chance

    @property
    def is_cost_measured(self) -> bool:
        return self.original.misses >= _LEAST_MISSES

    def cost(self, trial: Trial) -> float:
        """FNMR over the original's. Where that has no error, it is taken to have half of one."""
        if not self.mated_pairs:
            return np.nan
        return max(trial.misses, 0.5) / max(self.original.misses, 0.5)

    def is_risky(self, trial: Trial) -> bool:
        return not (self.is_cost_measured or trial.candidate.is_gentle)

    def helps(self, trial: Trial) -> bool:
        """Whether GARBE falls beyond chance, by the double-or-nothing bootstrap."""
        falls = pd.Series(self.original.resampled_garbe - trial.resampled_garbe)
        return self.is_unfair and bool(self.original.garbe - trial.garbe > _SURE * falls.std())

    def price(self, trial: Trial) -> float:
        """Lower is better: GARBE over all cells and over the diagonal, weighed by cost.

        A candidate that spends the whole budget must be twice as fair as one that spends none,
        and one that lowers FNMR gets some credit. Fewer directions are quicker to score.
        """
        unfairness = np.nansum([trial.garbe, gini(trial.fmr.diagonal())])
        cost = self.cost(trial) if self.is_cost_measured else 1
        weight = np.sqrt(cost) if cost <= 1 else 1 + (cost - 1) / max(self.budget - 1, 1e-9)
        return unfairness * weight * (1 + len(trial.candidate.correction.gains) / 250)

    def choose(self, *, may_decline: bool) -> Trial:
        """The best candidate that helps and is safe; failing that, none or the least bad."""
        known = [trial for trial in self.trials if not self.is_risky(trial)]
        safe = [trial for trial in known if not self.cost(trial) > self.budget]
        good = [trial for trial in safe if self.helps(trial)]
        fallback = [self.original] if may_decline else safe or known or self.trials
        return min(good or fallback, key=self.price)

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
