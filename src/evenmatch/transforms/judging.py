"""What each candidate correction gains and costs on unseen people, and which to choose."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from evenmatch.inputs.comparisons import Chunk
from evenmatch.measures.intervals import ENDS, Values
from evenmatch.measures.resampling import Resampling
from evenmatch.measures.summaries import Weighting
from evenmatch.measures.verification import Point, Verification
from evenmatch.measures.view import View
from evenmatch.population import CROSS_VALIDATION, MATED_CHECK, UNLABELLED, Population
from evenmatch.scoring.listed import score_listed
from evenmatch.scoring.reductions import ORIGINAL, Scale, Scores
from evenmatch.scoring.thresholds import OperatingPoints
from evenmatch.transforms.correction import Correction
from evenmatch.transforms.folds import Folds
from evenmatch.transforms.methods import Candidate
from evenmatch.verdicts.advice import Evidence
from evenmatch.verdicts.limits import NOT_MET

_RESAMPLES = 200
_UNFAIR = 0.01  # the p-value below which there is something to correct
_LEAST_MISSES = 10  # with fewer false non-matches, costs cannot rank the candidates
_TELLING_ERRORS = 2
_PEOPLE = {
    CROSS_VALIDATION: "the cross-validated fitting subjects",
    MATED_CHECK: "the mated dataset",
}


@dataclass(frozen=True, eq=False)
class Tried:
    """A candidate's results on people that it was not fitted on."""

    candidate: Candidate
    threshold: float
    fairness: Values  # the results' variables, at the FMR at which cohorts are compared
    evidence: list[Evidence]  # the cross-validation's, then the mated dataset's


@dataclass(frozen=True, eq=False)
class _FoldScores:
    """The folds' pairs as a list of scores, so that they are measured as any audit is."""

    folds: Folds
    scores: tuple[np.ndarray, np.ndarray]
    names_subjects: bool = True
    tally: Mapping[str, int] = field(default_factory=dict)

    def chunks(self) -> Iterator[Chunk]:
        kinds = zip(
            (self.folds.pairs, self.folds.mated_pairs), self.scores, (False, True), strict=True
        )
        for pairs, scores, is_mated in kinds:
            yield Chunk(pairs[0], pairs[1], scores, np.full(len(scores), is_mated))

    def failures(self) -> Iterator[Chunk]:
        return iter(())


def try_candidates(
    candidates: Sequence[Candidate],
    folds: Folds,
    mated: Folds | None,
    cohorts: Sequence[str],
    target_fmr: float,
    seed: int,
) -> list[Tried]:
    """Every candidate meets the same pairs and resamples. The first is no correction."""
    resampling, loose = Resampling(_RESAMPLES, seed), folds.telling_fmr(target_fmr)
    by_fold, points = (
        [x.corrections[:-1] for x in candidates],
        OperatingPoints.of([target_fmr, loose]),
    )
    own = _measured(
        CROSS_VALIDATION, folds, _population(folds, cohorts, loose), by_fold, points, resampling
    )
    tried = []
    for candidate, found in zip(candidates, own, strict=True):
        (at_target, cost), (fairness, gain) = found[0], found[-1]
        seen = replace(
            cost, garbe=gain.garbe, garbe_change=gain.garbe_change, worst_fmr=gain.worst_fmr
        )
        tried.append(Tried(candidate, float(at_target["threshold"]), fairness, [seen]))
    if mated is not None:
        whole = [[one.correction] * len(mated.held_out) for one in candidates]
        members, points = _population(mated, ["all"], 1), OperatingPoints.of(target_fmr)
        others = _measured(MATED_CHECK, mated, members, whole, points, resampling)
        for one, [(_, seen)] in zip(tried, others, strict=True):
            one.evidence.append(seen)
    return tried


def _population(folds: Folds, cohorts: Sequence[str], fmr: float) -> Population:
    """In a cohort too small to expect an error, a single one would outweigh all the rest."""
    is_telling = folds.cell_pairs.diagonal() * fmr >= _TELLING_ERRORS
    is_telling |= is_telling.sum() < 2
    names = [
        name if is_kept else UNLABELLED for name, is_kept in zip(cohorts, is_telling, strict=True)
    ]
    cohort, is_in = folds.people.subject_cohort, np.ones(len(folds.subject), bool)
    return Population(folds.subject, np.arange(len(cohort)), cohort, names, {}, is_in)


