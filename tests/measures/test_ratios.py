"""Ratios and the worst-cohort threshold, against their definitions and RFW's published counts."""

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import evenmatch as em
import oracle
from evenmatch.measures.intervals import Rate
from evenmatch.measures.ratios import over_overall
from evenmatch.verdicts.wording import Slice

COUNTS = st.lists(st.tuples(st.integers(0, 40), st.integers(40, 10**6)), min_size=2, max_size=6)


@given(COUNTS)
def test_a_ratio_lies_within_its_ends_and_what_its_share_allows(counts):
    errors, trials = np.array(counts, float).T
    value, low, high = over_overall(Rate.of_independent(errors, trials), trials)
    assert (low[errors == 0] == 0).all()
    assert (high <= trials.sum() / trials * (1 + 1e-9)).all()
    if errors.any():
        np.testing.assert_allclose(value, errors / trials / (errors.sum() / trials.sum()))
        assert ((low <= value + 1e-9) & (value <= high + 1e-9)).all()


def test_ratios_follow_their_definitions():
    embeddings, labels = oracle.people(
        0, cohorts=(90, 30, 30, 90, 20), pull=[0.6, 0.5, 0.3, 0.2, 0]
    )
    cohort = labels["group"].factorize()[0]
    labels["race"] = np.array(["a", "a", "b", "b", ""])[cohort]
    labels["sex"] = np.array(["f", "m", "f", "m", "f"])[cohort]
    audit = Slice(em.audit(embeddings, labels, by=["race", "sex"], target_fmr=0.003))

    made, of = (audit[name].diagonal()[:4] for name in ("false_matches", "nonmated_pairs"))
    np.testing.assert_allclose(audit["fmr_ratio"][:4], made / of / (made.sum() / of.sum()))
    np.testing.assert_allclose(audit["fnmr_ratio"], audit["fnmr"] / audit["pooled_fnmr"])
    by_sex = Slice(
        em.audit(embeddings[cohort < 4], labels[cohort < 4], by="sex", threshold=audit["threshold"])
    )
    female, male = (list(audit["level"]).index(f"sex: {one}") for one in "fm")
    np.testing.assert_allclose(audit["marginal_fmr_ratio"][[female, male]], by_sex["fmr_ratio"])

    # Mantel and Haenszel's, over the two races.
    both = of[[0, 2]] + of[[1, 3]]
    expected = (made[[0, 2]] * of[[1, 3]] / both).sum() / (made[[1, 3]] * of[[0, 2]] / both).sum()
    assert audit["fmr_factor_ratio"][female, male] == pytest.approx(expected)
    assert audit["fmr_factor_ratio"][male, female] == pytest.approx(1 / expected)
    assert np.isnan(audit["fmr_factor_ratio"][female, 0])
    assert expected < by_sex["fmr"][0, 0] / by_sex["fmr"][1, 1] / 1.15

    fnmr = audit["fnmr"][:4]
    assert audit["fnmr_gini"] == pytest.approx(np.abs(fnmr[:, None] - fnmr).sum() / 6 / fnmr.sum())
    assert audit["fnmr_max_over_geomean"] == pytest.approx(fnmr.max() / fnmr.prod() ** 0.25)


@pytest.mark.parametrize("sign", [1, -1])
def test_at_the_worst_cohorts_threshold_none_is_over_the_target(sign):
    embeddings, labels = oracle.people(0, cohorts=(80, 50, 40), pull=[0.2, 0.7, 0.4])
    scores, options = oracle.cosines(embeddings), {"by": "group", "target_fmr": 0.002}
    if sign > 0:
        plain, both = (em.audit(embeddings, labels, worst_cohort=x, **options) for x in (0, 1))
    else:
        options |= {"distances": True}
        plain, both = (em.audit_scores(-scores, labels, worst_cohort=x, **options) for x in (0, 1))

    subject, group = (labels[name].to_numpy(str) for name in ("subject", "group"))
    is_nonmated = np.triu(subject[:, None] != subject)
    within = [np.sort(scores[is_nonmated & np.outer(group == g, group == g)]) for g in {*group}]
    threshold = max(one[-1 - len(one) // 500] for one in within)
    fnmr = (scores[np.triu(subject[:, None] == subject, 1)] <= threshold).mean()
    worst, usual = Slice(both), Slice(plain)
    assert both["operating_point"].values.tolist() == ["worst-cohort FMR 0.002", "FMR 0.002"]
    assert [worst["threshold"], usual["worst_cohort_threshold"]] == pytest.approx(
        [sign * threshold] * 2
    )
    assert (
        worst["pooled_fnmr"] == usual["pooled_fnmr_at_worst_cohort"] == fnmr > usual["pooled_fnmr"]
    )
    assert worst["pooled_fmr"] == usual["pooled_fmr_at_worst_cohort"]
    assert 0.0019 < worst["fmr"].diagonal().max() <= 0.002
    xr.testing.assert_equal(both.isel(operating_point=[1]), plain)
    with pytest.raises(em.InputError, match="set for a target"):
        em.audit(embeddings, labels, threshold=0.3, worst_cohort=True)


def test_krishnapriyas_result_on_rfw(data):
    files = data / "rfw/scores.parquet", data / "rfw/manifest.csv"
    audit = Slice(em.audit_scores(*files, by="race", target_fmr=1e-3, resamples=0))
    assert audit["threshold"] == pytest.approx(0.3716244, abs=1e-7)
    assert audit["false_matches"].diagonal().tolist() == [577, 393, 15, 64]
    assert audit["nonmated_pairs"].diagonal().tolist() == [185555, 119544, 107896, 52035]
    assert audit["false_nonmatches"].tolist() == [532, 798, 645, 567]
    assert audit["mated_pairs"].tolist() == [8487, 9244, 7868, 8286]
    assert audit["fnmr_at_cohort_threshold"].round(3).tolist() == [0.107, 0.151, 0.045, 0.072]
    assert audit["is_ranked_differently"]
