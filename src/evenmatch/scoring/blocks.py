"""Putting samples in scoring order, and cutting the triangle of their pairs into tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations_with_replacement, pairwise

import numpy as np

from evenmatch.population import Population
from evenmatch.scoring.cosines import Rescoring
from evenmatch.scoring.reductions import slot_table
from evenmatch.scoring.tiles import Factors, Side

_SPANS_A_BATCH = 12  # gives some 80 tasks, each of a second or more once a batch is large
_MOST_TILES_A_SPAN = 8


@dataclass(frozen=True, eq=False)
class ScoringOrder:
    """Samples by batch, group and subject. A batch is a role or a rally, and no task spans two."""

    population: Population
    rows: np.ndarray
    batch: np.ndarray
    group: np.ndarray
    slots: np.ndarray

    @classmethod
    def of(cls, population: Population) -> "ScoringOrder":
        group, slots = slot_table(population)
        batch = population.rally if population.is_reference is None else population.is_reference
        batch = np.zeros(len(population), int) if batch is None else batch.astype(int)
        order = np.lexsort((population.subject, group, batch)).astype(np.int32)
        order = order[population.is_enrolled[order]]
        return cls(population, order, batch[order], group[order], slots)

    def every(self, step: int) -> "ScoringOrder":
        kept = (np.ascontiguousarray(x[::step]) for x in (self.rows, self.batch, self.group))
        return replace(self, rows=next(kept), batch=next(kept), group=next(kept))

    @property
    def first_column(self) -> int:
        """Where the references begin; 0 when all pairs are compared."""
        return 0 if self.population.is_reference is None else int((self.batch == 0).sum())

    def sides(self, rescorings: Sequence[Rescoring | None], tile: int) -> list[tuple[Side, Side]]:
        """The rows and columns of each task, the largest first."""
        spans = list(self._spans(tile))
        rows = [self._side(span, rescorings, is_left=True) for span in spans]
        columns = [self._side(span, rescorings, is_left=False) for span in spans]
        tasks = [
            (rows[a], columns[b])
            for a, b in combinations_with_replacement(range(len(spans)), 2)
            if self.population.is_reference is None
            or self.batch[spans[a].start] < self.batch[spans[b].start]
        ]
        return sorted(
            tasks, key=lambda t: -len(t[0]) * len(t[1]) * (1 + (t[0].start != t[1].start))
        )

    def _spans(self, tile: int) -> Iterator[slice]:
        edges = np.flatnonzero(np.diff(self.batch, prepend=-1, append=-1)).tolist()
        for start, stop in pairwise(edges):
            span = tile * min(max((stop - start) // (tile * _SPANS_A_BATCH), 1), _MOST_TILES_A_SPAN)
            yield from (slice(a, min(a + span, stop)) for a in range(start, stop, span))

    def _side(self, span: slice, rescorings: Sequence[Rescoring | None], *, is_left: bool) -> Side:
        rows = self.rows[span]
        factors = [factors_of(change, rows, is_left=is_left) for change in rescorings]
        return Side(span.start, self.group[span], self.population.subject[rows], factors)


def factors_of(change: Rescoring | None, rows: np.ndarray, *, is_left: bool) -> Factors | None:
    if change is None:
        return None
    factor = change.left if is_left else change.right
    return Factors(factor[rows].astype(np.float32), change.scale[rows].astype(np.float32))
