"""From reductions to the results Dataset."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from evenmatch.errors import InputError
from evenmatch.measures import distributions, enrolment, identification
from evenmatch.measures.changes import Estimates
from evenmatch.measures.failures import failed_comparisons
from evenmatch.measures.fairness import Weights
from evenmatch.measures.intervals import Values
from evenmatch.measures.ks import ks_tests
from evenmatch.measures.net_clustering import net_clustering
from evenmatch.measures.notes import notes_on
from evenmatch.measures.projection import Gallery, gallery_sizes, projected_fpir
from evenmatch.measures.resampling import Resampling
from evenmatch.measures.variables import AUDIT, VARIABLES
from evenmatch.measures.verification import Point, Verification
from evenmatch.measures.view import View, stack
from evenmatch.scoring.cosines import Cosines
from evenmatch.scoring.reductions import ORIGINAL, Scores
from evenmatch.scoring.searches import RANKS
from evenmatch.workers import Workers

MOST_RESAMPLES = 100_000


@dataclass(frozen=True)
class Settings:
    alpha: float = 1.0
    beta: float = 0.0
    resamples: int = 1000
    seed: int = 0
    gallery: Gallery = None

    def __post_init__(self) -> None:
        if not 0 <= self.alpha <= 1 or not 0 <= self.beta < np.inf:
            raise InputError("alpha lies between 0 and 1, and beta is 0 or more.")
        if not all(isinstance(x, int | np.integer) and x >= 0 for x in (self.resamples, self.seed)):
            raise InputError("resamples and seed are whole numbers, 0 or more.")
        if self.resamples > MOST_RESAMPLES:
            raise InputError(
                f"{self.resamples:,} resamples is past the limit of {MOST_RESAMPLES:,}."
            )


def measure(
    scores: Scores,
    settings: Settings,
    *,
    cosines: Mapping[str, Cosines] | None = None,
    assessment: enrolment.Assessment | None = None,
    workers: Workers | None = None,
) -> xr.Dataset:
    """Every statistic, for each variant, subset and operating point. See `variables.VARIABLES`."""
    population = scores.population
    resampling = Resampling(settings.resamples, settings.seed, workers or Workers())
    sizes = gallery_sizes(settings.gallery, population)
    weights, subsets = Weights(settings.alpha, settings.beta), range(len(population.subsets))

    def of_subset(subset: int) -> Values:
        """Each variant in turn, since its changes are measured from the original's replicates."""
        original: tuple[list[Point], Estimates] | None = None
        by_variant = []
        for name, reductions in scores.variants.items():
            view = View(scores, reductions, subset)
            points = Verification(view, weights, resampling).points(
                original[0] if original else None
            )
            clustering = net_clustering(view, (cosines or {}).get(name), resampling)
            original = original or (points, clustering)
            clustered = clustering.values | clustering.change_of_summary(
                original[1], "net_clustering"
            )
            by_variant.append(_of_view(view, points, clustered, sizes, assessment, resampling))
        return stack(by_variant)

    values = stack([of_subset(subset) for subset in subsets], axis=1)
    values |= enrolment.enrolment_rates(scores, assessment, resampling)
    values["threshold"][..., len(scores.points.targets) :] = scores.points.thresholds
    if scores.fold_accuracy is not None:
        values["fold_accuracy"] = scores.fold_accuracy
    attrs: dict[str, Any] = {
        "score_scale": scores.scale.name,
        "match_rule": "score > threshold" if scores.scale.sign > 0 else "distance < threshold",
        "names_subjects": scores.names_subjects,
        "is_directed": View(scores, scores.variants[ORIGINAL], 0).is_directed,
        "by": list(population.levels),
        "alpha": settings.alpha,
        "beta": settings.beta,
        "resamples": int(settings.resamples),
        "seed": int(settings.seed),
        "notes": notes_on([View(scores, scores.variants[ORIGINAL], subset) for subset in subsets]),
    }
    if sizes is not None:
        attrs["gallery"] = dict(zip(population.cohorts, sizes.tolist(), strict=True))
    results = _dataset(values, scores, assessment, attrs)
    # The user's own thresholds keep their places.
    return results.roll({AUDIT[2]: -1}, roll_coords=True) if scores.points.is_matched else results


