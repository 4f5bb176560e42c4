"""The linear methods: Howard's `svd`, and `erase`."""

import numpy as np
import pandas as pd

from evenmatch.transforms.correction import SHORTEST, Correction
from evenmatch.transforms.people import People, sums_by
from evenmatch.transforms.vectors import principal

_MOST_DAMPED = 64  # each costs the scoring pass one more column
_MOST_INDICATORS = 2**23  # elements of the membership matrix held at once


def clustering_index(components: np.ndarray, cohort: np.ndarray) -> np.ndarray:
    """Between-cohort over total variance of each column (Howard's equation 1).

    `cohort` is one labelling (n,), giving (k,), or many (shuffles, n), giving (shuffles, k).
    """
    centred = components - components.mean(axis=0)
    total = np.einsum("ij,ij->j", centred, centred)
    is_member = cohort[..., None, :] == np.unique(cohort)[:, None]
    sums = is_member.reshape(-1, len(centred)).astype(centred.dtype) @ centred
    squares = sums.reshape(*is_member.shape[:-1], -1) ** 2
    between = (squares / np.maximum(is_member.sum(axis=-1, keepdims=True), 1)).sum(axis=-2)
    return between / np.where(total > 0, total, np.inf)


def clustering_table(people: People, shuffles: int, rng: np.random.Generator) -> pd.DataFrame:
    """Each component's clustering index, and the 99th percentile that shuffled labels give it."""
    components = people.centroids @ people.axes.T
    cohort = people.subject_cohort.astype(np.uint8)
    coarse = components.astype(np.float32)  # ample for a percentile, and twice as quick
    null, step = [], max(1, _MOST_INDICATORS // (len(people.cohort_sizes) * len(cohort)))
    for done in range(0, shuffles, step):
        labellings = np.tile(cohort, (min(step, shuffles - done), 1))
        null.append(clustering_index(coarse, rng.permuted(labellings, axis=1)))
    null_99 = np.percentile(np.concatenate(null), 99, axis=0).astype(float)
    return pd.DataFrame({"index": clustering_index(components, cohort), "null_99": null_99})


def remove_components(people: People, *, components: np.ndarray) -> Correction:
    return Correction.removing(people.axes[components])


def remove_most_clustered(people: People, *, rank: int) -> Correction:
    index = clustering_index(people.centroids @ people.axes.T, people.subject_cohort)
    return remove_components(people, components=np.argsort(-index)[:rank])


def distinct_means(people: People) -> int:
    """How many directions the cohort means span beyond sampling noise, their centre included."""
    singular = np.linalg.svd(_contrasts(people), compute_uv=False)
    means = sums_by(people.subject_cohort, people.centroids) / people.cohort_sizes[:, None]
    within = (people.centroids - means[people.subject_cohort]) @ people.axes.T
    variances = np.linalg.eigvalsh(within.T @ within / len(within)).clip(0)
    # Chevet's bound on the largest singular value that equal means would give.
    noise = np.sqrt(variances.sum()) + np.sqrt((len(singular) - 1) * variances[-1])
    return 1 + int(np.clip((singular[:-1] > noise).sum(), 1, people.dimensions - 2))


def erase(people: People, *, rank: int, damped_share: float) -> Correction:
    """Remove the span of the cohort means, then damp where the cohorts still vary most.

    With its mean gone, the variance of a cohort's non-mated scores is the trace of its squared
    covariance. The directions that add most to that trace, as many as hold `damped_share` of the
    variance, are each damped in proportion to their variance.
    """
    contrasts = np.linalg.svd(_contrasts(people), full_matrices=False).Vh
    basis = people.basis_from(np.vstack([people.units.mean(axis=0), contrasts[: rank - 1]]))
    if not damped_share:
        return Correction.removing(basis[:rank])
    coordinates = people.units @ basis.T
    squared_length = np.maximum(1 - (coordinates[:, :rank] ** 2).sum(axis=1), SHORTEST**2)
    moments = people.moments(coordinates[:, rank:] / np.sqrt(squared_length)[:, None])
    weight, axes = principal((moments @ moments).mean(axis=0))
    share = np.cumsum(((axes @ moments.mean(axis=0)) * axes).sum(axis=1))
    damped = min(int(np.searchsorted(share, damped_share)), _MOST_DAMPED, len(share) - 1)
    weight = weight.clip(1e-12)
    return Correction(
        np.vstack([basis[:rank], axes[:damped] @ basis[rank:]]),
        np.concatenate([np.zeros(rank), np.sqrt(weight[damped] / weight[:damped])]),
    )


def _contrasts(people: People) -> np.ndarray:
    """The cohort means about their centre, scaled so that each is equally noisy."""
    centre = np.average(people.cohort_means, axis=0, weights=people.cohort_sizes)
    return (people.cohort_means - centre) * np.sqrt(people.cohort_sizes)[:, None]