def _measured(
    role: str,
    folds: Folds,
    members: Population,
    corrections: Sequence[Sequence[Correction]],
    points: OperatingPoints,
    resampling: Resampling,
) -> list[list[tuple[Values, Evidence]]]:
    """For each candidate and operating point, its values and how they compare with the first's."""

    def score(by_fold: Sequence[Correction]) -> Scores:
        return score_listed(_FoldScores(folds, folds.scores(by_fold)), members, points, Scale())

    # The first finds the pairs, which the others then share.
    scored = [score(corrections[0]), *resampling.workers.run_here(score, corrections[1:])]
    variants = {str(k) if k else ORIGINAL: one.original for k, one in enumerate(scored)}
    scores = replace(scored[0], variants=variants)
    audits = (
        Verification(View(scores, one, 0, resampling), Weighting()) for one in variants.values()
    )
    found = [[audit.point(place) for place in range(len(points))] for audit in audits]

    def compared(before: Point, after: Point) -> tuple[Values, Evidence]:
        values, chosen = after.values | after.changes(before), after.errors.view.is_summarised
        return values, Evidence.of(
            _PEOPLE[role], role, before.values, values, members.cohorts, chosen
        )

    return [list(map(compared, found[0], one)) for one in found]


@dataclass(frozen=True, eq=False)
class Selection:
    """The candidates that were tried, beside no correction."""

    original: Tried
    tried: Sequence[Tried]
    budget: float
    misses: Sequence[float]  # the original's false non-matches behind each kind of evidence

    @property
    def is_unfair(self) -> bool:
        return bool(self.original.fairness["garbe_p_value"] <= _UNFAIR)

    @property
    def is_cost_measured(self) -> bool:
        return max(self.misses) >= _LEAST_MISSES

    def costed(self, one: Tried) -> Evidence:
        """Candidates are ranked by the mated pairs that hold the most errors."""
        return one.evidence[int(np.argmax(self.misses))]

    def helps(self, one: Tried) -> bool:
        return self.is_unfair and one.evidence[0].helps

    def price(self, one: Tried) -> float:
        """Lower is better: GARBE over all cells and over the diagonal, weighed by cost.

        A candidate that spends the whole budget must be twice as fair as one that spends none,
        and one that lowers FNMR gets some credit. Fewer directions are quicker to score.
        """
        unfairness = np.nansum([one.fairness["garbe"], one.fairness["garbe_within"]])
        cost = self.costed(one).cost[0] if self.is_cost_measured else 1
        weight = np.sqrt(cost) if cost <= 1 else 1 + (cost - 1) / max(self.budget - 1, 1e-9)
        return unfairness * weight * (1 + len(one.candidate.correction.gains) / 250)

    def choose(self, *, may_decline: bool) -> Tried:
        """The best candidate that helps and is safe; failing that, none or the least bad."""
        known = [one for one in self.tried if self.is_cost_measured or one.candidate.is_gentle]
        safe = [
            one
            for one in known
            if not self.costed(one).cost[0] > self.budget
            and all(seen.within(self.budget) != NOT_MET for seen in one.evidence)
        ]
        good = [one for one in safe if self.helps(one)]
        fallback = [self.original] if may_decline else safe or known or self.tried
        return min(good or fallback, key=self.price)

    def table(self, chosen: Tried) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "name": one.candidate.name,
                "rank": one.candidate.correction.rank,
                **{name: float(one.fairness[name]) for name in ("garbe", "ineq", "ineq_within")},
                "fnmr": self.costed(one).fnmr[1],
                **{
                    f"fnmr_ratio{end}": x
                    for end, x in zip(ENDS, self.costed(one).cost, strict=True)
                },
                "is_chosen": one is chosen,
            }
            for one in (self.original, *self.tried)
        )