def _of_view(
    view: View,
    points: list[Point],
    clustering: Values,
    sizes: np.ndarray | None,
    assessment: enrolment.Assessment | None,
    resampling: Resampling,
) -> Values:
    population = view.population
    values = distributions.distributions(view)
    values |= ks_tests(view, values, resampling) | {
        "subjects": population.subjects_per_cohort(view.members),
        "samples": np.bincount(population.cohort[view.members], minlength=view.cohorts),
        "is_summarised": view.is_summarised,
    }
    searches = view.reductions.searches and identification.Identification(
        view, view.reductions.searches
    )
    values |= searches.whatever_the_threshold() if searches else {}
    failures, by_point = failed_comparisons(view, resampling), []
    for place, point in enumerate(points):
        threshold = float(point.values["threshold"])
        at = point.values | clustering | failures | {"d_prime": values["d_prime"]}
        at |= distributions.own_thresholds(view, place, at["fnmr"])
        at |= searches.at(threshold) if searches else {}
        at |= {} if sizes is None else projected_fpir(view, at, sizes)
        at |= (
            {} if assessment is None else enrolment.discarding(view, threshold, assessment.quality)
        )
        if np.isnan(threshold):
            at |= {
                n: v * np.nan
                for n, v in at.items()
                if VARIABLES[n].needs_threshold and v.dtype != bool
            }
            at["has_empty_cell"] = np.asarray(False)
        by_point.append(at)
    return values | stack(by_point)


def _dataset(
    values: Values, scores: Scores, assessment: enrolment.Assessment | None, attrs: dict[str, Any]
) -> xr.Dataset:
    population, points, sign = scores.population, scores.points, scores.scale.sign
    counts = values["pooled_nonmated_histogram"] + values["pooled_mated_histogram"]
    used_bins = np.flatnonzero(counts.sum(axis=(0, 1)))
    shown = slice(used_bins[0], used_bins[-1] + 2)
    levels = [
        f"{column}: {name}"
        for column, names in population.levels.items()
        for name in dict.fromkeys(names)
    ]
    words = {
        AUDIT[0]: list(scores.variants),
        AUDIT[1]: list(population.subsets),
        AUDIT[2]: [
            f"FMR of threshold {points.thresholds[0]:.10g}" if points.is_matched else f"FMR {t:g}"
            for t in points.targets
        ]
        + [f"threshold {sign * t:.10g}" for t in points.thresholds],
        **dict.fromkeys(
            ["cohort", "other_cohort", "probe_cohort", "reference_cohort"], population.cohorts
        ),
        **dict.fromkeys(["level", "probe_level", "reference_level"], levels),
        "check": [] if assessment is None else list(assessment.checks.columns),
    }
    coords: dict[str, Any] = {dim: np.array(names, object) for dim, names in words.items()} | {
        "score": sign * scores.scale.edges[:: distributions.COARSENING][shown],
        "rank": list(RANKS),
        "discard": enrolment.DISCARDS,
    }
    variables = {}
    for name, spec in VARIABLES.items():
        if name in values:
            array = values[name][..., shown] if "score" in spec.dims else values[name]
            variables[name] = (
                spec.dims,
                sign * array if spec.is_score else array,
                {"long_name": spec.meaning},
            )
    used = {dim for dims, *_ in variables.values() for dim in dims}
    coords = {dim: coords[dim] for dim in coords if dim in used}
    coords["target_fmr"] = (AUDIT[2], [*points.targets, *[np.nan] * len(points.thresholds)])
    return xr.Dataset(variables, coords, attrs)
