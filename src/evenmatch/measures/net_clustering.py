"""Net clustering (Howard's equation 2): the unit embeddings' share of variance between cohorts."""

from dataclasses import replace

import numpy as np

from evenmatch.jit import kernel
from evenmatch.measures.chance import LEVEL
from evenmatch.measures.changes import Estimates
from evenmatch.measures.intervals import ENDS, Z, rate, with_ends
from evenmatch.measures.resampling import Draws, Replicates, p_value
from evenmatch.measures.view import View
from evenmatch.scoring.cosines import Cosines

_NAME = "net_clustering"
_MOST_RESAMPLES = 256  # each replicate reads every subject's vector


def net_clustering(view: View, cosines: Cosines | None) -> Estimates:
    """Scores without embeddings give NaN."""
    population, cohorts, resampling = view.population, view.cohorts, view.resampling
    found = {_NAME + end: np.asarray(np.nan) for end in (*ENDS, "_chance", "_p_value")}
    if cosines is None or view.is_summarised.sum() < 2:
        return Estimates(found, {})
    rows = np.flatnonzero(view.members & view.is_summarised[population.cohort])
    [value] = _share(_sums(cosines, rows, population.cohort, cohorts)[None], cosines)
    found[_NAME] = value
    if not resampling.resamples:
        return Estimates(found, {})

    owner = population.subject[rows]
    present, first, subject = np.unique(owner, return_index=True, return_inverse=True)
    cohort, place = population.subject_cohort[present], np.zeros(len(population), np.int32)
    place[rows] = subject
    # With one sample each, subjects are alike whatever their cohort, so labels may be dealt anew.
    subjects = _sums(cosines, rows, place, len(present), np.float32)
    firsts = _sums(cosines, rows[first], place, len(present), np.float32)

    def share_of(labels: np.ndarray, sums: np.ndarray) -> np.ndarray:
        parts = [np.equal(labels, one).astype(np.float32) @ sums for one in range(cohorts)]
        return _share(np.stack(parts, axis=1).astype(float), cosines)

    def replicate(draws: Draws) -> Replicates:
        is_kept = draws.halves(len(population.subject_ids))[present].T
        dealt = draws.generator().permuted(np.tile(cohort, (draws.size, 1)), axis=1)
        kept = np.where(is_kept, cohort, cohorts)
        return {_NAME: share_of(kept, subjects), "dealt": share_of(dealt, firsts)}

    drawn = replace(resampling, resamples=min(resampling.resamples, _MOST_RESAMPLES)).map(replicate)
    p = p_value(drawn["dealt"] >= share_of(cohort[None], firsts) * (1 - 1e-6))
    chance, reach = _by_chance(subjects, cohort, cosines), Z * drawn[_NAME].std()
    low, high = np.clip([(value - chance - reach) * (p <= LEVEL), value + reach], 0, 1)
    found |= with_ends(_NAME, value, low, high)
    found |= {f"{_NAME}_chance": chance, f"{_NAME}_p_value": np.where(np.isnan(value), np.nan, p)}
    return Estimates(found, drawn)


def _by_chance(subjects: np.ndarray, cohort: np.ndarray, cosines: Cosines) -> np.ndarray:
    """What to expect where cohorts do not differ: (g - 1) / (n - 1), at one sample each."""
    whole, size = subjects.sum(axis=0, dtype=float), subjects[:, 0]
    own = _squares(subjects - np.outer(size, (whole / whole[0]).astype(np.float32)), cosines)
    between = own @ (1 / np.bincount(cohort, size)[cohort] - 1 / whole[0])
    total = whole[1] - _squares(whole, cosines) / whole[0]
    return rate(between * len(size) / (len(size) - 1), total * (total > 1e-9 * whole[0]))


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
        sides = change.left * scale[:, None], change.right * scale[:, None]
        extras = np.column_stack([everyone, own, *sides])
    sums: np.ndarray = np.zeros((groups, extras.shape[1] + cosines.embeddings.shape[1]), dtype)
    weights = scale / np.where(cosines.norms > 0, cosines.norms, 1)
    _add(extras, everyone, (rows, group), sums, 0)
    _add(cosines.embeddings, weights, (rows, group), sums, extras.shape[1])
    return sums


def _squares(sums: np.ndarray, cosines: Cosines) -> np.ndarray:
    """Each sum's squared length, from inner products alone, so that every variant has it."""
    rank = 0 if cosines.rescoring is None else cosines.rescoring.left.shape[1]
    left, right, unit = np.split(sums[..., 2:], [rank, 2 * rank], axis=-1)
    return (unit**2).sum(axis=-1) + (left * right).sum(axis=-1)


def _share(sums: np.ndarray, cosines: Cosines) -> np.ndarray:
    def explained(parts: np.ndarray) -> np.ndarray:
        return np.nansum(rate(_squares(parts, cosines), parts[..., 0]), axis=-1)

    whole = sums.sum(axis=1, keepdims=True)
    total = whole[:, 0, 1] - explained(whole)
    between = np.maximum(explained(sums) - explained(whole), 0)
    return rate(between, np.where(total > 1e-9 * whole[:, 0, 0], total, 0))


@kernel
def _add(vectors: np.ndarray, weights: np.ndarray, who: tuple, sums: np.ndarray, at: int) -> None:
    rows, group = who
    for row in rows:
        vector, weight, total = vectors[row], weights[row], sums[group[row], at:]
        for k in range(len(vector)):
            total[k] += vector[k] * weight
