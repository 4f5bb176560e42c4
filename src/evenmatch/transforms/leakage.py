"""People who are in two rallies under different ids, and so would flatter a transform."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from evenmatch.population import Population
from evenmatch.transforms.people import Labelled
from evenmatch.transforms.vectors import blocks, unit

# Set so that about one subject in a thousand is reported wrongly, on three different networks.
_NEIGHBOURS = 5
_LEAD = 3  # over those neighbours, in standard deviations
_ABOVE_CHANCE = 1.15


def returning_subjects(
    embeddings_a: np.ndarray,
    population_a: Population,
    embeddings_b: np.ndarray,
    population_b: Population,
) -> pd.DataFrame:
    """Subjects of a and b, with different ids, who are likely one person, and their cosine.

    They are each other's nearest, and their score stands out both from all the others and from
    their own next nearest: some faces resemble many. Scores are centred and counted in standard
    deviations, so the rule needs no threshold from the matcher.
    """
    a = Labelled.of(embeddings_a, population_a)
    b = Labelled.of(embeddings_b, population_b, a.embeddings.shape[1])
    faces_a, faces_b = a.people().centroids, b.people().centroids
    in_a, in_b = _standouts(faces_a, faces_b)
    found = pd.DataFrame({"subject_a": a.enrolled_ids[in_a], "subject_b": b.enrolled_ids[in_b]})
    found["score"] = (faces_a[in_a] * faces_b[in_b]).sum(axis=1)
    found = found[found["subject_a"] != found["subject_b"]]
    return found.sort_values("score", ascending=False, ignore_index=True)


def _standouts(a: np.ndarray, b: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if not len(a) or not len(b):
        return np.empty(0, int), np.empty(0, int)
    centre = (a.sum(axis=0) + b.sum(axis=0)) / (len(a) + len(b))
    a, b = (np.nan_to_num(unit(faces - centre)).astype(np.float32) for faces in (a, b))
    some = _fisher(a[:: len(a) // 500 + 1] @ b[:: len(b) // 500 + 1].T)
    deviation = 1.4826 * np.median(np.abs(some - np.median(some)))

    nearest = np.concatenate([tile.argmax(axis=1) for tile in _tiles(a, b)])
    score = _fisher((a * b[nearest]).sum(axis=1))
    highest_by_chance = deviation * np.sqrt(2 * np.log(len(a) * len(b)))
    in_a = np.flatnonzero(score > _ABOVE_CHANCE * highest_by_chance)
    in_b, score = nearest[in_a], score[in_a]
    around_a, around_b = _highest(a[in_a], b), _highest(b[in_b], a)
    is_mutual = score >= around_b[:, -1] - 1e-2
    lead = score - (around_a[:, :-1] + around_b[:, :-1]).mean(axis=1) / 2
    is_likely = is_mutual & (lead > _LEAD * deviation)
    return in_a[is_likely], in_b[is_likely]


def _highest(probes: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Each probe's highest few scores, the very highest last."""
    few = min(_NEIGHBOURS + 1, len(references))
    tops = [np.sort(np.partition(tile, -few)[:, -few:]) for tile in _tiles(probes, references)]
    return _fisher(np.pad(np.concatenate(tops), [(0, 0), (_NEIGHBOURS + 1 - few, 0)]))


def _tiles(probes: np.ndarray, references: np.ndarray) -> Iterator[np.ndarray]:
    return (probes[block] @ references.T for block in blocks(len(probes), len(references) // 8))


def _fisher(cosines: np.ndarray) -> np.ndarray:
    """Cosines on a scale where their spread does not shrink near 1."""
    return np.arctanh(cosines.clip(-0.999, 0.999))
