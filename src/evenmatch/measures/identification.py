"""One-to-many results: each probe searched against a gallery of one reference a subject."""

import numpy as np

from evenmatch.measures.intervals import Rate, Values, rate
from evenmatch.measures.subject_counts import SubjectCounts
from evenmatch.measures.view import View, stack
from evenmatch.scoring.reductions import Pairs, Searches
from evenmatch.scoring.searches import RANKS, probes_and_gallery


def candidate_lists(view: View, _: Values) -> Values:
    """What holds whatever the threshold."""
    if (searches := view.reductions.searches) is None:
        return {}
    is_nonmated, is_mated, in_gallery = _searched(view, searches)
    cohort, candidate = view.population.cohort, searches.candidate[view.subset]
    is_listed = (candidate >= 0) & is_nonmated[:, None]
    is_alike = is_listed & (cohort[candidate] == cohort[:, None])
    alike, listed, gallery, nonmated, mated = (
        np.bincount(cohort, x, view.cohorts).astype(np.int64)
        for x in (is_alike.sum(1), is_listed.sum(1), in_gallery, is_nonmated, is_mated)
    )
    is_found = [searches.outranked_by[view.subset] < rank for rank in RANKS]
    return {
        "nonmated_searches": nonmated,
        "mated_searches": mated,
        "gallery_size": gallery.sum(),
        "gallery_share": rate(gallery, gallery.sum()),
        "candidate_homogeneity": rate(alike, listed),
        "pooled_candidate_homogeneity": rate(alike.sum(), listed.sum()),
    } | _by_rank(view, "identification_rate", is_found, is_mated)


def search_errors(view: View, at: Values) -> Values:
    if (searches := view.reductions.searches) is None:
        return {}
    is_nonmated, is_mated, in_gallery = _searched(view, searches)
    is_match = searches.candidate_score[view.subset] > at["threshold"]
    alarms = by_search(view, is_match[:, 0], is_nonmated)
    # Taking a gallery subject away would clear the searches that matched nobody else.
    sole = np.flatnonzero(is_nonmated & (is_match.sum(axis=1) == 1))
    causes = Pairs(sole, searches.candidate[view.subset, sole, 0], np.ones(len(sole)))
    is_low = searches.mate_score[view.subset] <= at["threshold"]
    is_missed = [is_low | (searches.outranked_by[view.subset] >= rank) for rank in RANKS]
    fpir = search_rates(view, alarms, causes, in_gallery).named("fpir")
    return fpir | _by_rank(view, "fnir", is_missed, is_mated)


def _searched(view: View, searches: Searches) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which samples have a non-mated search, which a mated one, and which are in the gallery."""
    is_probe, in_gallery = (mask[view.subset] for mask in probes_and_gallery(view.population))
    has_candidate, mate_score = searches.candidate[view.subset, :, 0] >= 0, searches.mate_score
    return is_probe & has_candidate, is_probe & np.isfinite(mate_score[view.subset]), in_gallery


def _by_rank(view: View, name: str, events: list[np.ndarray], is_mated: np.ndarray) -> Values:
    rates = (by_search(view, event, is_mated).with_trials().rates() for event in events)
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
