"""How much of the embeddings' variance lies between cohorts (Howard's equations 1 and 2)."""

import numpy as np

_MOST_INDICATORS = 2**23  # elements of the membership matrix held at once


def clustering_index(components: np.ndarray, cohort: np.ndarray) -> np.ndarray:
    """Between-cohort over total variance of each column of `components`.

    `cohort` is one labelling (n,), giving (k,), or many (shuffles, n), giving (shuffles, k).
    """
    centred = components - components.mean(axis=0)
    total = np.einsum("ij,ij->j", centred, centred)
    return between_cohorts(centred, cohort) / np.where(total > 0, total, np.inf)


def between_cohorts(centred: np.ndarray, cohort: np.ndarray) -> np.ndarray:
    """Each centred column's sum of squares between cohorts, for one labelling or many."""
    labellings = np.atleast_2d(cohort)
    codes = np.unique(labellings)
    step = max(1, _MOST_INDICATORS // (len(codes) * len(centred)))
    between = []
    for start in range(0, len(labellings), step):
        is_member = labellings[start : start + step, None, :] == codes[:, None]
        sizes = is_member.sum(axis=-1, keepdims=True)
        sums = is_member.reshape(-1, len(centred)).astype(centred.dtype) @ centred
        squares = sums.reshape(*is_member.shape[:2], -1) ** 2
        between.append((squares / np.maximum(sizes, 1)).sum(axis=1))
    return np.concatenate(between).reshape(*cohort.shape[:-1], -1)
