"""The way in for embeddings: which samples enrol, which variants there are, and which pairs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import pandas as pd

from evenmatch.curation.placeholders import LEAST_HOLDERS, placeholders
from evenmatch.errors import InputError
from evenmatch.inputs.cohorts import refuse_rows, source_of
from evenmatch.inputs.embeddings import enrolment
from evenmatch.population import Population
from evenmatch.scoring.all_pairs import Keeper, score_all_pairs
from evenmatch.scoring.cosines import Cosines, on_grid
from evenmatch.scoring.pair_lists import score_pair_list
from evenmatch.scoring.reductions import ORIGINAL, Scores
from evenmatch.scoring.rescoring import Rescoring
from evenmatch.scoring.thresholds import OperatingPoints
from evenmatch.scoring.tiles import TILE
from evenmatch.workers import Workers


class Variant(Protocol):
    @property
    def method(self) -> str: ...

    def rescoring(self, embeddings: np.ndarray, norms: np.ndarray) -> Rescoring: ...


@dataclass(frozen=True, eq=False)
class Embedded:
    embeddings: np.ndarray
    norms: np.ndarray
    labels: pd.DataFrame
    population: Population
    placeholder: np.ndarray  # for each sample that holds one, the first row that does; else -1

    @classmethod
    def of(cls, embeddings: np.ndarray, labels: pd.DataFrame, population: Population) -> "Embedded":
        """NaN, zeros and placeholders are failures to enrol. Other rows must be finite."""
        is_enrolled, norms = enrolment(embeddings)
        population = population.enrolling(is_enrolled)
        if (is_broken := population.is_enrolled & ~np.isfinite(norms)).any():
            refuse_rows(labels, is_broken, "embedding", "holds infinity or some NaN")
        placeholder = placeholders(embeddings, norms, population)
        if held := (placeholder >= 0).sum():
            note = (
                f"{held:,} samples hold an embedding that {LEAST_HOLDERS} or more subjects share "
                "exactly. That is a placeholder and no face, so they count as failures to enrol."
            )
            population = replace(population, notes=[*population.notes, note])
            population = population.enrolling(placeholder < 0)
        if population.is_enrolled.sum() < 2:
            raise InputError(
                f"{source_of(labels)}: fewer than two samples enrol, so there are no pairs."
            )
        return cls(embeddings, norms, labels, population, placeholder)

    def variants(self, transforms: Sequence[Variant], workers: Workers) -> dict[str, Cosines]:
        names = [ORIGINAL, *(transform.method for transform in transforms)]
        if len(set(names)) < len(names):
            raise InputError("Variants are named by method, so give one transform of each method.")
        changes = [None, *map(self._rescoring, transforms)]
        return {
            name: Cosines(self.embeddings, self.norms, change, workers)
            for name, change in zip(names, changes, strict=True)
        }

    def score(
        self,
        variants: Mapping[str, Cosines],
        points: OperatingPoints,
        *,
        pairs: pd.DataFrame | None = None,
        keeper: Keeper | None = None,
        tile: int = TILE,
    ) -> Scores:
        # Fixed thresholds are rounded as the scores are, but results show them as they were given.
        rounded = replace(points, thresholds=tuple(on_grid(np.array(points.thresholds)).tolist()))
        if pairs is None:
            scores = score_all_pairs(variants, self.population, rounded, keeper=keeper, tile=tile)
        else:
            scores = score_pair_list(variants, self.labels, self.population, rounded, pairs)
        return replace(scores, points=replace(scores.points, thresholds=points.thresholds))

    def comparable(
        self, variants: Mapping[str, Cosines], points: OperatingPoints, pairs: pd.DataFrame | None
    ) -> OperatingPoints:
        """Variants are compared at equal FMR. Without a target, the first threshold gives one."""
        if len(variants) < 2 or not points.thresholds or points.targets or points.wants_usual:
            return points
        first = OperatingPoints(thresholds=points.thresholds[:1])
        found = self.score({ORIGINAL: variants[ORIGINAL]}, first, pairs=pairs).variants[ORIGINAL]
        matches = (found.tail.score > found.threshold[0, 0]).sum()
        return points.matching(int(matches), int(found.histogram[0].sum()))

    def _rescoring(self, transform: Variant) -> Rescoring:
        is_enrolled = self.population.is_enrolled
        if is_enrolled.all():
            return transform.rescoring(self.embeddings, self.norms)
        change = transform.rescoring(self.embeddings[is_enrolled], self.norms[is_enrolled])
        place = np.maximum(is_enrolled.cumsum() - 1, 0)  # the other rows are never read
        return Rescoring(change.left[place], change.right[place], change.scale[place])
