"""Scoring only the pairs that a protocol lists, and LFW's accuracy over its folds."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from evenmatch.inputs.comparisons import spool
from evenmatch.population import Population
from evenmatch.scoring.cosines import Cosines
from evenmatch.scoring.listed import score_listed
from evenmatch.scoring.reductions import ORIGINAL, Scale, Scores
from evenmatch.scoring.thresholds import OperatingPoints


def score_pair_list(
    variants: Mapping[str, Cosines],
    labels: pd.DataFrame,
    population: Population,
    points: OperatingPoints,
    pairs: pd.DataFrame,
) -> Scores:
    """A pair with a sample that did not enrol is a failed comparison."""
    probe, reference = (pairs[side].to_numpy(np.int32) for side in ("probe", "reference"))
    is_scored = population.is_enrolled[probe] & population.is_enrolled[reference]
    is_mated = population.subject[probe] == population.subject[reference]
    folds = pairs["fold"].to_numpy()[is_scored]
    scored: dict[str, Scores] = {}
    accuracy = []
    for name, cosines in variants.items():
        score = np.full(len(pairs), np.nan)
        score[is_scored] = cosines.of(probe[is_scored], reference[is_scored]).score
        old = scored[ORIGINAL].variants[ORIGINAL].floor if scored else np.inf
        with spool([(probe, reference, score)], labels, source=pairs.attrs["source"]) as listed:
            scored[name] = score_listed(listed, population, points, Scale(), also_above=old)
        accuracy.append(fold_accuracy(score[is_scored], is_mated[is_scored], folds))
    return replace(
        scored[ORIGINAL],
        variants={name: scores.variants[ORIGINAL] for name, scores in scored.items()},
        fold_accuracy=np.array(accuracy) if accuracy[0] else None,
    )


def fold_accuracy(score: np.ndarray, is_mated: np.ndarray, fold: np.ndarray) -> list[float]:
    """Each fold's accuracy at the threshold that is best on the others; empty for a single fold."""
    accuracy = []
    for held_out in np.unique(fold) if len(np.unique(fold)) > 1 else ():
        is_held = fold == held_out
        values, place = np.unique(score[~is_held], return_inverse=True)
        # Raising the threshold past a score wins its non-mated pairs, and loses its mated ones.
        gain = np.bincount(place, 1 - 2 * is_mated[~is_held]).cumsum()
        best = gain.argmax()
        threshold = values[best : best + 2].mean()
        accuracy.append(float(np.mean((score[is_held] > threshold) == is_mated[is_held])))
    return accuracy
