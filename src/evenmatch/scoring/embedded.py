"""The way in for embeddings: their variants, scored over all pairs or over a list of them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Protocol

import numpy as np

from evenmatch.errors import InputError
from evenmatch.inputs.embeddings import enrolment
from evenmatch.population import Population
from evenmatch.scoring.all_pairs import score_all_pairs
from evenmatch.scoring.cosines import Cosines, Rescoring, on_grid
from evenmatch.scoring.listed import score_listed
from evenmatch.scoring.protocols import PairList, compared
from evenmatch.scoring.reductions import ORIGINAL, Scale, Scores
from evenmatch.scoring.thresholds import OperatingPoints
from evenmatch.workers import Workers

if TYPE_CHECKING:
    from evenmatch.scoring.stored_pass import StoredPass


class Variant(Protocol):
    @property
    def method(self) -> str: ...

    def rescoring(self, embeddings: np.ndarray, norms: np.ndarray) -> Rescoring: ...


def variants_of(
    embeddings: np.ndarray, transforms: Sequence[Variant], workers: Workers
) -> dict[str, Cosines]:
    _, norms = enrolment(embeddings)
    is_enrolled = np.isfinite(norms) & (norms > 0)
    # Rows that did not enrol are never read, but must not bring NaN into a product.
    rows = (
        slice(None)
        if is_enrolled.all()
        else np.where(is_enrolled, range(len(norms)), is_enrolled.argmax())
    )
    changes = {one.method: one.rescoring(embeddings[rows], norms[rows]) for one in transforms}
    if len(changes) < len(transforms):
        raise InputError("Variants are named by method, so give one transform of each method.")
    return {
        name: Cosines(embeddings, norms, change, workers)
        for name, change in {ORIGINAL: None, **changes}.items()
    }


def score_embeddings(
    variants: Mapping[str, Cosines],
    population: Population,
    points: OperatingPoints,
    pairs: PairList | None = None,
    stored: "StoredPass | None" = None,
) -> Scores:
    # Fixed thresholds are rounded as the scores are, but results show them as they were given.
    rounded = replace(points, thresholds=tuple(on_grid(np.array(points.thresholds)).tolist()))
    if pairs is None:
        scores = score_all_pairs(variants, population, rounded, stored=stored)
    else:
        scores = _score_pair_list(variants, population, rounded, pairs)
    return replace(scores, points=replace(scores.points, thresholds=points.thresholds))


def _score_pair_list(
    variants: Mapping[str, Cosines],
    population: Population,
    points: OperatingPoints,
    pairs: PairList,
) -> Scores:
    probe, reference, fold = (
        x[population.is_enrolled[np.array(pairs[:2])].all(axis=0)] for x in pairs
    )
    is_mated = population.subject[probe] == population.subject[reference]
    scored: dict[str, Scores] = {}
    accuracy = []
    for name, cosines in variants.items():
        old = scored[ORIGINAL].original.floor if scored else np.inf
        with compared(cosines.scores, population, pairs) as listed:
            scored[name] = score_listed(listed, population, points, Scale(), also_above=old)
        if len(np.unique(fold)) > 1:
            accuracy.append(_fold_accuracy(cosines.scores(probe, reference), is_mated, fold))
    return replace(
        scored[ORIGINAL],
        variants={name: scores.original for name, scores in scored.items()},
        fold_accuracy=np.array(accuracy) if accuracy else None,
    )


def _fold_accuracy(score: np.ndarray, is_mated: np.ndarray, fold: np.ndarray) -> list[float]:
    """LFW's protocol: each fold's accuracy at the threshold that is best on the others."""
    accuracy = []
    for held_out in np.unique(fold):
        is_held = fold == held_out
        values, place = np.unique(score[~is_held], return_inverse=True)
        # Raising the threshold past a score wins its non-mated pairs, and loses its mated ones.
        gain = np.bincount(place, 1 - 2 * is_mated[~is_held]).cumsum()
        best = gain.argmax()
        threshold = values[best : best + 2].mean()
        accuracy.append(float(np.mean((score[is_held] > threshold) == is_mated[is_held])))
    return accuracy
