"""One-to-many results: each probe searched against a gallery of one reference a subject."""

from collections.abc import Mapping

import numpy as np

from evenmatch.errors import InputError, suggest
from evenmatch.measures.intervals import rate, rate_by_cohort
from evenmatch.measures.view import Values, View, stack
from evenmatch.population import Population
from evenmatch.scoring.reductions import Searches
from evenmatch.scoring.searches import RANKS, probes_and_gallery

Gallery = int | Mapping[str, int] | None


class Identification:
    def __init__(self, view: View, searches: Searches) -> None:
        self.population, subset = view.population, view.subset
        is_probe, self.in_gallery = (mask[subset] for mask in probes_and_gallery(view.population))
        self.candidate, self.best = (
            searches.candidate[subset],
            searches.candidate_score[subset, :, 0],
        )
        self.mate_score, self.outranked_by = (
            searches.mate_score[subset],
            searches.outranked_by[subset],
        )
        self.is_nonmated = is_probe & (self.candidate[:, 0] >= 0)
        self.is_mated = is_probe & np.isfinite(self.mate_score)

    def whatever_the_threshold(self) -> Values:
        cohort, cohorts = self.population.cohort, len(self.population.cohorts)
        is_listed = (self.candidate >= 0) & self.is_nonmated[:, None]
        is_alike = is_listed & (cohort[self.candidate] == cohort[:, None])
        alike, listed, gallery, nonmated, mated = (
            np.bincount(cohort, x, cohorts).astype(np.int64)
            for x in (
                is_alike.sum(1),
                is_listed.sum(1),
                self.in_gallery,
                self.is_nonmated,
                self.is_mated,
            )
        )
        return {
            "nonmated_searches": nonmated,
            "mated_searches": mated,
            "gallery_size": gallery.sum(),
            "gallery_share": rate(gallery, gallery.sum()),
            "candidate_homogeneity": rate(alike, listed),
            "pooled_candidate_homogeneity": rate(alike.sum(), listed.sum()),
        } | self._by_rank("identification_rate", [self.outranked_by < rank for rank in RANKS])

    def at(self, threshold: float) -> Values:
        is_missed = [(self.mate_score <= threshold) | (self.outranked_by >= rank) for rank in RANKS]
        return self._share("fpir", self.best > threshold, self.is_nonmated) | self._by_rank(
            "fnir", is_missed
        )

    def _by_rank(self, name: str, events: list[np.ndarray]) -> Values:
        return stack([self._share(name, event, self.is_mated) for event in events], axis=-1)

    def _share(self, name: str, is_event: np.ndarray, is_search: np.ndarray) -> Values:
        population = self.population
        events, searches = map(population.samples_per_subject, (is_event & is_search, is_search))
        return rate_by_cohort(
            name, events, searches, population.subject_cohort, len(population.cohorts)
        )


def gallery_sizes(gallery: Gallery, population: Population) -> np.ndarray | None:
    """Each cohort's size in the user's gallery. One number is split in this rally's mix."""
    if gallery is None:
        return None
    if isinstance(gallery, Mapping):
        places = {name.casefold(): place for place, name in enumerate(population.cohorts)}
        sizes = np.zeros(len(places))
        for name, size in gallery.items():
            if name.casefold() not in places:
                raise InputError(
                    f"The gallery names no cohort: {name!r}. {suggest(name, population.cohorts)}"
                )
            sizes[places[name.casefold()]] = size
    else:
        subjects = population.subjects_per_cohort(population.is_enrolled)
        sizes = gallery * subjects / subjects.sum()
    if (sizes < 0).any() or not sizes.any():
        raise InputError("A gallery's sizes are counts of people, and at least one is above 0.")
    return sizes


def projected_fpir(values: Values, sizes: np.ndarray) -> Values:
    """1 - prod (1 - FMR) ** size, which assumes that the comparisons are independent."""
    used = sizes > 0
    return {
        f"projected_fpir{end}": 1 - ((1 - values[f"fmr{end}"][:, used]) ** sizes[used]).prod(axis=1)
        for end in ("", "_low", "_high")
    }
