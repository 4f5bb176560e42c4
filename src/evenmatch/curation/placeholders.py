"""Vectors that stand for "no face found": one embedding, exactly, under many subjects' names.

Left in, their pairs would score 1 and take the threshold with them.
"""

import numpy as np
import pandas as pd

from evenmatch.population import Population

LEAST_HOLDERS = 5  # subjects. Fewer may be one photo under several ids, which the review lists
_USUALLY_DISTINCT = 10


def placeholders(embeddings: np.ndarray, norms: np.ndarray, population: Population) -> np.ndarray:
    """For each sample that holds a placeholder, the first row that holds it; -1 for the others."""
    found, rows = np.full(len(norms), -1), np.flatnonzero(population.is_enrolled)
    # Equal rows have equal norms, and few others do.
    length, _ = pd.factorize(norms[rows])
    alike = rows[np.bincount(length)[length] > 1]
    if len(alike) < LEAST_HOLDERS:
        return found
    vector, _ = pd.factorize(np.array([row.tobytes() for row in embeddings[alike]], object))
    holders = pd.Series(population.subject[alike]).groupby(vector).nunique().to_numpy()
    # Coarse codes coincide all the time, and then no one of them is special.
    distinct = len(rows) - len(alike) + (holders == 1).sum()
    if distinct >= _USUALLY_DISTINCT * (holders > 1).sum():
        first, is_held = np.unique(vector, return_index=True)[1], holders[vector] >= LEAST_HOLDERS
        found[alike[is_held]] = alike[first[vector[is_held]]]
    return found
