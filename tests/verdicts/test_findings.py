"""The first screen, on inputs that invite a wrong conclusion."""

import numpy as np
import pandas as pd
import pytest

import evenmatch as em
import oracle
from evenmatch.verdicts.findings import findings
from evenmatch.verdicts.wording import Slice
from rallies import real

BY = ["race", "gender"]


def headlines(results):
    return [one.headline for one in findings(results)]


def test_findings_tell_a_differential_from_noise():
    unfair, fair = (
        em.audit(*oracle.people(1, cohorts=(150, 150), dimensions=32, pull=pull), by="group")
        for pull in ([0.6, 0.1], 0)
    )
    found, audit = findings(unfair)[0], oracle.one(unfair)
    assert found.headline.startswith("False matches fall hardest on g00")
    assert f"({int(audit['false_matches'][0, 0]):,} of 100,575 pairs; 95% interval" in found.detail
    assert "within chance" in findings(fair)[0].headline


def test_a_small_cohort_hides_no_differential(data):
    embeddings, labels = real(data, "utkface/validate")
    whole = em.audit(embeddings, labels, by=BY)
    audit = oracle.one(whole)
    assert audit["garbe_high"] - audit["garbe_low"] <= 0.15
    ends = f"{audit['ineq_within_low'].item():.0f} to {audit['ineq_within_high'].item():.0f}"
    assert headlines(whole)[0].endswith(f"17 times the rate of White male (95% interval {ends})")

    labels.loc[labels.query("race == 'White' and gender == 'male'").index[:12], "race"] = "Other"
    results = em.audit(embeddings, labels, by=BY)
    assert oracle.one(results)["fmr_p_value"] <= 0.001
    assert oracle.one(results)["garbe_low"] > 0.4
    assert headlines(results)[0].startswith("False matches fall hardest on Black female: 16 times")


def test_a_few_much_photographed_subjects_do_not_speak_for_their_cohort(data):
    results = em.audit(*real(data, "lfw/all"), by="gender")
    audit = oracle.one(results)
    assert audit["fnmr"][0] / audit["fnmr"][1] == pytest.approx(20, abs=0.5)
    assert audit["subject_fnmr"][0] / audit["subject_fnmr"][1] == pytest.approx(4.5, abs=0.06)
    assert (
        "per subject fall hardest on female: 4.5 times the rate of male (95%"
        in headlines(results)[1]
    )
    assert audit["fnmr_high"][1] > audit["subject_fnmr"][1]
    assert audit["fmr_p_value"] == audit["ineq_within_p_value"] == audit["fmr_spread_p_value"]
    assert audit["ks_mated_p_value"].isnull().all()
    assert "A few subjects hold most mated pairs of female, male" in " ".join(
        results.attrs["notes"]
    )


def test_no_errors_are_too_few_to_tell():
    results = em.audit(*oracle.people(0, dimensions=256, noise=0.1), by="group", threshold=0.8)
    audit = oracle.one(results)
    assert audit["pooled_false_matches"] == audit["pooled_false_nonmatches"] == 0
    assert ["too few to tell" in one for one in headlines(results)] == [True, True]
    assert audit[["fmr_p_value", "fnmr_p_value", "garbe", "ineq"]].to_dataarray().isnull().all()
    assert (audit["garbe_high"], audit["ineq_high"]) == (1, np.inf)


