"""Checking transforms against the people that they are about to be judged on."""

from collections.abc import Sequence

import numpy as np

from evenmatch.errors import InputError
from evenmatch.population import Population
from evenmatch.transforms.leakage import check_held_out
from evenmatch.transforms.transform import Transform


def notes_on_use(
    transforms: Sequence[Transform],
    embeddings: np.ndarray,
    population: Population,
    *,
    matcher: str | None = None,
) -> list[str]:
    """Refuse leakage, and say so if a transform is judged on the very set it was fitted on."""
    notes = []
    for transform in transforms:
        if not isinstance(transform, Transform):
            raise InputError("A transform comes from `fit` or from `load_transform`.")
        if not check_held_out(transform, embeddings, population, matcher=matcher):
            notes.append(
                f"{transform.method} was fitted on these same subjects, so its results flatter it."
            )
    return notes
