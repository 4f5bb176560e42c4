"""Each statistic against its definition, worked out from the whole score matrix."""

import itertools

import numpy as np
import pytest
from scipy import stats

import evenmatch as em
import oracle
from evenmatch.measures.fairness import gini
from evenmatch.measures.resampling import Draws
from simulation import damping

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
        """Of the pairs with a sample on each side, before other cells widen the upper end."""
        of_subject = np.eye(self.subject.max() + 1)[self.subject]
        compared = (np.outer(left, right) | np.outer(right, left)) & ~self.is_mated
        m, e = (
            of_subject.T @ x @ of_subject
            for x in (compared, compared & (self.scores > self.threshold))
        )
        trials, p = m.sum() / 2, e.sum() / m.sum()
        d = e - p * m
        own, shared = (d**2).sum() / 2, d.sum(axis=1) / (1 - m.sum(axis=1) / trials)
        low, high = (
            max(own, shared @ shared - own),
            max(own, shared @ shared) + 2 * shared.max() ** 2,
        )
        return interval(p, trials, (low, high), (m**2).sum() / m.sum())


def interval(p, trials, variances, cluster):
    ends = []
    for side, variance in enumerate(variances):
        share = (p * trials + side * cluster) / (trials + cluster)
        size = (
            share * (1 - share) * (trials + cluster) ** 2 / (variance + (cluster * (side - p)) ** 2)
        )
        size = min(size, trials)
        ends.append(
            stats.beta.ppf([0.025, 0.975][side], p * size + side, (1 - p) * size + 1 - side)
        )
    return ends


def test_fmr_intervals(case):
    for a, b in itertools.product(range(3), repeat=2):
        low, high = case.fmr_interval(case.cohort == a, case.cohort == b)
        assert case.audit["fmr_low"][a, b] == pytest.approx(low)
        assert high * (1 - 1e-9) <= case.audit["fmr_high"][a, b] < 1.5 * high
    everyone = case.cohort >= 0
    found = [case.audit["pooled_fmr_low"], case.audit["pooled_fmr_high"]]
    assert found == pytest.approx(case.fmr_interval(everyone, everyone))


def test_with_roles_each_direction_has_its_own_interval():
    embeddings, labels = oracle.people(3, cohorts=(60, 45), images=(2, 5), pull=[0.7, 0.3])
    is_probe = labels["subject"].duplicated().to_numpy()
    labels["role"] = np.where(is_probe, "probe", "reference")
    audit = oracle.one(em.audit(embeddings, labels, by="group", roles="role", target_fmr=0.05))
    case = Case(audit, embeddings, *(labels[x].factorize()[0] for x in ("subject", "group")))
    for a, b in itertools.product(range(2), repeat=2):
        low, _ = case.fmr_interval(is_probe & (case.cohort == a), ~is_probe & (case.cohort == b))
        assert audit["fmr_low"][a, b] == pytest.approx(low)
    assert audit["fmr"][0, 1] != audit["fmr"][1, 0]
    assert audit["garbe"] == pytest.approx(gini(audit["fmr"].values.ravel()))


def test_marginal_tables(case):
    cell = case.audit.sel(
        probe_level="side: right", reference_level="side: right", level="side: right"
    )
    low, _ = case.fmr_interval(case.cohort > 0, case.cohort > 0)
    assert cell["marginal_fmr_low"] == pytest.approx(low)
    assert cell["marginal_false_nonmatches"] == case.audit["false_nonmatches"][1:].sum()


def test_fnmr_intervals(case):
    for cohort in range(3):
        pairs = case.is_upper & case.is_mated & (case.cohort == cohort)
        m, e = (
            np.bincount(case.subject, x.sum(axis=1))
            for x in (pairs, pairs & (case.scores <= case.threshold))
        )
        variance = ((e - m * (e.sum() - e) / (m.sum() - m)) ** 2).sum()
        expected = interval(e.sum() / m.sum(), m.sum(), [variance] * 2, m @ m / m.sum())
        found = case.audit.isel(cohort=cohort)
        assert [found["fnmr_low"], found["fnmr_high"]] == pytest.approx(expected)
        assert found["subject_fnmr"] == pytest.approx((e[m > 0] / m[m > 0]).mean())


def test_the_cost_rests_on_halves_that_each_pick_their_threshold_anew():
    embeddings, labels = oracle.people(3, cohorts=(60, 45, 50), images=(1, 5), noise=0.9)
    transform, subject = damping(16, 3), labels["subject"].factorize()[0]
    options = {"by": "group", "target_fmr": TARGET, "resamples": 100}
    found = oracle.one(em.audit(embeddings, labels, transform=transform, **options), "erase")
    is_mated = np.triu(subject[:, None] == subject, 1)
    is_nonmated = np.triu(subject[:, None] != subject)
    sides = [oracle.cosines(x) for x in (embeddings, transform(embeddings, ignore_budget=True))]

    def fnmrs(is_kept):
        both = np.outer(is_kept[subject], is_kept[subject])
        thresholds = [oracle.threshold_for(x[is_nonmated & both], TARGET) for x in sides]
        return [(x[is_mated & both] <= t).mean() for x, t in zip(sides, thresholds, strict=True)]

    before, after = fnmrs(np.ones(155, bool))
    halves = np.array([fnmrs(kept) for kept in Draws(0, 0, 100).halves(155).T.astype(bool)])
    assert found["fnmr_cost"] == pytest.approx(after / before)
    # At either end of Fieller's interval, after - end x before is 1.96 standard errors from 0.
    for end in (found["fnmr_cost_low"].item(), found["fnmr_cost_high"].item()):
        error = (halves[:, 1] - end * halves[:, 0]).std(ddof=1)
        assert abs(after - end * before) == pytest.approx(1.96 * error, rel=0.15)
        assert abs(after - end * before) > 1.96 * error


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
        # Each gallery sample stays with the chance that leaves 7, 3 and 0 of the three cohorts.
        stays = (np.array([7, 3, 0]) / np.bincount(case.cohort[gallery]))[case.cohort[gallery]]
        is_clear = np.where(others > case.threshold, 1 - stays, 1).prod(axis=1)
        assert found["projected_fpir"] == pytest.approx(1 - is_clear[probes].mean())


def test_net_clustering_is_equation_2(case):
    unit = case.embeddings / np.linalg.norm(case.embeddings, axis=1, keepdims=True)
    u, sigma, _ = np.linalg.svd(unit.astype(float), full_matrices=False)
    within = sum(u[case.cohort == c].var(axis=0) * (case.cohort == c).sum() for c in range(3))
    index, variance = 1 - within / (len(u) * u.var(axis=0)), (u * sigma).var(axis=0)
    assert case.audit["net_clustering"] == pytest.approx(
        (variance * index).sum() / variance.sum(), rel=1e-5
    )
