"""Candidate lists for 1:N searches, filled from pairs that have been scored anyway."""

import numpy as np

from evenmatch.jit import kernel
from evenmatch.population import Population
from evenmatch.scoring.reductions import Pairs, Searches

CANDIDATES = 3
RANKS = (1, 5, 10, 20)


def probes_and_gallery(population: Population) -> tuple[np.ndarray, np.ndarray]:
    """Masks (subset, sample). The gallery holds each subject's first reference in the subset."""
    members = np.array(list(population.subsets.values()))
    is_reference = population.is_reference
    gallery = np.zeros_like(members)
    eligibles = members & (is_reference is None or is_reference)
    for chosen, eligible in zip(gallery, eligibles, strict=True):
        rows = np.flatnonzero(eligible)
        chosen[rows[np.unique(population.subject[rows], return_index=True)[1]]] = True
    return members & (is_reference is None or ~is_reference), gallery


class SearchLog:
    """Collects each probe's best non-mated candidates, and counts those that outrank its mate."""

    def __init__(self, population: Population, mated: Pairs) -> None:
        self.subject = population.subject
        self.is_probe, self.in_gallery = probes_and_gallery(population)
        shape = self.is_probe.shape
        self.searches = Searches(
            candidate=np.full((*shape, CANDIDATES), -1, np.int32),
            candidate_score=np.full((*shape, CANDIDATES), -np.inf),
            mate_score=np.full(shape, np.nan),
            outranked_by=np.zeros(shape, np.int32),
        )
        for subset, mate_score in enumerate(self.searches.mate_score):
            for one, other in ((mated.probe, mated.reference), (mated.reference, mated.probe)):
                is_search = self.is_probe[subset][one] & self.in_gallery[subset][other]
                mate_score[one[is_search]] = mated.score[is_search]

    def offer(self, subset: int, pairs: Pairs, *, above: float = -np.inf) -> None:
        """Take in pairs, each of which must be offered only once. Mated ones are passed over."""
        masks = self.subject, self.is_probe[subset], self.in_gallery[subset]
        _offer_pairs(pairs.arrays, above, masks, self._lists(subset))

    def unfinished(self, subset: int, floor: float) -> np.ndarray:
        """The probes whose lists depend on scores at or below `floor`."""
        candidate, _, mate_score, outranked_by = self._lists(subset)
        is_open = (candidate[:, -1] < 0) | (mate_score <= floor) & (outranked_by < max(RANKS))
        return np.flatnonzero(is_open & self.is_probe[subset]).astype(np.int32)

    def redo(
        self, subset: int, probes: np.ndarray, gallery: np.ndarray, scores: np.ndarray
    ) -> None:
        """Replace the probes' lists, given their scores against the whole gallery."""
        _offer_rows(probes, gallery, scores, self.subject, self._lists(subset))

    def _lists(self, subset: int) -> Searches:
        return Searches(*(array[subset] for array in self.searches))


@kernel
def _insert(candidate: np.ndarray, best: np.ndarray, probe: int, other: int, score: float) -> None:
    place = CANDIDATES - 1
    while place and score > best[probe, place - 1]:
        best[probe, place] = best[probe, place - 1]
        candidate[probe, place] = candidate[probe, place - 1]
        place -= 1
    best[probe, place], candidate[probe, place] = score, other


@kernel
def _offer_pairs(pairs: tuple, above: float, masks: tuple, lists: Searches) -> None:
    (ones, others, scores), (subject, is_probe, in_gallery) = pairs, masks
    candidate, best, mate_score, outranked_by = lists
    for pair in range(len(scores)):
        score = scores[pair]
        counts = (score > above) & (subject[ones[pair]] != subject[others[pair]])
        for probe, other in ((ones[pair], others[pair]), (others[pair], ones[pair])):
            is_search = counts & is_probe[probe] & in_gallery[other]
            outranked_by[probe] += is_search & (score >= mate_score[probe])
            if is_search & (score > best[probe, CANDIDATES - 1]):
                _insert(candidate, best, probe, other, score)


@kernel
def _offer_rows(
    probes: np.ndarray, gallery: np.ndarray, scores: np.ndarray, subject: np.ndarray, to: Searches
) -> None:
    candidate, best, mate_score, outranked_by = to
    for row, probe in enumerate(probes):
        candidate[probe], best[probe], outranked_by[probe] = -1, -np.inf, 0
        mate = np.inf if np.isnan(mate_score[probe]) else mate_score[probe]
        bar = -np.inf
        for column, score in enumerate(scores[row]):
            if score >= bar and subject[gallery[column]] != subject[probe]:
                outranked_by[probe] += score >= mate
                if score > best[probe, CANDIDATES - 1]:
                    _insert(candidate, best, probe, gallery[column], score)
                    bar = min(mate, best[probe, CANDIDATES - 1])
