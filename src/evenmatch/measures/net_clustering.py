"""Net clustering (Howard's equation 2): between-cohort over total variance of the unit embeddings."""

from dataclasses import replace

import numpy as np

from evenmatch.jit import kernel
from evenmatch.measures import inference
from evenmatch.measures.intervals import rate
from evenmatch.measures.resampling import Batch, Replicates, Resampling
from evenmatch.measures.view import Values, View
from evenmatch.scoring.cosines import Cosines

NAME = "net_clustering"
_MOST_RESAMPLES = 256  # each replicate reads every subject's vector


def net_clustering(
    view: View, cosines: Cosines | None, resampling: Resampling
) -> tuple[Values, np.ndarray]:
    """Return the values, and the bootstrap's replicates. Scores without embeddings give NaN."""
    population, cohorts = view.population, view.cohorts
    is_summarised = view.is_summarised(population)
    rows = np.flatnonzero(view.members & is_summarised[population.cohort])
    value, drawn = np.asarray(np.nan), dict.fromkeys(("bootstrap", "chance"), np.zeros(0))
    if cosines is not None and is_summarised.sum() > 1:
        value = _share(_sums(cosines, rows, population.cohort, cohorts)[None], cosines)[0]
        if resampling.resamples:
            cohort = population.subject_cohort
            subjects = _sums(cosines, rows, population.subject, len(cohort), np.float32)

            def share_of(labels: np.ndarray) -> np.ndarray:
                sums = [(one == labels.T).astype(np.float32) @ subjects for one in range(cohorts)]
                return _share(np.stack(sums, axis=1).astype(float), cosines)

            def replicate(batch: Batch) -> Replicates:
                return {
                    "bootstrap": share_of(
                        np.where(batch.halves(len(cohort)), cohort[:, None], cohorts)
                    ),
                    "chance": share_of(batch.shuffled(cohort, subjects[:, 0] > 0, cohorts)),
                }

            drawn = replace(resampling, resamples=min(resampling.resamples, _MOST_RESAMPLES)).map(
                replicate
            )
    found = {NAME: value} | inference.interval(NAME, value, drawn["bootstrap"])
    return found | inference.against_chance(NAME, value, drawn["chance"]), drawn["bootstrap"]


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
