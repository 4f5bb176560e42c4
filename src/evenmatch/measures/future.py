"""What a larger or smaller rally might measure, going by a pilot's rates.

The true rates are drawn too, since the pilot knows them only roughly.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import betaln, softmax

from evenmatch.measures.intervals import Rate, rate

_SPREADS = np.linspace(0.1, 1.4, 24) ** 2  # of the rates, over their mean. Small ones are likelier
_MEANS, _FEW_ERRORS = 200, 10
_UNSEEN = 1.25  # most pilots lack the rare subjects with many false matches


@dataclass(frozen=True, eq=False)
class BySubject:
    """Rates whose trials each belong to one subject. Every subject will have as many."""

    seen: Rate
    subjects: np.ndarray
    samples: np.ndarray  # a subject of each group, in the rally to come
    rallies: int

    def future(self, growth: np.ndarray, generator: np.random.Generator) -> Rate:
        subjects, bunch = self.subjects * growth, self._bunch
        independent = np.ceil(subjects / bunch).astype(np.int64)
        errors = subjects * rate(generator.binomial(independent, self._truths), independent)
        variance = bunch * errors * (1 - rate(errors, subjects))
        return Rate.of_clusters(
            errors, subjects, (variance, variance), 1, subjects / bunch.clip(max=1)
        )

    @cached_property
    def _bunch(self) -> np.ndarray:
        """The share of a subject's trials that fail together. One bad sample spoils 2 in k.

        A group's own figure counts as far as its errors show it.
        """
        spoilt = 2 / np.maximum(self.samples, 2)
        errors = np.nan_to_num(self.subjects * self.seen.value * (1 - self.seen.value)) / spoilt
        own = np.nan_to_num(rate(self.subjects, self.seen.low_size)) / spoilt
        usual = np.nan_to_num(rate(errors @ own, errors.sum()), nan=1)
        return np.asarray(spoilt * (errors * own + _FEW_ERRORS * usual) / (errors + _FEW_ERRORS))

    @cached_property
    def _truths(self) -> np.ndarray:
        return plausible(self.seen.value, self.subjects / self._bunch, self.rallies)


@dataclass(frozen=True, eq=False)
class ByPair:
    """FMR cells, whose variance is as in `fmr_cells`."""

    seen: np.ndarray
    trials: np.ndarray
    subjects: np.ndarray  # (2, cell): of its two cohorts
    is_within: np.ndarray
    effects: np.ndarray  # (2, cell): of two subjects, and of one; NaN where the pilot cannot tell
    rallies: int
    is_set: bool = False  # each rally sets its threshold so as to give this rate again

    def future(
        self, growth: np.ndarray, more_samples: np.ndarray, generator: np.random.Generator
    ) -> tuple[Rate, np.ndarray]:
        """The rates and their trials. Both factors are (2, cell)."""
        trials = self.trials * (growth * more_samples).prod(axis=0)
        subjects = self.subjects * growth
        cluster, bunch, shared = self._bunching(trials, subjects)
        luck = generator.gamma(1 / shared, shared, self._truths.shape)
        errors = np.minimum(bunch * generator.poisson(self._truths * trials * luck / bunch), trials)
        errors = self._truths * trials if self.is_set else errors
        own = bunch * errors * (1 - rate(errors, trials))
        worst = 1 + 2 * np.log(subjects.min(axis=0)) ** 2 / subjects.min(axis=0)
        variances = own + shared * errors**2, (2 * own + shared * errors**2) * worst
        return Rate.of_clusters(errors, trials, variances, cluster, most=trials), trials

    def _bunching(self, trials: np.ndarray, subjects: np.ndarray) -> tuple[np.ndarray, ...]:
        """A pair of subjects' trials, their errors when they have any, and the subjects' luck."""
        pairs = subjects.prod(axis=0) / (1 + self.is_within)
        cluster = np.maximum(trials * (1 + self.is_within / subjects[0]) / pairs, 1)
        again, luck = np.nan_to_num(self.effects, nan=0.25)
        shared = _UNSEEN * luck * (1 + self.is_within) * (1 / subjects).sum(axis=0)
        return cluster, 1 + again * (cluster - 1), shared + 1e-9

    @cached_property
    def _truths(self) -> np.ndarray:
        if self.is_set:
            return np.tile(self.seen, (self.rallies, 1))
        _, bunch, shared = self._bunching(self.trials, self.subjects)
        size = self.trials / (bunch + shared * np.nan_to_num(self.seen) * self.trials)
        return plausible(self.seen, size, self.rallies)


def plausible(seen: np.ndarray, size: np.ndarray, count: int) -> np.ndarray:
    """Draw true rates (count, rate) from one beta law, whose mean and spread are drawn first.

    The highest of many noisy rates is mostly luck. Taken as it stands, it would inflate the plan.
    """
    generator, size = np.random.default_rng(0), np.where(np.isnan(seen), 0, size)
    errors = np.nan_to_num(seen) * size
    likely = ((errors + 0.5) / (size + 1))[(size > 0) | ~size.any()]
    least = min(likely.min() / 3, (errors.sum() + 0.01) / (size.sum() + 1))
    means = np.geomspace(least, min(3 * likely.max(), 0.9999), _MEANS)
    mean, spread = (grid.reshape(-1, 1) for grid in np.meshgrid(means, _SPREADS))
    a, b = 1 / spread**2, (1 / mean - 1) / spread**2
    fit = (betaln(a + errors, b + size - errors) - betaln(a, b)).sum(axis=1)
    drawn = generator.choice(len(fit), count, p=softmax(fit + np.log(mean[:, 0]) / 2))
    return generator.beta(a[drawn] + errors, b[drawn] + size - errors)
