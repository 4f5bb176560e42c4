"""The audit's definitions as plain double loops in float64, and data to try them on."""

import itertools
import math
from collections import Counter
from fractions import Fraction

import numpy as np
import pandas as pd


def people(seed, *, cohorts=(30, 20), images=3, dimensions=16, pull=0.4, noise=0.6):
    """Embeddings and labels. `images` is one count for all subjects, or a (least, most) range."""
    rng = np.random.default_rng(seed)
    cohort = np.repeat(np.arange(len(cohorts)), cohorts)
    counts = rng.integers(*images, len(cohort), endpoint=True) if np.ndim(images) else images
    subject = np.repeat(np.arange(len(cohort)), counts)
    centres = rng.normal(size=(len(cohorts), dimensions)) * np.reshape(pull, (-1, 1))
    faces = rng.normal(size=(len(cohort), dimensions)) + centres[cohort]
    embeddings = faces[subject] + noise * rng.normal(size=(len(subject), dimensions))
    labels = {
        "subject": [f"{seed}-{s:05d}" for s in subject],
        "group": [f"g{c:02d}" for c in cohort[subject]],
    }
    return embeddings.astype(np.float32), pd.DataFrame(labels)


def cosines(embeddings):
    unit = embeddings.astype(float)
    unit = unit / np.linalg.norm(unit, axis=1, keepdims=True)
    return np.round(unit @ unit.T, 12)  # equal scores stay equal


def all_pairs(rows):
    return list(itertools.combinations(rows, 2))


def threshold_for(nonmated, target):
    allowed = math.floor(Fraction(str(target)) * len(nonmated))
    return sorted(nonmated, reverse=True)[allowed] if allowed else math.nan


def counts(scores, labels, pairs, *, target=None, threshold=None, has_roles=False):
    subject, group = labels["subject"].tolist(), labels["group"].tolist()
    if threshold is None:
        threshold = threshold_for(
            [scores[i, j] for i, j in pairs if subject[i] != subject[j]], target
        )
    found = {
        name: Counter()
        for name in ("false_matches", "nonmated_pairs", "false_nonmatches", "mated_pairs")
    }
    for i, j in pairs:
        if subject[i] == subject[j]:
            found["mated_pairs"][group[i],] += 1
            found["false_nonmatches"][group[i],] += int(scores[i, j] <= threshold)
        else:
            for cell in {(group[i], group[j]), (group[i], group[j])[:: 1 if has_roles else -1]}:
                found["nonmated_pairs"][cell] += 1
                found["false_matches"][cell] += int(scores[i, j] > threshold)
    return threshold, found


def assert_counts(audit, threshold, expected):
    np.testing.assert_allclose(audit["threshold"], threshold, atol=1e-9)
    for name, by_cell in expected.items():
        for cell in itertools.product(audit["cohort"].values, repeat=audit[name].ndim):
            if math.isnan(threshold) and name.startswith("false"):
                assert np.isnan(audit[name].loc[cell])
            else:
                assert audit[name].loc[cell] == by_cell[cell], (name, cell)


def one(results, variant="original", subset="all", point=0):
    return results.sel(variant=variant, subset=subset).isel(operating_point=point)
