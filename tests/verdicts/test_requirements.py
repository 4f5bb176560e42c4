"""Limits as users write them, the preset, and the plan, from Python and the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evenmatch as em
import oracle
from rallies import audit_of, dataset, real, save_rally, write_catalog, write_rally

EMBEDDINGS, LABELS = oracle.people(0, cohorts=(100, 100, 100, 100), pull=[0.6, 0.3, 0.3, 0.3])
LABELS["race"], LABELS["sex"] = np.divmod(LABELS["group"].factorize()[0], 2)
RESULTS = em.audit(EMBEDDINGS, LABELS, by="group", resamples=100)
RATIO = float(RESULTS["fmr_ratio"][0, 0, 0, 0])


@pytest.mark.parametrize(
    "typed",
    ["fmr_ratio=2,fnmr=0.1", "FMR_ratio = 2, fnmr = 10 %", {"fmr_ratio": "2", "fnmr": "10%"}],
)
def test_limits_as_they_are_typed(typed):
    expected = em.check_limits(RESULTS, {"fmr_ratio": 2, "fnmr": 0.1})
    pd.testing.assert_frame_equal(em.check_limits(RESULTS, typed), expected)
    assert [*expected][:7] == ["limit", "cohort", "value", "low", "high", "bound", "verdict"]


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("fnmr=0,01", "with a point"),
        ("fmr_ration=3", "fmr_ratio"),
        ("fnmr=1", "less than 1"),
        ("fmr_ratio=0", "greater than 0"),
        ("fnmr=0.1,fnmr=0.2", "each limit once"),
        ("nist", "nist-800-63a"),
        ("fmr_ratio<3", "such as fmr_ratio=3"),
        ({}, "at least one limit"),
    ],
)
def test_a_mistyped_limit_is_refused(typed, cause):
    with pytest.raises(em.InputError, match=cause) as refusal:
        em.check_limits(RESULTS, typed)
    assert len(refusal.value.problems) == 1


def test_a_limit_may_name_a_level_or_everyone():
    results = em.audit(EMBEDDINGS, LABELS, by=["race", "sex"], resamples=0)
    limits = {"fmr_ratio": {"Sex:1": 1, "0 0": 1.1}, "fnmr": {"(overall)": 0.9}}
    limits |= {
        "gfrr": {"race: 0": 0.9},
        "failure_to_enrol": {"(overall)": 0.02},
        "fpir": {"0 0": 0.01},
    }
    table, audit = (
        em.check_limits(results, limits).set_index(["limit", "cohort"]),
        oracle.one(results),
    )
    expected = {
        ("fnmr", "(overall)"): (audit["pooled_fnmr"], "met"),
        ("fmr_ratio", "0 0"): (audit["fmr_ratio"][0], "not met"),
        ("fmr_ratio", "sex: 1"): (audit["marginal_fmr_ratio"][3], "met"),
        ("gfrr", "race: 0"): (audit["marginal_gfrr"][0], "met"),
        ("failure_to_enrol", "(overall)"): (0, "met"),
        ("fpir", "0 0"): (audit["fpir"][0], "not met"),
    }
    assert [*table.index] == [*expected]
    for key, (value, verdict) in expected.items():
        assert table.loc[key, ["value", "verdict"]].tolist() == [
            pytest.approx(float(value)),
            verdict,
        ]


def test_a_ratio_that_could_not_be_missed_says_so():
    results = em.audit(EMBEDDINGS, LABELS, by="race", resamples=0)
    assert "under 2.00 in any case" in em.check_limits(results, "fmr_ratio=3")["reason"][0]
    alone = em.check_limits(em.audit(EMBEDDINGS, LABELS, resamples=0), "fmr_ratio=3")
    assert alone["verdict"].tolist() == ["not measured"]


def test_every_undecided_verdict_carries_its_plan():
    audit = oracle.one(RESULTS)
    names = (
        "fmr_ratio",
        "fnmr_ratio",
        "fnmr",
        "gfrr",
        "fpir",
        "garbe",
        "fdr",
        "ineq",
        "ineq_within",
    )
    limits = {name: 0.9999 * float(audit[name].max()) for name in names} | {
        "failure_to_enrol": 0.01
    }
    table = em.check_limits(RESULTS, limits)
    undecided = table[table["verdict"] == "undecided"]
    assert {*undecided["limit"]} == {*limits}
    assert (undecided["subjects_needed"] >= 100).all()
    assert table.drop(undecided.index)["subjects_needed"].isna().all()

    limit = {"fmr_ratio": 1.03 * RATIO}
    needed, plan = em.check_limits(RESULTS, limit)["subjects_needed"][0], em.plan(RESULTS, limit)
    assert plan["subjects"].tolist() == [needed] * 4
    assert plan["samples_per_subject"].tolist() == [3] * 4
    assert (
        em.plan(RESULTS, limit, power=0.6)["subjects"][0]
        < needed
        < em.plan(RESULTS, limit, power=0.9)["subjects"][0]
    )


def test_a_plan_says_what_it_cannot_know(data):
    single = em.audit(EMBEDDINGS[::3], LABELS[::3], by="group", resamples=0)
    plan = em.plan(single, "fnmr=0.01")
    assert plan["subjects"].isna().all()
    assert plan[["samples_per_subject", "outlook"]].values.tolist() == [[2, "not measured"]] * 4
    lists = em.audit_scores([data / f"scores/exp1_{x}.txt" for x in ("true", "false")], resamples=0)
    with pytest.raises(em.InputError, match="name no subjects"):
        em.plan(lists, "fnmr=0.01")
    with pytest.raises(em.InputError, match="The power is"):
        em.plan(RESULTS, "fnmr=0.01", power=80)
    with pytest.raises(em.InputError, match="whole results"):
        em.plan(oracle.one(RESULTS), "fnmr=0.01")


def test_a_tiny_cohort_does_not_set_the_size_of_the_others():
    results = em.audit(*oracle.people(0, cohorts=(400, 12)), by="group", resamples=0)
    large, small = em.plan(results, {"failure_to_enrol": 0.01})["subjects"]
    assert 3.9 < large / small < 4.1


def test_a_plan_is_for_labelled_subjects_with_as_many_samples_each(data):
    results = em.audit(*real(data, "lfw/all"), by="gender", resamples=0)
    plan, checks = em.plan(results, "fnmr=0.05"), em.check_limits(results, "fnmr=0.05")
    assert plan[["cohort", "samples_per_subject"]].values.tolist() == [["female", 2], ["male", 2]]
    assert "rough" in plan.attrs["notes"][0]
    assert checks["rally_needed"].max() == plan["subjects"].sum()


def test_the_commands_give_pythons_verdicts_and_plan(cli):
    save_rally("spring", EMBEDDINGS, LABELS)
    limits = f"fmr_ratio={1.03 * RATIO:.3f},fnmr=0.9"
    printed = cli(f"{audit_of('spring')} --limits {limits}", status=4)
    written, expected = pd.read_csv("out/tables/limits.csv"), em.check_limits(RESULTS, limits)
    pd.testing.assert_frame_equal(
        written[[*expected]].fillna({"reason": ""}), expected, check_dtype=False
    )

    subjects = f"{em.plan(RESULTS, limits)['subjects'].sum():,}"
    first_screen = Path("out/report.html").read_text().partition("<nav>")[0]
    for said in (
        "manifest.csv, embeddings.npy",
        "This rally cannot decide whether the matcher meets the requirement",
        f"a decision takes {subjects} subjects",
        "False matches fall hardest on g00",
        "review",
    ):
        assert said in first_screen
        assert said in printed or said == "review"
    assert printed.index("Decision") < printed.index("Who is worse off") < printed.index("GARBE")
    assert subjects in cli("plan out")
    assert "points to not met" in cli("plan out --limits fmr_ratio=1.1 --power 0.9")
    assert "does not meet the requirement" in cli(
        f"{audit_of('spring')} --limits fmr_ratio=1.1", status=3
    )
    assert "--limits" in cli(f"{audit_of('spring')} --limits fnmr=0,01", status=2)


def test_the_preset_has_a_row_for_each_figure_and_claims_no_conformance(cli):
    write_rally("a", cohorts=(150, 150))
    printed = cli(f"{audit_of('a')} --limits NIST-800-63A", status=3)
    table = pd.read_csv("out/tables/limits.csv").drop_duplicates("limit").set_index("limit")
    assert table["bound"].to_dict() == {
        "fmr": 1e-4,
        "fnmr": 0.01,
        "fmr_ratio": 1.25,
        "fnmr_ratio": 1.25,
        "fpir": 1e-3,
    }
    assert table.loc["fmr", "value"] == pytest.approx(5e-5, rel=0.05)
    assert table.loc["fpir", "verdict"] == "not measured"
    for text in (printed, Path("out/report.html").read_text()):
        assert "all within-cohort pairs" in text
        assert "no claim of conformance" in text

    write_catalog(
        {"a": dataset("a")},
        limits={"preset": "nist-800-63a", "fpir": "none", "fnmr": 0.99},
        threshold=0.9,
    )
    cli("run", status=4)
    table = pd.read_csv("runs/s/tables/limits.csv")
    assert ({*table["threshold"]}, "fpir" in {*table["limit"]}) == ({0.9}, False)
    assert "FPIR" not in cli("plan runs/s")


@pytest.mark.parametrize(("gallery", "verdict"), [(440, "not met"), (450, "not measured")])
def test_the_preset_needs_nine_tenths_of_the_gallery(gallery, verdict):
    results = em.audit(EMBEDDINGS, LABELS, by="group", gallery=gallery, resamples=0)
    table = em.check_limits(results, "nist-800-63a").drop_duplicates("limit").set_index("limit")
    assert table.loc["fpir", "verdict"] == verdict
    assert table.loc["fmr", "threshold"] == results["threshold"][0, 0, 1]
    assert "The threshold was set to give 0.010%" in table.loc["fmr", "reason"]


def test_limits_hold_at_the_worst_cohorts_threshold(cli):
    save_rally("a", EMBEDDINGS, LABELS)
    command = f"{audit_of('a')} --fmr 0.001 --limits fmr=0.002"
    cli(command, status=3)
    cli(f"{command} --worst-cohort")
    assert "set for a target" in cli(f"{audit_of('a')} --threshold 0.5 --worst-cohort", status=2)
