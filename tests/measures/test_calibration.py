"""Seeded simulations: intervals cover, and tests reject, as often as they claim."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evenmatch as em
import oracle

EFFECTS = {
    "normal": lambda rng, shape: rng.normal(0.3, 0.12, shape),
    "skewed": lambda rng, shape: rng.gamma(2, 0.12, shape),
}


def rally(rng, subjects=150, images=4, effect="skewed"):
    """Subjects differ in how common their faces are, and in how well they photograph."""
    commonness, noise = EFFECTS[effect](rng, (subjects, 1)), rng.uniform(0.4, 1.3, (subjects, 1))
    faces = rng.normal(size=(subjects, 48)) + commonness
    subject = np.repeat(np.arange(subjects), images)
    embeddings = faces[subject] + noise[subject] * rng.normal(size=(len(subject), 48))
    labels = {"subject": subject, "group": np.array(list("ab"))[subject % 2]}
    return embeddings, pd.DataFrame(labels)


# A rally may hold none of a skewed effect's rare subjects, and then its interval is too low.
# docs/metrics.md states that limit.
@pytest.mark.parametrize(("effect", "least"), [("normal", 0.9), ("skewed", 0.87)])
def test_intervals_cover_where_binomial_ones_fail(effect, least):
    rng = np.random.default_rng(0)
    truth = oracle.one(em.audit(*rally(rng, 30_000, 2, effect), target_fmr=1e-3, resamples=0))
    covered = {"fmr": [], "fnmr": [], "binomial": []}
    for _ in range(600):
        audit = em.audit(*rally(rng, effect=effect), threshold=truth["threshold"], resamples=0)
        for name in ("fmr", "fnmr"):
            low, high = audit[f"{name}_low"].item(), audit[f"{name}_high"].item()
            covered[name].append(low <= truth[name].item() <= high)
        naive = stats.binomtest(audit["false_matches"].item(), audit["nonmated_pairs"].item())
        low, high = naive.proportion_ci(method="wilson")
        covered["binomial"].append(low <= 1e-3 <= high)

    coverage = {name: np.mean(hits) for name, hits in covered.items()}
    print(coverage)
    assert coverage["fmr"] >= least
    assert coverage["fnmr"] >= 0.9
    assert coverage["binomial"] < 0.75


def test_random_labels_are_rejected_at_the_nominal_rate():
    rng = np.random.default_rng(1)
    audits = [
        oracle.one(em.audit(*rally(rng), by="group", target_fmr=1e-3, resamples=99))
        for _ in range(200)
    ]

    def rejected(name):
        return np.mean([audit[f"{name}_p_value"].max() <= 0.05 for audit in audits])

    names = ["garbe", "fdr", "ineq", "ineq_within", "fmr_spread", "fnmr_spread", "net_clustering"]
    print({name: rejected(name) for name in [*names, "ks_nonmated", "ks_mated"]})
    for name in names:
        assert rejected(name) == pytest.approx(0.05, abs=0.04), name
    assert rejected("ks_nonmated") <= 0.08
    assert rejected("ks_mated") <= 0.08


def test_results_follow_the_seed_and_not_the_row_order():
    embeddings, labels = oracle.people(0, images=1, cohorts=(200, 200))
    order = np.random.default_rng(0).permutation(len(labels))
    first = em.audit(embeddings, labels, by="group", resamples=200)
    again = em.audit(embeddings[order], labels.iloc[order], by="group", resamples=200, threads=1)
    other = em.audit(embeddings, labels, by="group", resamples=200, seed=1)

    for name in ("garbe_low", "ineq_high", "garbe_chance", "fdr_p_value", "ks_nonmated_p_value"):
        np.testing.assert_array_equal(first[name], again[name])
    assert first["garbe_chance"].item() != other["garbe_chance"].item()
