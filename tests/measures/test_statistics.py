"""Each statistic against its definition, worked out from the whole score matrix."""

import itertools

import numpy as np
import pytest
from scipy import stats

import evenmatch as em
import oracle
from evenmatch.measures import inference
from evenmatch.measures.fairness import gini
from evenmatch.measures.resampling import Batch

TARGET = 0.02


@pytest.fixture(scope="module", params=["all", "compliant"])
def case(request):
    embeddings, labels = oracle.people(
        3, cohorts=(60, 45, 50), images=(1, 5), pull=[0.7, 0.3, 0.1], noise=0.9
    )
    labels["side"] = np.where(labels["group"] == "g00", "left", "right")
    labels["ok"] = np.where(np.random.default_rng(0).random(len(labels)) < 0.8, "yes", "no")
    results = em.audit(
        embeddings,
        labels,
        by=["group", "side"],
        target_fmr=TARGET,
        compliant="ok",
        resamples=100,
        gallery={"g00 left": 7, "g01 right": 3},
    )
    rows = np.flatnonzero((labels["ok"] == "yes") | (request.param == "all"))
    subject = labels["subject"].factorize()[0][rows]
    return Case(
        oracle.one(results, subset=request.param),
        embeddings[rows],
        subject,
        labels["group"].factorize()[0][rows],
    )


class Case:
    def __init__(self, audit, embeddings, subject, cohort):
        self.audit, self.embeddings, self.subject, self.cohort = audit, embeddings, subject, cohort
        self.scores = oracle.cosines(embeddings)
        self.threshold = float(audit["threshold"]) + 1e-12
        self.is_upper = np.triu(np.ones_like(self.scores, bool), 1)
        self.is_mated = subject[:, None] == subject

    def within(self, cohort, is_mated):
        inside = np.outer(self.cohort == cohort, self.cohort == cohort)
        return self.scores[self.is_upper & inside & (self.is_mated == is_mated)]

    def fmr_interval(self, left, right):
        of_subject = np.eye(self.subject.max() + 1)[self.subject]
        compared = (np.outer(left, right) | np.outer(right, left)) & ~self.is_mated
        m, e = (
            of_subject.T @ x @ of_subject
            for x in (compared, compared & (self.scores > self.threshold))
        )
        trials, p = m.sum() / 2, e.sum() / m.sum()
        d = e - p * m
        own = (d**2).sum() / 2
        variance = (own + max(0, (d.sum(axis=1) ** 2).sum() - 2 * own)) / trials**2
        return wilson(p, min(trials, p * (1 - p) / variance))


def wilson(p, n):
    z = stats.norm.ppf(0.975)
    return sorted(np.roots([1 + z * z / n, -2 * p - z * z / n, p * p]))


def test_fmr_intervals(case):
    for a, b in itertools.product(range(3), repeat=2):
        found = [case.audit[name][a, b] for name in ("fmr_low", "fmr_high")]
        assert found == pytest.approx(case.fmr_interval(case.cohort == a, case.cohort == b))
    everyone = case.cohort >= 0
    found = [case.audit["pooled_fmr_low"], case.audit["pooled_fmr_high"]]
    assert found == pytest.approx(case.fmr_interval(everyone, everyone))


def test_marginal_tables(case):
    cell = case.audit.sel(
        probe_level="side: right", reference_level="side: right", level="side: right"
    )
    found = [cell["marginal_fmr_low"], cell["marginal_fmr_high"]]
    assert found == pytest.approx(case.fmr_interval(case.cohort > 0, case.cohort > 0))
    assert cell["marginal_false_nonmatches"] == case.audit["false_nonmatches"][1:].sum()


def test_fnmr_intervals(case):
    for cohort in range(3):
        pairs = case.is_upper & case.is_mated & (case.cohort == cohort)
        m, e = (
            np.bincount(case.subject, x.sum(axis=1))
            for x in (pairs, pairs & (case.scores <= case.threshold))
        )
        p = e.sum() / m.sum()
        size = min(m.sum(), p * (1 - p) * m.sum() ** 2 / ((e - p * m) ** 2).sum())
        assert [case.audit["fnmr_low"][cohort], case.audit["fnmr_high"][cohort]] == pytest.approx(
            wilson(p, size)
        )


