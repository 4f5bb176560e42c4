"""Reductions, to the store and back."""

from dataclasses import asdict, fields

import numpy as np

from evenmatch.population import Population
from evenmatch.scoring.reductions import Pairs, Reductions, Scale, Scores, Searches
from evenmatch.scoring.thresholds import OperatingPoints
from evenmatch.storage.datasets import load_stage, save_stage

_PEOPLE = (
    "subject",
    "subject_ids",
    "subject_cohort",
    "is_enrolled",
    "is_compliant",
    "is_reference",
)
_ARRAYS = ("histogram", "moments", "floor", "threshold", "cohort_threshold")
_OF_A_LIST = ("comparisons", "probe_comparisons", "failed", "failed_to_enrol", "fold_accuracy")
_PAIRS = ("mated", "tail", "spots")
_SEARCHES = [field.name for field in fields(Searches)]


def save_scores(scores: Scores, location: str) -> None:
    population, variants = scores.population, list(scores.variants.values())
    arrays = {name: getattr(population, name) for name in _PEOPLE}
    arrays |= {name: getattr(scores, name) for name in _OF_A_LIST}
    arrays |= {name: [getattr(one, name) for one in variants] for name in _ARRAYS}
    if variants[0].searches:
        arrays |= {name: [getattr(one.searches, name) for one in variants] for name in _SEARCHES}
    for name in _PAIRS:
        parts = [getattr(one, name) for one in variants]
        joined = parts[0] if len(parts) == 1 else Pairs.join(parts)
        arrays[f"{name}_count"], arrays[f"{name}_score"] = list(map(len, parts)), joined.score
        arrays[f"{name}_rows"] = [joined.probe, joined.reference]
    attrs = {
        "variants": list(scores.variants),
        "cohorts": list(population.cohorts),
        "levels": [[column, list(names)] for column, names in population.levels.items()],
        "population_notes": list(population.notes),
        "points": [scores.points.targets, scores.points.thresholds],
        "is_matched": scores.points.is_matched,
        "scale": asdict(scores.scale),
        "names_subjects": scores.names_subjects,
        "notes": list(scores.notes),
    }
    save_stage("scores", location, arrays, attrs)


def load_scores(location: str) -> Scores:
    arrays, attrs = load_stage("scores", location)

    def pairs(name: str, variant: int) -> Pairs:
        ends = np.cumsum([0, *arrays[f"{name}_count"]])
        probe, reference = arrays[f"{name}_rows"]
        return Pairs(probe, reference, arrays[f"{name}_score"])[ends[variant] : ends[variant + 1]]

    def reductions(variant: int) -> Reductions:
        found = [arrays[name][variant] for name in _SEARCHES if name in arrays]
        return Reductions(
            **{name: arrays[name][variant] for name in _ARRAYS},
            mated=pairs("mated", variant),
            tail=pairs("tail", variant),
            spots=pairs("spots", variant),
            searches=Searches(*found) if found else None,
        )

    population = Population(
        **{name: arrays[name] for name in _PEOPLE if name in arrays},
        cohorts=attrs["cohorts"],
        levels=dict(attrs["levels"]),
        notes=attrs["population_notes"],
    )
    targets, thresholds = map(tuple, attrs["points"])
    return Scores(
        population,
        OperatingPoints(targets, thresholds, is_matched=attrs.get("is_matched", False)),
        Scale(**attrs["scale"]),
        {name: reductions(place) for place, name in enumerate(attrs["variants"])},
        names_subjects=attrs["names_subjects"],
        notes=attrs["notes"],
        **{name: arrays[name] for name in _OF_A_LIST if name in arrays},
    )
