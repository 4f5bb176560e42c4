"""How far down the highest non-mated pairs must be kept, judged from histograms.

The tail has to reach past each pooled threshold with room for the bootstrap to move it, and in each
cohort's own cell past the threshold that the cohort would need by itself.
"""

from dataclasses import dataclass

import numpy as np

from evenmatch import limits
from evenmatch.population import Population
from evenmatch.scoring.reductions import Scale
from evenmatch.scoring.thresholds import OperatingPoints

# Enough to resample a small rally, and to read most 1:N candidate lists off the tail.
_NEEDED_A_SAMPLE, _WANTED_A_SAMPLE = 8, 28


@dataclass(frozen=True, eq=False)
class Floors:
    pooled: np.ndarray  # (subset,)
    own: np.ndarray  # (subset, cohort)

    def by_slot(self, cells: int) -> np.ndarray:
        floors = np.repeat(self.pooled[:, None], cells, axis=1)
        within = floors[:, : self.own.shape[1]]
        np.minimum(within, self.own, out=within)
        # Compliant pairs belong to both subsets.
        return np.minimum.accumulate(floors, axis=0).ravel()


def floors_for(
    histogram: np.ndarray,
    population: Population,
    points: OperatingPoints,
    scale: Scale,
    pairs: np.ndarray | None = None,
    also_above: np.ndarray | float = np.inf,
) -> Floors:
    """Floors from `histogram` (subset, cell, bin).

    If the histogram holds only a sample of the `pairs` (subset, cell), the floors are set lower.
    """
    cohorts, target = len(population.cohorts), max(points.targets, default=0.0)
    caution = 0.0 if pairs is None else 1.0
    pairs = histogram.sum(axis=-1) if pairs is None else pairs
    subjects = [population.subjects_per_cohort(rows).sum() for rows in population.subsets.values()]
    # Resampling moves a threshold further when there are fewer subjects.
    room = 1.1 + (20 + 10 * caution) / np.sqrt(np.maximum(subjects, 1)) + 0.1 * caution
    least = (_WANTED_A_SAMPLE if caution else _NEEDED_A_SAMPLE) * population.is_enrolled.sum()

    def reaching(counts: np.ndarray, total: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        expected = wanted * counts.sum(axis=-1) / np.maximum(total, 1)
        expected += caution * (4 * np.sqrt(expected) + 8)
        at_or_above = counts[..., ::-1].cumsum(axis=-1)[..., ::-1]
        last = (at_or_above >= expected[..., None] - 1e-6).sum(axis=-1) - 1
        return np.where((last < 0) | (last == 0) & scale.is_cosine, -np.inf, scale.edges[last])

    total, within = pairs.sum(axis=1), pairs[:, :cohorts]
    pooled = reaching(histogram.sum(axis=1), total, np.maximum(room * target * total + 1, least))
    own = reaching(histogram[:, :cohorts], within, (1 + 0.3 * caution) * target * within + 1)
    fixed = min(points.thresholds, default=np.inf)
    return Floors(np.minimum(pooled, np.minimum(also_above, fixed)), own)


def refuse_long_tail(
    histogram: np.ndarray, pairs: np.ndarray, floors: Floors, scale: Scale
) -> None:
    """Refuse before the pass if the tail would not fit in memory."""
    # Listed scores that tie at the floor are not kept, so the floor's own bin may cost nothing.
    is_kept = scale.edges >= floors.pooled[0] + (0 if scale.is_cosine else scale.width)
    share = histogram[0].sum(axis=0)[is_kept].sum() / max(histogram[0].sum(), 1)
    limits.KEPT_PAIRS.enforce(share * pairs[0].sum(), "Non-mated pairs")
