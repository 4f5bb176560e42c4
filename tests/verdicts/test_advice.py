"""One verdict on a transform, from costs that are read at equal FMR."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evenmatch as em
import oracle
from evenmatch.stages.judge import validated
from evenmatch.transforms.correction import Correction
from evenmatch.verdicts.advice import Evidence, advise
from rallies import dataset, save_rally, split_rally, write_catalog
from simulation import damping

GOOD = Evidence(
    "b",
    "held out",
    garbe=[0.7, 0.3],
    worst_fmr=[0.01, 0.002],
    fnmr=[0.02, 0.021],
    garbe_change=[-0.4, -0.5, -0.3],
    cost=[1.05, 0.95, 1.15],
)
NAMING = {"dataset": "b", "fitted_on": "a", "role": "held out", "synthetic": False}


@pytest.mark.parametrize(
    ("changes", "verdict", "why"),
    [
        ({}, "recommended", "it helps, within the FNMR budget"),
        ({"cost": [1.08, 0.8, 1.5]}, "undecided", "may be over budget"),
        ({"cost": [1.45, 1.1, 1.9]}, "undecided", "may be over budget"),
        ({"cost": [1.45, 1.3, 1.6]}, "not recommended", "do not use it"),
        ({"cost": [np.nan] * 3}, "undecided", "unmeasured"),
        ({"garbe_change": [-0.4, -0.9, 0.1]}, "undecided", "not shown to even out"),
        ({"garbe_change": [0.2, 0.1, 0.3]}, "not recommended", "less even"),
        ({"worst_fmr": [0.002, 0.003]}, "not recommended", "raises the worst cohort's FMR"),
        ({"hurt_cohorts": ["women"]}, "recommended", "FNMR rises for women"),
    ],
)
def test_the_verdict_follows_the_evidence(changes, verdict, why):
    advice = advise([replace(GOOD, **changes)], budget=1.25, is_gentle=True)
    assert (advice.verdict, why in advice.why) == (verdict, True)
    assert ("helps" in advice.why) <= (verdict != "not recommended")


def test_the_most_precise_cost_decides_unless_another_is_a_breach():
    def judged(*costs):
        return advise([replace(GOOD, cost=one) for one in costs], budget=1.25, is_gentle=True)

    assert judged([0.9, 0.6, 1.2], [1.2, 1.1, 1.3]).verdict == "undecided"
    assert judged([1.5, 0.8, 3], [1.1, 1, 1.2]).cost == 1.1
    assert judged([2, 1.3, 3], [1.1, 1, 1.2]).cost == 2


def test_a_cohort_whose_fnmr_rises_is_named():
    embeddings, labels = oracle.people(0, cohorts=(300, 300), dimensions=32, pull=0, noise=0)
    is_first = (labels["group"] == "g00").to_numpy()
    # The first cohort's faces differ mostly along the coordinates that are removed.
    embeddings[is_first, :8] *= 3
    embeddings += 0.6 * np.random.default_rng(0).normal(size=embeddings.shape)
    embeddings[~is_first, :8] *= 0.1
    transform = replace(damping(32, 8), correction=Correction.removing(np.eye(32)[:8]))
    results = em.audit(embeddings, labels, by="group", transform=transform, resamples=200)
    judged = validated(replace(transform, evidence=()), [results.assign_attrs(NAMING)])
    assert judged.evidence[-1].hurt_cohorts == ["g00"]


def test_at_a_fixed_threshold_a_correction_is_compared_at_the_originals_fmr(cli):
    named = split_rally("a", "b", noise=0.9)
    options = {"datasets": "b", "fit": "a", "methods": "erase", "fnmr_budget": 1.5}
    write_catalog(named, threshold=0.45, **options)
    cli("run")

    results = em.open_results("runs/s")
    fixed, matched = (results.sel(subset="all").isel(operating_point=k) for k in (0, 1))
    assert fixed["threshold"].values.tolist() == [0.45, 0.45]
    assert fixed["pooled_fmr"][1] < fixed["pooled_fmr"][0] / 2
    assert fixed["fnmr_cost"][1] > 1.25 > matched["fnmr_cost"][1]
    assert (matched["pooled_false_matches"] == fixed["pooled_false_matches"][0]).all()
    [path] = Path("runs/s/transforms").iterdir()
    transform = em.load_transform(path)
    assert transform.evidence[-1].cost[0] == matched["fnmr_cost"][1]
    assert "it helps" in transform.notes[0]


@pytest.mark.parametrize(("pull", "budget"), [(0, 1.25), (0.25, 1.25), (0.6, 1.25), (0.6, 1.0)])
@pytest.mark.parametrize("method", ["auto", "svd"])
def test_the_page_the_terminal_and_the_file_give_one_verdict(cli, method, pull, budget):
    save_rally("a", *oracle.people(1, cohorts=(80, 80), dimensions=24, pull=[pull, 0.1 * pull]))
    write_catalog({"a": dataset("a")}, methods=method, fnmr_budget=budget)
    printed = cli("run")

    [path] = Path("runs/s/transforms").iterdir()
    transform, page = em.load_transform(path), Path("runs/s/report.html").read_text()
    findings = json.loads(Path("runs/s/results.json").read_text())["findings"]
    applied = cli(
        f"apply {path} a/embeddings.npy --out x.npy", status=2 * transform.breaches_budget
    )
    for text in (printed, page, str(findings), "" if transform.breaches_budget else applied):
        said = set(re.findall(r"is ((?:not )?recommended|undecided)", text))
        assert said == ({transform.advice.verdict} if text else set())
    assert ("do not use it" in page) == transform.breaches_budget


@pytest.mark.slow
@pytest.mark.parametrize(("removed", "truth"), [(1, 1.08), (4, 1.4)])
def test_the_budget_allows_for_noise(removed, truth):
    transform = replace(damping(64, 1), correction=Correction.removing(np.eye(64)[:removed]))

    def audit(seed, subjects):
        rally = oracle.people(
            seed, cohorts=[subjects // 2] * 2, images=4, dimensions=64, pull=0, noise=0.9
        )
        return em.audit(*rally, by="group", target_fmr=1e-3, transform=transform, resamples=200)

    assert oracle.one(audit(0, 6000), "erase")["fnmr_cost"] == pytest.approx(truth, abs=0.05)
    blank = replace(transform, evidence=(), fnmr_budget=1.25)

    def verdicts(subjects, rallies):
        audits = (audit(seed, subjects).assign_attrs(NAMING) for seed in range(1, rallies + 1))
        return pd.Series([validated(blank, [one]).advice.budget for one in audits])

    right, wrong = ("met", "not met")[:: 1 if truth < 1.25 else -1]
    small, large = verdicts(200, 200), verdicts(1500, 20)
    print(small.value_counts().to_dict(), large.value_counts().to_dict())
    assert (small == wrong).mean() <= 0.05
    assert (large == right).mean() >= 0.5
