"""Net clustering (Howard's equation 2): the unit embeddings' share of variance between cohorts."""

from dataclasses import dataclass, field, replace

import numpy as np

from evenmatch.jit import kernel
from evenmatch.measures import inference
from evenmatch.measures.intervals import rate
from evenmatch.measures.resampling import Batch, Replicates, Resampling
from evenmatch.measures.view import Values, View
from evenmatch.scoring.cosines import Cosines

_NAME = "net_clustering"
_MOST_RESAMPLES = 256  # each replicate reads every subject's vector


@dataclass(frozen=True, eq=False)
class NetClustering:
    value: np.ndarray = field(default_factory=lambda: np.asarray(np.nan))
    bootstrap: np.ndarray = field(default_factory=lambda: np.zeros(0))
    chance: np.ndarray = field(default_factory=lambda: np.zeros(0))

    def values(self, original: "NetClustering") -> Values:
        found = {_NAME: self.value} | inference.interval(_NAME, self.value, self.bootstrap)
        found |= inference.against_chance(_NAME, self.value, self.chance)
        differences = self.bootstrap - original.bootstrap
        return found | inference.change(_NAME, original.value, self.value, differences)


def net_clustering(view: View, cosines: Cosines | None, resampling: Resampling) -> NetClustering:
    """Scores without embeddings give NaN."""
    population, cohorts = view.population, view.cohorts
    is_summarised = view.is_summarised(population)
    if cosines is None or is_summarised.sum() < 2:
        return NetClustering()
    rows = np.flatnonzero(view.members & is_summarised[population.cohort])
    value = _share(_sums(cosines, rows, population.cohort, cohorts)[None], cosines)[0]
    if not resampling.resamples:
        return NetClustering(value)
    cohort = population.subject_cohort
    subjects = _sums(cosines, rows, population.subject, len(cohort), np.float32)

    def share_of(labels: np.ndarray) -> np.ndarray:
        sums = [np.equal(labels.T, one).astype(np.float32) @ subjects for one in range(cohorts)]
        return _share(np.stack(sums, axis=1).astype(float), cosines)

    def replicate(batch: Batch) -> Replicates:
        halved = np.where(batch.halves(len(cohort)), cohort[:, None], cohorts)
        shuffled = batch.shuffled(cohort, subjects[:, 0] > 0, cohorts)
        return {"bootstrap": share_of(halved), "chance": share_of(shuffled)}

    fewer = replace(resampling, resamples=min(resampling.resamples, _MOST_RESAMPLES))
    return NetClustering(value, **fewer.map(replicate))


def _sums(
    cosines: Cosines, rows: np.ndarray, group: np.ndarray, groups: int, dtype: type = np.float64
) -> np.ndarray:
    """For each group: its size, its self-scores, and its sums of left, right and unit vectors."""
    change, everyone = cosines.rescoring, np.ones(len(group))
    if change is None:
        scale, extras = everyone, np.column_stack([everyone, everyone])
    else:
        scale = change.scale
        own = (1 + np.einsum("ij,ij->i", change.left, change.right)) * scale**2
        extras = np.column_stack(
            [everyone, own, change.left * scale[:, None], change.right * scale[:, None]]
        )
    sums: np.ndarray = np.zeros((groups, extras.shape[1] + cosines.embeddings.shape[1]), dtype)
    _add(extras, everyone, rows, group, sums, 0)
    _add(
        cosines.embeddings,
        scale / np.where(cosines.norms > 0, cosines.norms, 1),
        rows,
        group,
        sums,
        extras.shape[1],
    )
    return sums


def _share(sums: np.ndarray, cosines: Cosines) -> np.ndarray:
    """Sums of squares come from inner products alone, so that every variant has them."""
    rank = 0 if cosines.rescoring is None else cosines.rescoring.left.shape[1]

    def explained(parts: np.ndarray) -> np.ndarray:
        left, right, unit = np.split(parts[..., 2:], [rank, 2 * rank], axis=-1)
        return np.nansum(rate((unit**2).sum(-1) + (left * right).sum(-1), parts[..., 0]), axis=-1)

    whole = sums.sum(axis=1, keepdims=True)
    total = whole[:, 0, 1] - explained(whole)
    between = np.maximum(explained(sums) - explained(whole), 0)
    return rate(between, np.where(total > 1e-9 * whole[:, 0, 0], total, 0))


@kernel
def _add(
    vectors: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    group: np.ndarray,
    sums: np.ndarray,
    start: int,
) -> None:
    for row in rows:
        vector, weight, total = vectors[row], weights[row], sums[group[row], start:]
        for k in range(len(vector)):
            total[k] += vector[k] * weight
