"""Matchers against each other, on the same subjects."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evenmatch as em
import oracle
from evenmatch.verdicts.ranking import ranking_findings
from evenmatch.verdicts.wording import Slice
from rallies import read_csv, write_catalog

EMBEDDINGS, LABELS = oracle.people(0, cohorts=(90, 90), dimensions=48, pull=0.2)
LABELS["sample"] = "x" + LABELS.index.astype(str)
UNFAIR = EMBEDDINGS + 0.6 * (LABELS["group"] == "g01").to_numpy()[:, None]
GIVEN = {"full": EMBEDDINGS, "unfair": UNFAIR, "cut": EMBEDDINGS[:, :20]}
OPTIONS = {"by": "group", "resamples": 100}
ENDS = ["difference", "low", "high"]


def compared(given, **options):
    return em.compare_matchers(given, LABELS, **OPTIONS | options)


def listed(embeddings):
    one, other = np.triu_indices(len(LABELS), 1)
    ids, score = LABELS["sample"].to_numpy(), oracle.cosines(embeddings)[one, other]
    return pd.DataFrame({"probe": ids[one], "reference": ids[other], "score": score})


def test_each_difference_is_that_of_the_two_audits():
    table = compared(GIVEN).set_index(["measure", "first", "second"])
    audits = {
        n: em.audit(x, LABELS, by="group", target_fmr=1e-3, worst_cohort=True)
        for n, x in GIVEN.items()
    }
    for ending, point in (("", 1), ("_at_worst_cohort", 0)):
        one, other = (Slice(audits[name], point=point) for name in ("full", "cut"))
        names = {"pooled_fnmr": "pooled_fnmr", "worst_fnmr": "fnmr", "gfrr": "pooled_gfrr"}
        for measure, name in (names | {"worst_fmr_ratio": "fmr_ratio", "garbe": "garbe"}).items():
            row = table.loc[measure + ending, "full", "cut"]
            assert row["difference"] == pytest.approx(one[name].max() - other[name].max())
            assert row["low"] <= row["difference"] <= row["high"]
            assert row["second_threshold"] == other["threshold"]
    said = [one.headline for one in ranking_findings(table.reset_index())]
    assert said[0] == "full and unfair are the most accurate at an equal false match rate"
    assert said[2] == "full and cut are the fairest"


def test_swapping_the_matchers_turns_the_differences():
    forth, back = (
        compared({name: GIVEN[name] for name in x}) for x in (["full", "cut"], ["cut", "full"])
    )
    np.testing.assert_allclose(forth[ENDS], -back[["difference", "high", "low"]], atol=1e-12)


def test_declining_the_hard_subjects_gains_nothing():
    scores = oracle.cosines(EMBEDDINGS).diagonal(1)[::3]
    picky = np.where(np.repeat(scores < np.quantile(scores, 0.2), 3)[:, None], np.nan, EMBEDDINGS)
    table = compared({"all": EMBEDDINGS, "picky": picky})
    rows = table.set_index("measure")
    assert not rows.loc[
        ["pooled_fnmr", "worst_fnmr", "worst_fmr_ratio", "garbe"], "difference"
    ].any()
    assert rows.loc["gfrr", "high"] < 0
    assert "count only in GFRR: 36" in table.attrs["notes"][0]
    assert next(ranking_findings(table)).headline.startswith("all is more accurate")
    scored = compared({"all": listed(EMBEDDINGS), "picky": listed(picky)})
    np.testing.assert_allclose(scored[ENDS], table[ENDS], atol=1e-9)


def test_every_kind_of_input_gives_one_table(cli):
    two = {name: GIVEN[name] for name in ("full", "cut")}
    expected = compared(two)
    LABELS.to_csv("manifest.csv", index=False)
    for name, embeddings in two.items():
        np.save(f"{name}.npy", embeddings)
        listed(embeddings).to_csv(f"{name}.csv", index=False)
    both = (
        listed(two["full"])
        .rename(columns={"score": "full"})
        .assign(cut=-listed(two["cut"])["score"])
    )
    both.to_csv("both.csv", index=False)
    tables = [
        compared({"full": "full.npy", "cut": "cut.csv"}),
        compared({"full": oracle.cosines(two["full"]), "cut": listed(two["cut"])}),
        compared("both.csv", distances={"cut": True}),
    ]
    audit = "audit manifest.csv --by group --resamples 100"
    for k, given in enumerate(
        [
            "--embeddings full.npy --embeddings cut.npy",
            "--scores full=full.csv --scores cut=cut.csv",
        ]
    ):
        printed = cli(f"{audit} {given} --out out{k}")
        assert "full is more accurate at an equal false match rate" in printed
        assert all(f"Who is worse off: manifest.csv, {name}" in printed for name in two)
        tables.append(pd.read_csv(f"out{k}/tables/matchers.csv"))
    dataset = {"manifest": "manifest.csv", "scores": "both.csv", "distances": {"cut": True}}
    write_catalog({"a": dataset})
    cli("run")
    tables.append(pd.DataFrame(json.loads(Path("runs/s/results.json").read_text())["matchers"]))
    rallies = {name: em.open_samples("out0", matcher=name) for name in two}
    tables.append(em.compare_matchers(rallies, **OPTIONS))
    for table in tables:
        np.testing.assert_allclose(table[ENDS], expected[ENDS], atol=1e-9)

    rallies["cut"] = rallies["cut"].isel(sample=slice(30, None))
    table = em.compare_matchers(rallies, **OPTIONS)
    shared = em.compare_matchers({n: x[30:] for n, x in two.items()}, LABELS[30:], **OPTIONS)
    np.testing.assert_allclose(table[ENDS], shared[ENDS])
    assert table.attrs["notes"] == ["Subjects who are not in every matcher's rally, not used: 10."]


def test_each_vendor_has_its_own_threshold(cli):
    own = {"full": 0.45, "cut": 0.6}
    table = compared({name: GIVEN[name] for name in own}, threshold=own)
    row = table.query("operating_point == 'fixed thresholds' and measure == 'pooled_fmr'").iloc[0]
    for side, (name, threshold) in zip(("first", "second"), own.items(), strict=True):
        np.save(f"{name}.npy", GIVEN[name])
        audit = Slice(em.audit(GIVEN[name], LABELS, threshold=threshold))
        assert row[f"{side}_value"] == audit["pooled_fmr"]

    LABELS.to_csv("manifest.csv", index=False)
    audit = "audit manifest.csv --by group --resamples 100 --out out"
    audit += " --embeddings full.npy --embeddings cut.npy"
    cli(f"{audit} --threshold full=0.45,cut=0.6 --limits fmr=0.05")
    np.testing.assert_allclose(pd.read_csv("out/tables/matchers.csv")[ENDS], table[ENDS])
    assert (
        pd.read_csv("out/tables/limits.csv").groupby("matcher")["threshold"].max().to_dict() == own
    )
    assert "Give 'cut' a threshold too" in cli(f"{audit} --threshold full=0.45", status=2)
    assert "no matcher 'ful'" in cli(f"{audit} --threshold ful=0.45 --threshold cut=0.6", status=2)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"a": EMBEDDINGS}, "two or more matchers"),
        ({"a": EMBEDDINGS, "b": EMBEDDINGS[:-1]}, "539"),
    ],
)
def test_what_cannot_be_compared_is_refused(given, cause):
    with pytest.raises(em.InputError, match=cause):
        compared(given)


def test_what_was_not_measured_is_not_ranked(tmp_path):
    given, labels = {name: x[::3] for name, x in GIVEN.items()}, LABELS[::3]
    table = em.compare_matchers(given, labels, **OPTIONS, target_fmr=0.01)
    assert [one.headline for one in ranking_findings(table)] == ["full and cut are the fairest"]
    table = em.compare_matchers(given, labels, **OPTIONS, target_fmr=1e-6)
    assert table["difference"].isna().all()
    audits = {name: em.audit(x, labels, **OPTIONS, target_fmr=1e-6) for name, x in given.items()}
    assert "cannot be compared" in em.write_report(audits, tmp_path, comparison=table).read_text()


def test_the_two_matchers_of_rfw_against_a_bootstrap_of_our_own(data):
    """Mated pairs are drawn by subject. Non-mated ones seldom share any, and are drawn by pair."""
    files = data / "rfw/two_matchers.csv", data / "rfw/manifest.csv"
    table = em.compare_matchers(*files, by="race", target_fmr=0.01, distances=True)
    rows, pairs = table.set_index("measure"), pd.read_csv(files[0])
    people = read_csv(files[1]).set_index("sample")
    probe, reference = (people.loc[pairs[side]] for side in ("probe", "reference"))
    is_mated = probe["subject"].to_numpy() == reference["subject"].to_numpy()
    distance, race = pairs[["balanced", "vggface2"]].to_numpy(), probe["race"].factorize()[0]
    subject, rng = probe["subject"][is_mated].factorize()[0], np.random.default_rng(0)

    def differences(drawn, weight):
        threshold = np.sort(distance[drawn], axis=0)[len(drawn) // 100]
        fnmr = weight[subject] @ (distance[is_mated] >= threshold) / weight[subject].sum()
        is_match = pd.DataFrame(distance[drawn] < threshold)
        worst = is_match.groupby(race[drawn]).mean().max() / is_match.mean()
        return fnmr[0] - fnmr[1], worst[0] - worst[1]

    nonmated, subjects = np.flatnonzero(~is_mated), subject.max() + 1
    seen = differences(nonmated, np.ones(subjects))
    drawn = [
        differences(rng.choice(nonmated, len(nonmated)), rng.poisson(1, subjects))
        for _ in range(500)
    ]
    low, high = np.quantile(drawn, [0.025, 0.975], axis=0)
    print(seen, low, high, rows.loc[["pooled_fnmr", "worst_fmr_ratio"], ENDS])
    assert rows.loc["pooled_fnmr", ["first_value", "second_value"]].tolist() == [
        2363 / 7229,
        3142 / 7229,
    ]
    assert high[0] < 0 < high[1] and low[1] < 0
    for k, (measure, ranks) in enumerate(
        {"pooled_fnmr": [1, 2], "worst_fmr_ratio": [1, 1]}.items()
    ):
        row = rows.loc[measure]
        assert row["difference"] == pytest.approx(seen[k])
        assert row[["first_rank", "second_rank"]].tolist() == ranks
        assert 0.85 < (row["high"] - row["low"]) / (high[k] - low[k]) < 1.5