@pytest.mark.parametrize("pull", [[1.5, 0], [1.5, 1.5, 0]])
@pytest.mark.parametrize("resamples", [0, 200])
def test_an_empty_cell_never_reads_as_fair(pull, resamples):
    embeddings, labels = oracle.people(
        0, cohorts=[300] * len(pull), images=1, dimensions=64, pull=0
    )
    embeddings += np.array(pull)[np.arange(len(labels)) // 300, None]
    results = em.audit(embeddings, labels, by="group", target_fmr=2e-3, resamples=resamples)
    audit = oracle.one(results)
    assert audit["false_matches"][-1, -1] == 0 < 100 < audit["false_matches"][0, 0]
    assert audit["ineq_within"] > 20
    assert audit["max_over_geomean"] > 2
    assert Slice(results).summary("ineq_within").startswith(">")
    if resamples:
        assert 10 < audit["ineq_within_low"] <= audit["ineq_within"]
        assert audit["ineq_within_high"] == audit["max_over_geomean_high"] == np.inf
        assert "at least" in headlines(results)[0]


@pytest.fixture
def scored():
    """Every pair's score. Women's photos are the noisier."""
    embeddings, labels = oracle.people(2, cohorts=(100, 100), dimensions=32, pull=0, noise=0.55)
    labels = labels.replace({"group": {"g00": "women", "g01": "men"}})
    embeddings[:300] += 0.4 * np.random.default_rng(0).normal(size=(300, 32))
    i, j = np.triu_indices(600, 1)
    table = pd.DataFrame({"probe": i, "reference": j, "score": oracle.cosines(embeddings)[i, j]})
    return embeddings, labels, table


def test_declining_its_hard_pairs_does_not_turn_the_finding(scored):
    _, labels, table = scored
    honest = em.audit_scores(table, labels, by="group")
    before = oracle.one(honest)
    is_mated = table["probe"] // 3 == table["reference"] // 3
    is_hard = is_mated & (table["probe"] < 300) & (table["score"] <= before["threshold"].item())
    table.loc[is_hard, "score"] = np.nan
    mirrored = table.rename(columns={"probe": "reference", "reference": "probe"})
    results = em.audit_scores(pd.concat([table, mirrored]), labels, by="group")
    after = oracle.one(results)

    assert after["fnmr"].sel(cohort="women") == 0 < after["fnmr"].sel(cohort="men")
    assert after["failed_comparisons"].to_series().to_dict() == {"men": 0, "women": is_hard.sum()}
    for end in ("", "_low", "_high"):
        np.testing.assert_allclose(after[f"gfrr{end}"], before[f"fnmr{end}"])
    assert headlines(honest)[1].startswith("False non-matches fall hardest on women")
    assert headlines(results)[1].startswith(
        "False rejects, failures included, fall hardest on women"
    )
    assert headlines(results)[2].startswith("Failed mated comparisons fall hardest on women")


def test_declining_one_cohorts_false_matches_is_a_finding(scored):
    _, labels, table = scored
    is_hard = (table["reference"] < 300) & (table["probe"] // 3 != table["reference"] // 3)
    table.loc[is_hard & (table["score"] > 0.45), "score"] = np.nan
    said = headlines(em.audit_scores(table, labels, by="group"))
    assert said[2].startswith("Failed non-mated comparisons fall hardest on women")


def test_failures_to_enrol_are_a_finding_when_unequal_or_many(scored):
    embeddings, labels, _ = scored
    draws = np.random.default_rng(0).random(600)

    def audited(has_failed):
        return em.audit(np.where(has_failed[:, None], np.nan, embeddings), labels, by="group")

    has_failed = (draws < 0.41) & (np.arange(600) < 300)
    results = audited(has_failed)
    women = oracle.one(results).sel(cohort="women")
    left = 3 - has_failed[:300].reshape(100, 3).sum(axis=1)
    unscored = 300 - (left * (left - 1) // 2).sum()
    assert women["gfrr"] == pytest.approx((women["false_nonmatches"] + unscored) / 300)
    assert headlines(results)[2].startswith(
        f"Failures to enrol fall hardest on women: {has_failed.sum() / 300:.1%}"
    )
    assert headlines(audited(draws < 0.2))[2].startswith("Failures to enrol are many")
    assert len(headlines(audited(draws < 0.01))) == 2
    assert "women: 100%" in headlines(audited(np.arange(600) < 300))[2]


def test_samples_that_a_list_leaves_out_are_no_failures(scored):
    embeddings, labels, table = scored
    some = table.sample(200, random_state=0)
    for results in (
        em.audit(embeddings, labels, by="group", pairs=some, target_fmr=0.1),
        em.audit_scores(some, labels, by="group", target_fmr=0.1),
    ):
        assert results["failures_to_enrol"].sum() == 0
        assert "in no scored pair" in " ".join(results.attrs["notes"])


def test_placeholders_fail_to_enrol_and_leave_the_threshold_alone(data):
    embeddings, labels = real(data, "utkface/validate")
    is_held = np.arange(2000) % 20 == 0
    held, blank = (np.where(is_held[:, None], x, embeddings) for x in (embeddings.mean(0), np.nan))
    results, expected = (em.audit(x, labels, by=BY) for x in (held, blank))
    assert results.equals(expected)
    assert oracle.one(results)["threshold"] == pytest.approx(0.35, abs=0.005)
    assert "100 samples hold an embedding" in results.attrs["notes"][0]
    assert headlines(results)[0].startswith("False matches fall hardest on Black female")


def test_fpir_projected_onto_the_rallys_own_gallery_is_the_measured_one(data):
    embeddings, labels = real(data, "utkface/validate")
    whole = oracle.one(em.audit(embeddings, labels, by=BY, gallery=2000, resamples=0))
    assert whole["fpir"][0] == 0.942
    np.testing.assert_allclose(whole["projected_fpir"], whole["fpir"], atol=1e-9)

    options = {"by": BY, "threshold": whole["threshold"].item(), "gallery": 2000, "resamples": 0}
    half = oracle.one(em.audit(embeddings[::2], labels[::2], **options))
    assert (half["projected_fpir_low"] < whole["fpir"]).all()
    assert (half["projected_fpir_high"] > whole["fpir"]).all()
    np.testing.assert_allclose(half["projected_fpir"], whole["fpir"], atol=0.12)


def test_a_differential_shows_where_many_subjects_each_miss_a_few_of_many_pairs():
    embeddings, labels = oracle.people(0, cohorts=(40, 40), images=20, dimensions=64, pull=0)
    embeddings[:800] += 0.35 * np.random.default_rng(0).normal(size=(800, 64))
    results = em.audit(embeddings, labels, by="group", threshold=0.5)
    assert oracle.one(results)["fnmr"].max() < 0.03
    assert headlines(results)[1].startswith("False non-matches fall hardest on g00")