def test_the_bootstrap_picks_the_threshold_anew(case):
    replicates = []
    for kept in Batch(0, 0, 100).halves(155).T.astype(bool):
        pairs = case.is_upper & ~case.is_mated & np.outer(kept[case.subject], kept[case.subject])
        is_error = case.scores > oracle.threshold_for(case.scores[pairs], TARGET)
        of_cohort = np.eye(3)[case.cohort]
        errors, trials = (of_cohort.T @ (x | x.T) @ of_cohort for x in (pairs & is_error, pairs))
        replicates.append(gini((errors / trials).ravel()))
    low, median, high = inference.quantiles(np.array(replicates), [0.025, 0.5, 0.975])
    shift = float(case.audit["garbe"]) - median
    expected = [low + min(shift, 0), high + max(shift, 0)]
    assert [case.audit["garbe_low"], case.audit["garbe_high"]] == pytest.approx(expected)


def test_distributions(case):
    for cohort in range(3):
        found, mated, nonmated = (
            case.audit.isel(cohort=cohort),
            case.within(cohort, True),
            case.within(cohort, False),
        )
        d_prime = (mated.mean() - nonmated.mean()) / np.sqrt((mated.var() + nonmated.var()) / 2)
        own = oracle.threshold_for(nonmated, TARGET)
        edges = found["score"].values[:, None]
        grid = np.sort(np.append(mated, nonmated))[:, None]
        eer = np.maximum((nonmated > grid).mean(axis=1), (mated <= grid).mean(axis=1)).min()

        assert found["d_prime"] == pytest.approx(d_prime, rel=1e-5)
        assert found["cohort_threshold"] == pytest.approx(own, abs=1e-9)
        assert found["fnmr_at_cohort_threshold"] == (mated <= own).mean()
        assert found["fmr_curve"].values == pytest.approx(
            (nonmated >= edges).mean(axis=1), abs=3e-4
        )
        assert found["fnmr_curve"].values == pytest.approx((mated < edges).mean(axis=1))
        assert found["eer"] == pytest.approx(eer, abs=0.006)
        assert found["mated_low_tail"] == pytest.approx(
            np.quantile(mated, 0.01, method="inverted_cdf")
        )
        for kind, scores in (("mated", mated), ("nonmated", nonmated)):
            expected = stats.ks_2samp(scores, case.within(0, kind == "mated")).statistic
            assert found[f"ks_{kind}"][0] == pytest.approx(expected, abs=0.01)


def test_identification(case):
    gallery = np.unique(case.subject, return_index=True)[1]
    is_mate = case.is_mated[:, gallery]
    others = np.where(is_mate, -np.inf, case.scores[:, gallery])
    mate = case.scores[:, gallery][is_mate]
    rank = 1 + (others >= mate[:, None]).sum(axis=1)
    top = case.cohort[gallery][np.argsort(-others, axis=1)[:, :3]]
    for cohort in range(3):
        found, probes = case.audit.isel(cohort=cohort), case.cohort == cohort
        mated = probes & ~np.isin(np.arange(len(mate)), gallery)

        assert found["fpir"] == (others.max(axis=1) > case.threshold)[probes].mean()
        assert found["candidate_homogeneity"] == (top[probes] == cohort).mean()
        assert found["gallery_share"] == (case.cohort[gallery] == cohort).mean()
        for most in found["rank"].values:
            assert found["identification_rate"].sel(rank=most) == (rank <= most)[mated].mean()
            assert (
                found["fnir"].sel(rank=most)
                == ((rank > most) | (mate <= case.threshold))[mated].mean()
            )
        fmr = case.audit["fmr"][cohort].values
        assert found["projected_fpir"] == pytest.approx(1 - (1 - fmr[0]) ** 7 * (1 - fmr[1]) ** 3)


def test_net_clustering_is_equation_2(case):
    unit = case.embeddings / np.linalg.norm(case.embeddings, axis=1, keepdims=True)
    u, sigma, _ = np.linalg.svd(unit.astype(float), full_matrices=False)
    within = sum(u[case.cohort == c].var(axis=0) * (case.cohort == c).sum() for c in range(3))
    index, variance = 1 - within / (len(u) * u.var(axis=0)), (u * sigma).var(axis=0)
    assert case.audit["net_clustering"] == pytest.approx(
        (variance * index).sum() / variance.sum(), rel=1e-5
    )
