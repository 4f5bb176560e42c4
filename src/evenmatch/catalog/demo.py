"""Generated rallies, with planted cohort structure and quality that differs between cohorts."""

from pathlib import Path

import numpy as np
import pandas as pd

from evenmatch.catalog.plans import CATALOG
from evenmatch.errors import InputError
from evenmatch.storage import files

_DIMENSIONS, _SUBJECTS_A_COHORT = 128, 150
# How strongly each cohort's faces resemble one another, and how often its photos are poor.
_COHORTS = {
    ("north", "female"): (3.3, 0.3),
    ("north", "male"): (2.5, 0.25),
    ("south", "female"): (1.9, 0.12),
    ("south", "male"): (1.5, 0.1),
}
# For each matcher: how much of that resemblance it sees, and its noise.
_MATCHERS = {"alpha": (1.25, 1.0), "beta": (0.4, 1.15)}
_CATALOG = """\
# Synthetic data, written by `evenmatch demo`.
output: ..
datasets:
  synthetic-spring:
    manifest: spring.csv
    embeddings: {alpha: spring.alpha.npy, beta: spring.beta.npy}
    synthetic: true
  synthetic-autumn:
    manifest: autumn.csv
    embeddings: {alpha: autumn.alpha.npy, beta: autumn.beta.npy}
    synthetic: true
studies:
  synthetic-demo:
    datasets: [synthetic-autumn]
    fit: synthetic-spring
    by: [region, gender]
    fmr: 0.001
    limits: {fmr_ratio: 1.5}
    resamples: 250
"""


def write_demo(folder: Path) -> Path:
    """Write two rallies that share no subject, and return the path of their catalog."""
    catalog = folder / CATALOG
    is_ours = catalog.is_file() and catalog.read_text() == _CATALOG
    if not is_ours and files.listing(str(folder)):
        raise InputError(f"{folder} holds files that the demo did not write. Name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    catalog.write_text(_CATALOG)
    random = np.random.default_rng(0)
    traits = np.linalg.qr(random.normal(size=(_DIMENSIONS, len(_COHORTS))))[0].T
    for season in ("spring", "autumn"):
        by_matcher, labels = _rally(season, traits, random)
        for matcher, embeddings in by_matcher.items():
            np.save(folder / f"{season}.{matcher}.npy", embeddings)
        labels.to_csv(folder / f"{season}.csv", index=False)
    return catalog


def _rally(
    season: str, traits: np.ndarray, random: np.random.Generator
) -> tuple[dict[str, np.ndarray], pd.DataFrame]:
    likeness, poor_share = np.array(list(_COHORTS.values())).T
    cohort = np.repeat(np.arange(len(_COHORTS)), _SUBJECTS_A_COHORT)
    faces = random.normal(size=(len(cohort), _DIMENSIONS))
    subject = np.repeat(np.arange(len(cohort)), random.integers(2, 6, len(cohort)))
    is_poor, by_matcher = random.random(len(subject)) < poor_share[cohort[subject]], {}
    for name, (seen, noisiness) in _MATCHERS.items():
        noise = np.where(is_poor, 1.45, 0.75)[:, None] * random.normal(
            size=(len(subject), _DIMENSIONS)
        )
        own = faces + seen * (traits * likeness[:, None])[cohort]
        by_matcher[name] = (own[subject] + noisiness * noise).astype(np.float32)
        by_matcher[name][random.random(len(subject)) < 0.005] = np.nan  # failures to enrol
    labels = pd.DataFrame(np.array(list(_COHORTS))[cohort[subject]], columns=["region", "gender"])
    labels.insert(0, "subject", [f"synthetic-{season}-{one:03d}" for one in subject])
    return by_matcher, labels
