"""Replicates of the error rates: subjects resampled (the bootstrap) or relabelled (chance).

Both are a table of labels, (subject, replicate), in which the label g leaves a subject out. The
bootstrap is double-or-nothing: since doubling changes no rate, it keeps a random half.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from evenmatch.jit import kernel
from evenmatch.measures.intervals import rate
from evenmatch.measures.rates import Errors
from evenmatch.measures.view import SubjectPairs, View
from evenmatch.scoring import design
from evenmatch.scoring.reductions import Pairs
from evenmatch.workers import Workers

_BATCH = 128

# False matches and non-mated pairs (..., g, g); false non-matches and mated pairs (..., g)
Counts = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
Replicates = dict[str, np.ndarray]


@dataclass(frozen=True)
class Resampling:
    """Seeded draws. Every variant, subset and threshold gets the same ones."""

    resamples: int = 1000
    seed: int = 0
    workers: Workers = field(default_factory=Workers)

    def map(self, work: Callable[["Batch"], Replicates]) -> Replicates:
        """Join, along the first axis, what `work` gives for each batch of replicates."""
        starts = range(0, self.resamples, _BATCH)
        batches = [Batch(self.seed, start, min(_BATCH, self.resamples - start)) for start in starts]
        parts = self.workers.run_here(work, batches)
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


@dataclass(frozen=True)
class Batch:
    seed: int
    start: int
    size: int

    def generator(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.start])

    def halves(self, subjects: int) -> np.ndarray:
        """(subject, replicate): 1 where the subject is kept."""
        bits = self.generator().integers(0, 256, (subjects, _BATCH // 8), np.uint8)
        return np.unpackbits(bits, axis=1, count=self.size)

    def shuffled(self, cohort: np.ndarray, takes_part: np.ndarray, cohorts: int) -> np.ndarray:
        """(subject, replicate): the cohorts of those who take part, dealt out anew among them."""
        labels = np.full((len(cohort), self.size), cohorts, np.uint8)
        dealt = np.tile(cohort[takes_part], (self.size, 1))
        labels[takes_part] = self.generator().permuted(dealt, axis=1, out=dealt).T
        return labels


@dataclass(frozen=True, eq=False)
class Resampler:
    view: View

    def thresholds(self, batch: Batch, target: float) -> np.ndarray:
        """Each replicate's own threshold for the target."""
        pairs = np.triu(self._bootstrap_trials(batch)[0]).sum(axis=(1, 2))
        one, other, score = self._tail
        kept = batch.halves(len(self.view.population.subject_ids))
        place = _place_of(one, other, kept, (target * pairs + 1e-9).astype(np.int32))
        thresholds = np.full(batch.size, self.view.reductions.floor[self.view.subset])
        thresholds[place < len(score)] = score[place[place < len(score)]]
        return thresholds

    def bootstrap(self, batch: Batch, thresholds: np.ndarray) -> Counts:
        labels, cohorts = self._halves(batch), self.view.cohorts
        one, other, score = self._tail
        stop = len(score) - np.searchsorted(score[::-1], thresholds, "right")
        false_matches = _cells(
            SubjectPairs(one, other, np.ones(stop.max(), np.int32)), labels, stop, cohorts
        )
        subject, score = self._mated
        stop = np.searchsorted(score, thresholds, "right")
        missed = _cells(
            SubjectPairs(subject, subject, np.ones(stop.max(), np.int32)), labels, stop, cohorts
        )
        nonmated, mated = self._bootstrap_trials(batch)
        return false_matches, nonmated, missed.diagonal(axis1=1, axis2=2), mated

    def chance(self, batch: Batch, errors: Errors, is_summarised: np.ndarray) -> Counts:
        view, cohort = self.view, self.view.population.subject_cohort
        is_present = view.population.samples_per_subject(view.members) > 0
        labels = batch.shuffled(cohort, is_present & is_summarised[cohort], view.cohorts)
        pairs = errors.false_matches
        false_matches = _cells(pairs, labels, np.full(batch.size, len(pairs.errors)), view.cohorts)
        missed = totals(labels, errors.false_nonmatches[:, None].astype(float), view.cohorts)[0]
        nonmated, mated = self._trials(labels)
        return false_matches, nonmated, missed, mated

    def prepare(self) -> "Resampler":
        """Sort once, before the batches run side by side."""
        _ = self._tail, self._mated
        return self

    def _halves(self, batch: Batch) -> np.ndarray:
        cohort = self.view.population.subject_cohort.astype(np.uint8)
        return np.where(batch.halves(len(cohort)), cohort[:, None], np.uint8(self.view.cohorts))

    def _bootstrap_trials(self, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        nonmated, mated = self._trials(self._halves(batch))
        # For a list of only some pairs, bring the model's pairs to each cell's true count.
        whole = self._trials(self.view.population.subject_cohort.astype(np.uint8)[:, None])[0]
        return nonmated * np.nan_to_num(rate(self.view.nonmated_pairs, whole)), mated

    def _trials(self, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        p, q = self.view.shares
        values = np.column_stack([p, q, p * q, self.view.mated_per_subject])
        *sums, mated = totals(labels, values, self.view.cohorts)
        return design.pairs_between(*sums), mated

    @cached_property
    def _tail(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        pairs: Pairs = self.view.above(self.view.reductions.floor[self.view.subset])
        pairs, subject = pairs[np.argsort(-pairs.score)], self.view.population.subject
        return subject.take(pairs.probe), subject.take(pairs.reference), pairs.score

    @cached_property
    def _mated(self) -> tuple[np.ndarray, np.ndarray]:
        # No replicate's threshold lies above every variant's non-mated scores, unless it is fixed.
        scores, mated = self.view.scores, self.view.mated
        tops = [one.tail.score.max(initial=one.floor.max()) for one in scores.variants.values()]
        mated = mated[mated.score <= max(*tops, *scores.points.thresholds, -np.inf)]
        order = np.argsort(mated.score)
        return self.view.population.subject[mated.probe[order]], mated.score[order]


def independent_draws(batch: Batch, observed: Counts, *, is_chance: bool) -> Counts:
    """For scores that name no subjects: binomial draws at each cell's rate, or the pooled."""
    false_matches, nonmated, missed, mated = observed
    generator = batch.generator()

    def draw(errors: np.ndarray, trials: np.ndarray) -> np.ndarray:
        share = rate(errors.sum(), trials.sum()) if is_chance else rate(errors, trials)
        return generator.binomial(trials, np.nan_to_num(share), (batch.size, *trials.shape))

    upper = draw(np.triu(false_matches), np.triu(nonmated))
    return (
        upper + np.triu(upper, 1).swapaxes(1, 2),
        nonmated[None],
        draw(missed, mated),
        mated[None],
    )


def _cells(pairs: SubjectPairs, labels: np.ndarray, stop: np.ndarray, cohorts: int) -> np.ndarray:
    counts = _count(
        pairs.one, pairs.other, pairs.errors, labels, stop.astype(np.int64), cohorts + 1
    )
    counts = counts.reshape(-1, cohorts + 1, cohorts + 1)[:, :-1, :-1]
    return (counts + counts.swapaxes(1, 2)) // (1 + np.eye(cohorts, dtype=int))


@kernel
def _count(
    ones: np.ndarray,
    others: np.ndarray,
    errors: np.ndarray,
    labels: np.ndarray,
    stop: np.ndarray,
    side: int,
) -> np.ndarray:
    """For each replicate, add the pairs before its stop to the cell of their two labels."""
    replicates, area = np.uint32(labels.shape[1]), np.uint32(side * side)
    counts, cell = np.zeros(replicates * area, np.int32), np.empty(replicates, np.uint32)
    for pair in range(stop.max()):
        one, other, count = labels[ones[pair]], labels[others[pair]], errors[pair]
        for r in range(replicates):
            inside = np.uint32(one[r] * np.uint32(side) + other[r])
            cell[r] = np.uint32(r) * area + (inside if pair < stop[r] else area - np.uint32(1))
        for r in range(replicates):
            counts[cell[r]] += count
    return counts


@kernel
def _place_of(
    ones: np.ndarray, others: np.ndarray, kept: np.ndarray, allowed: np.ndarray
) -> np.ndarray:
    """For each replicate, the place of the kept pair that follows the allowed ones."""
    seen, place = np.zeros_like(allowed), np.zeros_like(allowed)
    for pair in range(len(ones)):
        one, other = kept[ones[pair]], kept[others[pair]]
        for r in range(len(allowed)):
            seen[r] += np.int32(one[r] & other[r])
            place[r] += np.int32(seen[r] <= allowed[r])
        if pair % 256 == 0 and (seen > allowed).all():
            break
    return place


@kernel
def totals(labels: np.ndarray, values: np.ndarray, cohorts: int) -> np.ndarray:
    """Sum the subjects' values by label: (value, replicate, cohort)."""
    sums = np.zeros((values.shape[1], labels.shape[1], cohorts + 1))
    for subject in range(len(labels)):
        for k in range(values.shape[1]):
            value = values[subject, k]
            if value != 0:
                for r in range(labels.shape[1]):
                    sums[k, r, labels[subject, r]] += value
    return sums[:, :, :cohorts]
