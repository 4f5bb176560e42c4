"""One-to-many results: each probe searched against a gallery of one reference a subject."""

import numpy as np

from evenmatch.measures.intervals import Rate, Values, rate
from evenmatch.measures.subject_counts import SubjectCounts
from evenmatch.measures.view import View, stack
from evenmatch.scoring.reductions import Pairs, Searches
from evenmatch.scoring.searches import RANKS, probes_and_gallery


class Identification:
    def __init__(self, view: View, searches: Searches) -> None:
        self.view, self.population, subset = view, view.population, view.subset
        is_probe, self.in_gallery = (mask[subset] for mask in probes_and_gallery(view.population))
        self.candidate, self.best = searches.candidate[subset], searches.candidate_score[subset]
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
        alarms = by_search(self.view, self.best[:, 0] > threshold, self.is_nonmated)
        # Taking a gallery subject away would clear the searches that matched nobody else.
        is_sole = self.is_nonmated & ((self.best > threshold).sum(axis=1) == 1)
        causes = Pairs(np.flatnonzero(is_sole), self.candidate[is_sole, 0], np.ones(is_sole.sum()))
        fpir = search_rates(self.view, alarms, causes, self.in_gallery)
        return fpir.named("fpir") | self._by_rank("fnir", is_missed)

    def _by_rank(self, name: str, events: list[np.ndarray]) -> Values:
        rates = (
            by_search(self.view, event, self.is_mated).with_trials().rates() for event in events
        )
        return stack([one.named(name) for one in rates], axis=-1)


def by_search(view: View, events: np.ndarray, is_search: np.ndarray) -> SubjectCounts:
    subject, subjects = view.population.subject[is_search], len(view.population.subject_ids)
    return view.by_subject(*(np.bincount(subject, x, subjects) for x in (events[is_search], None)))


def search_rates(view: View, alarms: SubjectCounts, causes: Pairs, in_gallery: np.ndarray) -> Rate:
    """The share of non-mated searches with an alarm, whose interval allows for the shared gallery.

    One gallery subject with a common face raises many probes' alarms. `causes` pairs a probe with a
    gallery sample, and scores how much of the probe's alarm would go with that sample.
    """
    population, cohorts = view.population, view.cohorts
    own, is_listed = population.subject_cohort, population.samples_per_subject(in_gallery) > 0
    place = population.cohort[causes.probe].astype(np.int64) * len(own)
    caused = np.bincount(
        place + population.subject[causes.reference], causes.score, cohorts * len(own)
    )
    variance = np.empty(cohorts)
    for cohort, part in enumerate(caused.reshape(cohorts, -1)):
        usual = np.nan_to_num(rate(alarms.total(part), alarms.total(is_listed)))
        effect = part - usual[own] * is_listed + alarms.excess * (own == cohort)
        variance[cohort] = effect @ effect
    return alarms.rates(variance)
