"""Fitted on one half of UTKFace and judged on the other, with FNMR on LFW at that threshold."""

import numpy as np
import pandas as pd
import pytest

import evenmatch as em
from evenmatch.inputs.cohorts import populate
from evenmatch.transforms import returning_subjects

BY = ["race", "gender"]
ORIGINAL_FNMR = 66 / 7004


def load(data, name):
    return np.load(data / f"{name}.sface.npy"), pd.read_csv(data / f"{name}.csv", dtype=str)


@pytest.fixture(scope="module")
def fitting(data):
    return load(data, "utkface/fit")


@pytest.fixture(scope="module")
def lfw(data):
    embeddings, labels = load(data, "lfw/all")
    labels["turn"] = labels.groupby("subject").cumcount()
    return embeddings[labels["turn"] < 5], labels[labels["turn"] < 5].reset_index(drop=True)


@pytest.fixture(scope="module")
def judge(data, lfw):
    faces = load(data, "utkface/validate")
    rows = lfw[1].reset_index()
    pairs = rows.merge(rows, on="subject").query("index_x < index_y")

    def judged(transform):
        results = em.audit(*faces, by=BY, target_fmr=1e-3, transform=transform, resamples=0)
        one = results.sel(variant=transform.method, subset="all").isel(operating_point=0)
        probe, reference = (
            transform(lfw[0], side=side, ignore_budget=True) for side in ("probe", "reference")
        )
        mated = (probe[pairs["index_x"]] * reference[pairs["index_y"]]).sum(axis=1)
        return one, (mated <= one["threshold"].item()).mean()

    return judged


@pytest.mark.parametrize("has_mated", [False, True])
def test_equalize_comes_near_chance_at_no_cost(fitting, lfw, judge, has_mated):
    transform = em.fit(*fitting, by=BY, method="equalize", mated=lfw if has_mated else None)
    results, fnmr = judge(transform)
    assert transform.is_recommended
    assert results["garbe"] <= 0.10
    assert results["ineq"] <= 2.0
    assert fnmr <= 1.1 * ORIGINAL_FNMR


@pytest.mark.parametrize("has_mated", [False, True])
def test_auto_evens_out_the_diagonal(fitting, lfw, judge, has_mated):
    transform = em.fit(*fitting, by=BY, mated=lfw if has_mated else None)
    results, fnmr = judge(transform)
    assert transform.is_recommended
    assert transform.rank <= 8
    assert any("unmeasured" in note for note in transform.notes) != has_mated
    assert results["ineq_within"] <= 3.2
    assert fnmr <= 1.1 * ORIGINAL_FNMR
    assert transform.threshold == pytest.approx(results["threshold"].item(), abs=0.005)


def test_svd_on_many_subjects_ruins_recognition_and_says_so(fitting, lfw, judge):
    transform = em.fit(*fitting, by=BY, method="svd", mated=lfw)
    results, fnmr = judge(transform)
    assert transform.rank == pytest.approx(60, abs=2)
    assert results["garbe"].item() == pytest.approx(0.215, abs=0.02)
    assert fnmr == pytest.approx(0.040, abs=0.005)
    assert transform.breaches_budget

    unmeasured = em.fit(*fitting, by=BY, method="svd")
    assert not unmeasured.is_recommended
    assert "could ruin recognition" in unmeasured.notes[0]


@pytest.mark.parametrize("seed", range(2))
def test_auto_recommends_nothing_for_shuffled_labels(fitting, seed):
    embeddings, labels = fitting
    transform = em.fit(embeddings, labels.sample(frac=1, random_state=seed).reset_index(), by=BY)
    assert (transform.chosen, transform.is_recommended) == ("none", False)


def test_returning_subjects_are_mostly_found_and_seldom_invented(data, fitting, lfw):
    def side(embeddings, labels):
        return embeddings, populate(labels, [])

    embeddings, labels = lfw
    first, second = labels["turn"] == 0, labels["turn"] == 1
    renamed = labels[second].assign(subject="new " + labels["subject"])
    found = returning_subjects(
        *side(embeddings[first], labels[first]), *side(embeddings[second], renamed)
    )
    is_right = "new " + found["subject_a"] == found["subject_b"]
    assert is_right.sum() > 0.75 * second.sum()
    assert is_right.mean() > 0.99
    assert len(returning_subjects(*side(*fitting), *side(*load(data, "utkface/validate")))) <= 4
