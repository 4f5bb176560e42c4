"""A view's false matches and false non-matches at one threshold, as rates with their intervals."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenmatch.measures.fmr_cells import FmrCells
from evenmatch.measures.intervals import Values
from evenmatch.measures.subject_counts import SubjectCounts
from evenmatch.measures.view import SubjectPairs, View


@dataclass(frozen=True, eq=False)
class Errors:
    view: View
    threshold: float

    @cached_property
    def cells(self) -> FmrCells:
        return FmrCells(self.view, self._false_matches, np.arange(self.view.cohorts))

    @cached_property
    def misses(self) -> SubjectCounts:
        view = self.view
        return view.by_subject(view.false_nonmatches(self.threshold), view.mated_per_subject)

    @cached_property
    def rejects(self) -> SubjectCounts:
        """Of the mated comparisons that were asked for, those that missed or had no score."""
        asked = self.view.mated_asked
        return self.view.by_subject(self.misses.events + asked - self.misses.trials, asked)

    @cached_property
    def rates(self) -> Values:
        """By cohort, and pooled."""
        pooled = self.merged(np.zeros(self.view.cohorts, int))
        return _named(self.cells, self.misses, self.rejects) | {
            f"pooled_{name}": value.reshape(()) for name, value in pooled.items()
        }

    def merged(self, place: np.ndarray) -> Values:
        """`place` maps the cohorts onto coarser groups."""
        cells = FmrCells(self.view, self._false_matches, place)
        return _named(cells, self.misses.merged(place), self.rejects.merged(place))

    @cached_property
    def _false_matches(self) -> SubjectPairs:
        return self.view.false_matches(self.threshold)


def _named(cells: FmrCells, misses: SubjectCounts, rejects: SubjectCounts) -> Values:
    return {
        "false_matches": cells.errors.astype(np.int64),
        "nonmated_pairs": cells.trials.astype(np.int64),
        **cells.rates.named("fmr"),
        **dict(zip(("false_nonmatches", "mated_pairs"), misses.counts(), strict=True)),
        **misses.rates().named("fnmr"),
        **misses.per_subject().rates().named("subject_fnmr"),
        **dict(zip(("false_rejects", "mated_asked"), rejects.counts(), strict=True)),
        **rejects.rates().named("gfrr"),
        **rejects.per_subject().rates().named("subject_gfrr"),
    }
