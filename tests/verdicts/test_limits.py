"""Limits get one of four verdicts, and only `met` ends a run with status 0."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import evenmatch as em
import oracle
from evenmatch.measures.intervals import Rate
from evenmatch.verdicts.limits import check_limits
from evenmatch.verdicts.wording import Slice
from rallies import INCOMING, dataset, real, save_rally, write_catalog, write_rally
from simulation import Design


def verdicts(folder="runs/s"):
    table = pd.read_csv(f"{folder}/tables/limits.csv", keep_default_na=False)
    return {f"{row.limit} {row.cohort}".strip(): row.verdict for row in table.itertuples()}


@given(st.sampled_from([0, 1e-6, 0.003, 0.5, 1]), *[st.floats(1.5, 1e9)] * 2)
def test_an_interval_gives_the_bounds_at_any_other_level(value, low_size, high_size):
    rate = Rate(*map(np.array, (value, low_size, high_size)))
    again = Rate.from_ends(rate.value, rate.low(), rate.high())
    if rate.low() > 1e-200 or not value:
        assert again.low(0.01) == pytest.approx(rate.low(0.01), rel=1e-3, abs=1e-12)
    assert again.high(0.05) == pytest.approx(rate.high(0.05), rel=1e-3)


def test_all_four_verdicts_reach_every_place(cli):
    limits = {"garbe": 0.99, "ineq_within": 2, "fmr": {"G01": 0.01, "g07": 0.01}}
    fnmr = em.audit(*write_rally("a", cohorts=(150, 150)), by="group")["fnmr"].values.ravel()[1]
    write_catalog({"a": dataset("a")}, limits=limits | {"fnmr": {"g01": float(fnmr)}})
    printed = cli("run", status=3)

    assert verdicts() == {
        "garbe": "met",
        "ineq_within": "not met",
        "fmr g01": "met",
        "fmr g07": "not measured",
        "fnmr g01": "undecided",
    }
    first_screen = Path("runs/s/report.html").read_text().partition("<figure>")[0]
    for said in ("met: GARBE", "not met: INEQ*", "not measured: FMR", "undecided: FNMR"):
        assert f"Limit {said}" in printed
        assert f"Limit {said}" in first_screen
    index = Path("runs/index.html").read_text()
    assert all(f": {one}." in index for one in verdicts().values())
    content = json.loads(Path("runs/s/results.json").read_text())
    assert [row["verdict"] for row in content["limits"]] == list(verdicts().values())
    assert len(content["breaches"]) == 1


@pytest.mark.parametrize(
    ("rally", "study", "expected"),
    [
        ({"images": 1}, {"limits": {"fnmr": 0.5}}, "not measured"),
        ({}, {"limits": {"garbe": 0.9}, "resamples": 0}, "undecided"),
        ({}, {"limits": {"fmr": 0.5, "garbe": 0.9}, "fmr": 1e-9}, "not measured"),
        ({"cohorts": [60], "pull": 0}, {"limits": {"ineq": 100}}, "not measured"),
    ],
)
def test_what_was_not_shown_does_not_pass(cli, rally, study, expected):
    write_rally("a", **rally)
    write_catalog({"a": dataset("a")}, **study)
    assert f"Limit {expected}" in cli("run", status=4)
    assert set(verdicts().values()) == {expected}


def test_a_cohort_that_wholly_fails_to_enrol_passes_nothing(cli):
    embeddings, labels = oracle.people(0, cohorts=(100, 100, 100), pull=0)
    limits = {"fmr": 0.05, "fnmr": 0.9, "garbe": 0.9}
    save_rally("a", embeddings, labels)
    write_catalog({"a": dataset("a")}, limits=limits)
    cli("run")

    embeddings[labels["group"] == "g02"] = np.nan
    save_rally("a", embeddings, labels)
    assert "Failures to enrol fall hardest on g02" in cli("run", status=4)
    unmet = {name for name, verdict in verdicts().items() if verdict != "met"}
    assert unmet == {"fmr g02", "fnmr g02", "garbe"}


def test_a_thousand_real_faces_show_that_a_limit_of_five_is_not_met(data):
    embeddings, labels = real(data, "utkface/validate")
    rows = labels["subject"].isin(
        pd.read_csv(data / "utkface/validate_images.csv", dtype=str)["subject"]
    )
    results = em.audit(embeddings[rows], labels[rows], by=["race", "gender"])
    [check] = check_limits(Slice(results), {"ineq_within": 5})
    assert (check.value, check.verdict) == (pytest.approx(308 / 23), "not met")


@pytest.mark.parametrize("kind", ["embeddings", "scores", "transform"])
def test_a_rally_that_drifts_is_judged_at_the_frozen_threshold(cli, kind):
    rallies = [oracle.people(seed, cohorts=(60, 60), dimensions=32, pull=0) for seed in (1, 2)]
    rallies[1][0][:, 8:] += 0.9  # a new camera makes all faces more alike
    i, j = np.triu_indices(360, 1)
    for k, (embeddings, labels) in enumerate(rallies):
        save_rally(f"in/{k}", embeddings, labels)
        scores = {"probe": i, "reference": j, "score": oracle.cosines(embeddings)[i, j]}
        pd.DataFrame(scores).to_csv(f"in/{k}/scores.csv", index=False)
    transform = em.fit(*oracle.people(0, dimensions=32), by="group", method="erase")
    transform.save("t.npz")
    listed = {"incoming": {"pattern": "in/*", "manifest": "manifest.csv", "scores": "scores.csv"}}
    in_use = {"transform": "t.npz"} if kind == "transform" else {}
    write_catalog(listed if kind == "scores" else INCOMING, limits={"fmr": 0.033}, **in_use)
    cli("run", status=3)

    first, drifted = (
        pd.read_csv(f"runs/s/rallies/{k}/tables/limits.csv").set_index("cohort") for k in (0, 1)
    )
    assert (set(first["verdict"]), set(drifted["verdict"])) == ({"met"}, {"not met"})
    assert drifted["threshold"].tolist() == first["threshold"].tolist()
    vectors = transform(rallies[1][0], ignore_budget=True) if in_use else rallies[1][0]
    expected = em.audit(vectors, rallies[1][1], by="group", threshold=first["threshold"].iloc[0])
    np.testing.assert_allclose(drifted["value"], oracle.one(expected)["fmr"].values.diagonal())
    assert oracle.one(em.open_results("runs/s/rallies/1"))["pooled_fmr"] <= 1e-3
    assert "still not met" in cli("run", status=3)


def test_a_threshold_that_the_study_has_dropped_is_not_frozen(cli):
    write_rally("in/1")
    write_catalog(INCOMING, limits={"fmr": 1e-4}, threshold=0.999)
    cli("run", status=4)
    write_catalog(INCOMING, limits={"fmr": 1e-4})
    assert "threshold 0.999" not in cli("run", status=3)


@pytest.mark.slow
def test_a_limit_just_at_the_truth_is_seldom_met_and_seldom_not_met():
    design = Design((120, 60, 30, 15), (3, 2, 4, 3))
    options = {"by": "group", "threshold": 0.42, "resamples": 0}
    audits = [Slice(em.audit(*design.rally(seed, pull=0), **options)) for seed in range(400)]
    for name in ("fmr", "fnmr"):
        truth = np.mean([one[f"pooled_{name}"] for one in audits])
        found = np.array([[x.verdict for x in check_limits(one, {name: truth})] for one in audits])
        shares = (found == "met").mean(axis=0).max(), (found == "not met").any(axis=1).mean()
        print(name, truth, shares)
        assert max(shares) <= 0.07
