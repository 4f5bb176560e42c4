"""The review lists what a person can check, and no decision is lost."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evenmatch as em
import oracle
from rallies import audit_of, computed, dataset, read_csv, save_rally, write_catalog, write_rally


@pytest.fixture
def reviewed(cli):
    """A run whose review lists sample 40 as a copy of sample 0."""
    embeddings, labels = write_rally("a")
    embeddings[40] = embeddings[0]
    save_rally("a", embeddings, labels)
    cli(audit_of("a"))
    review = read_csv("out/review.csv").query("finding == 'identical images'")
    return review.assign(decision="exclude"), embeddings, labels


def excluded(folder):
    return read_csv(f"{folder}/samples.csv").query("status == 'excluded'")["sample"].tolist()


def test_decisions_typed_into_the_review_itself_last(cli, reviewed):
    decided, *_ = reviewed
    decided.to_csv("out/review.csv", index=False, sep=";")
    assert "1 decisions that this run would not use" in cli(audit_of("a"), status=2)
    for _ in range(3):
        printed = cli(audit_of("a") + " --exclusions out/review.csv")
        assert excluded("out") == decided["sample"].tolist()
    assert computed(printed) == []


def test_decisions_under_another_datasets_name(cli, reviewed):
    decided, *_ = reviewed
    decided.to_csv("decided.csv", index=False)
    named = {name: dataset("a") | {"exclusions": "decided.csv"} for name in ("spring", "rally")}
    write_catalog({"spring": named["spring"]}, resamples=0)
    assert "says 'rally', but this is 'spring'" in cli("run", status=2)
    write_catalog(named, resamples=0)
    assert "Decisions for other datasets, not used: 1." in cli("run")
    assert len(excluded("runs/s")) == 1


def test_a_decision_does_not_hit_whoever_now_has_its_row(cli, reviewed):
    decided, embeddings, labels = reviewed
    decided.to_csv("decided.csv", index=False)
    save_rally("a", embeddings[::-1], labels[::-1])
    assert "rows moved?" in cli(audit_of("a") + " --exclusions decided.csv", status=2)


def test_a_later_decision_may_name_a_new_id(tmp_path):
    embeddings, labels = oracle.people(0)
    rows = [("new", "exclude subject", ""), ("0-00000", "relabel subject", "new")]
    table = pd.DataFrame(rows, columns=["Subject", "Decision", "New subject"])
    table.to_csv(tmp_path / "decided.csv", index=False)
    results = em.audit(embeddings, labels, exclusions=tmp_path / "decided.csv", resamples=0)
    assert results["samples"].sum() == len(labels) - 3


@pytest.mark.parametrize("subjects", [1, 300])
def test_near_identical_frames_are_listed_as_one_group(tmp_path, subjects):
    embeddings, labels = oracle.people(0, cohorts=[2500], dimensions=128)
    frames = embeddings[:1] + np.random.default_rng(0).normal(0, 0.01, (300, 128))
    video = pd.DataFrame({"subject": [f"video {k % subjects}" for k in range(300)]})
    both = (
        np.concatenate([embeddings[3:], frames]),
        pd.concat([labels[3:], video], ignore_index=True),
    )
    em.audit(*both, target_fmr=0.01, review=tmp_path / "review.csv", resamples=0)
    review = read_csv(tmp_path / "review.csv").query("subject.str.startswith('video')")
    assert len(review) == 299
    assert review["group"].nunique() == 1


def test_profiles_are_not_blamed_on_ids_but_a_swap_is(tmp_path, data, models):
    rally = em.enrol(data / "london/manifest.csv", matcher=models / "matcher.yaml")
    fronts = np.flatnonzero(rally["expression"] == "smiling")[:2]
    rally["embedding"].values[fronts] = rally["embedding"].values[fronts[::-1]]
    labels = pd.DataFrame({name: rally[name].values for name in ("sample", "subject")})
    for number, given in enumerate([(rally,), (rally["embedding"].values, labels)]):
        em.audit(
            *given, threshold=0.363, review=(path := Path(tmp_path, f"{number}.csv")), resamples=0
        )
        blamed = read_csv(path).query("finding == 'wrong id'")["sample"]
        assert {*blamed} == {*rally["sample"].values[fronts]}
