"""`evenmatch run` and `check`: corrections, several matchers, curation and users' own suites."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evenmatch as em
import oracle
from rallies import computed, dataset, read_csv, save_rally, split_rally, write_catalog, write_rally


def test_fit_validate_and_mated_check(cli):
    write_catalog(
        split_rally("a", "b", "m", noise=0.9),
        datasets="b",
        fit="a",
        mated="m",
        methods="erase",
        fnmr_budget=5,
    )
    cli("run")

    held_out, same = em.open_results("runs/s"), em.open_results("runs/s", dataset="a")
    assert (held_out.attrs["role"], same.attrs["role"]) == ("held out", "same set")
    after = oracle.one(held_out, "erase")
    assert after["garbe_change_high"] < 0
    [path] = Path("runs/s/transforms").iterdir()
    transform = em.load_transform(path)
    assert transform.threshold == after["threshold"]
    assert transform.validation[0]["after"]["garbe"] == after["garbe"]

    cli(f"apply {path} m/embeddings.npy --out vectors.npy --onnx transform.onnx")
    vectors, subject = (
        np.load("vectors.npy"),
        read_csv("m/manifest.csv")["subject"].to_numpy(object),
    )
    mated = (vectors @ vectors.T)[np.triu(subject[:, None] == subject, 1)]
    assert after["mated_check_pooled_false_nonmatches"] == (mated <= transform.threshold).sum() > 0
    nonmated = (vectors @ vectors.T)[np.triu(subject[:, None] != subject)]
    assert after["mated_check_pooled_fmr"] == (nonmated > transform.threshold).mean()
    own = oracle.one(em.open_results("runs/s", dataset="m"), "erase")
    assert transform.evidence[-1].cost[0] == own["fnmr_cost"]
    assert "exists" in cli(f"apply {path} m/embeddings.npy --out vectors.npy", status=2)

    cli(
        f"audit b/manifest.csv --embeddings b/embeddings.npy --by group --transform {path} "
        "--out used --resamples 0"
    )
    np.testing.assert_array_equal(
        em.open_results("used")["false_matches"], held_out["false_matches"]
    )


def test_each_rally_is_judged_by_every_other(cli):
    write_catalog(split_rally("a", "b"), methods="svd", resamples=0)
    cli("run")
    audits = json.loads(Path("runs/s/results.json").read_text())["audits"]
    assert {(one["dataset"], one["fitted_on"]) for one in audits if one["role"] == "held out"} == {
        ("a", "b"),
        ("b", "a"),
    }
    assert len(list(Path("runs/s/transforms").iterdir())) == 2


def test_a_lone_rally_is_judged_in_halves(cli):
    write_catalog(split_rally("a"), methods="svd", resamples=0)
    cli("run")
    halves = [em.open_results("runs/s", dataset=f"a, half {k}") for k in (1, 2)]
    assert [oracle.one(half)["subjects"].values.tolist() for half in halves] == [[45, 45]] * 2
    [path] = Path("runs/s/transforms").iterdir()
    assert len(em.load_transform(path).validation) == 2


def test_leakage_is_refused_by_row(cli):
    write_catalog(split_rally("a", "b"), datasets="b", fit="a")
    embeddings, labels = np.load("b/embeddings.npy"), read_csv("b/manifest.csv")
    labels.loc[:2, "subject"], embeddings[7] = "0-00000", np.load("a/embeddings.npy")[20]
    save_rally("b", embeddings, labels)

    for printed in (cli("run", status=2), cli("check", status=2)):
        assert "row 2, column subject: subject '0-00000' is also in a" in printed
        assert "row 9, column sample: the image" in printed
    assert not Path("runs/s").exists()
    save_rally("b", embeddings[:, :20], labels)
    assert "another matcher" in cli("run", status=2)


def test_a_returning_subject_is_reported(cli):
    write_catalog(
        split_rally("a", "b", noise=0.3), datasets="b", fit="a", methods="svd", resamples=0
    )
    embeddings = np.load("b/embeddings.npy")
    embeddings[:3] = np.load("a/embeddings.npy")[:3] + np.random.default_rng(0).normal(
        0, 0.2, (3, 48)
    )
    np.save("b/embeddings.npy", embeddings)

    assert "under other ids" in cli("run")
    assert read_csv("runs/s/review.csv")[["subject", "other_subject"]].values.tolist()[-1] == [
        "0-00001",
        "0-00000",
    ]


def test_matchers_side_by_side(cli):
    embeddings, labels = write_rally("a")
    np.save("a/weak.npy", embeddings[:, :8])
    write_catalog(
        {
            "a": {
                "manifest": "a/manifest.csv",
                "embeddings": {"strong": "a/embeddings.npy", "weak": "a/weak.npy"},
            }
        }
    )
    printed = cli("run")

    assert "a, strong" in printed
    expected = em.audit(embeddings[:, :8], labels, by="group", resamples=0)
    np.testing.assert_array_equal(em.open_results("runs/s", matcher="weak")["fmr"], expected["fmr"])
    with pytest.raises(em.InputError, match="Did you mean 'weak'"):
        em.open_results("runs/s", matcher="week")


def test_a_score_table_with_a_column_for_each_matcher(cli):
    embeddings, labels = write_rally("a", cohorts=(15, 15))
    i, j = np.triu_indices(90, 1)
    scores = {
        name: oracle.cosines(embeddings[:, :width])[i, j]
        for name, width in (("wide", 32), ("narrow", 9))
    }
    pd.DataFrame({"probe": i, "reference": j} | scores).to_csv("scores.csv", index=False)
    write_catalog({"a": {"manifest": "a/manifest.csv", "scores": "scores.csv"}}, fmr=0.01)
    cli("run")

    expected = em.audit(embeddings[:, :9], labels, by="group", target_fmr=0.01, resamples=0)
    np.testing.assert_array_equal(
        em.open_results("runs/s", matcher="narrow")["fmr"], expected["fmr"]
    )
    assert computed(cli("run")) == []


def test_review_finds_duplicates_and_swaps_and_its_decisions_apply(cli, data):
    embeddings, labels = np.load(data / "lfw/all.sface.npy"), read_csv(data / "lfw/all.csv")
    is_many = labels.groupby("subject")["sample"].transform("size") >= 4
    swapped = (
        labels[is_many & (labels["gender"] == "female")]
        .drop_duplicates("subject")
        .sample(10, random_state=0)
    )
    labels.loc[swapped.index, "subject"] = np.roll(swapped["subject"].to_numpy(object), 1)
    save_rally("lfw", embeddings, labels)
    write_catalog({"lfw": dataset("lfw")}, by="gender", resamples=0)

    assert re.search(
        r"could account for many false non-matches: [\d,]+ of [\d,]+ for female", cli("run")
    )
    review = read_csv("runs/s/review.csv")
    copies = review.query("finding == 'identical images' and subject != other_subject")
    assert set(copies["sample"]) | set(copies["other_sample"]) >= {
        "01673",
        "10441",
        "01092",
        "10748",
    }
    strays = review[review["sample"].isin(swapped["sample"]) & (review["finding"] == "wrong id")]
    assert dict(strays[["sample", "other_subject"]].values) == dict(
        swapped[["sample", "subject"]].values
    )

    review.loc[strays.index, ["decision", "new_subject"]] = [
        ("Relabel", one) for one in strays["other_subject"]
    ]
    review.loc[copies.index[:1], "decision"] = "exclude"
    review.to_csv("decided.csv", index=False)
    write_catalog({"lfw": dataset("lfw") | {"exclusions": "decided.csv"}}, by="gender", resamples=0)
    cli("run")
    samples = read_csv("runs/s/samples.csv")
    assert samples["subject"].tolist() == read_csv(data / "lfw/all.csv")["subject"].tolist()
    assert samples.loc[samples["status"] == "excluded", "sample"].tolist() == [
        copies["sample"].iloc[0]
    ]
    assert em.open_results("runs/s")["presented"].sum() == 13_232
    assert "exclusions" in json.dumps(
        json.loads(Path("runs/s/results.json").read_text())["provenance"]
    )


def test_check_reports_the_catalog_and_the_data_at_once(cli):
    embeddings, labels = write_rally("a")
    labels.loc[0, "subject"] = ""
    save_rally("a", embeddings, labels)
    write_rally("b")
    Path("b/embeddings.npy").unlink()
    write_catalog({"a": dataset("a"), "b": dataset("b")}, treshold=0.3, alpha=7)

    printed = cli("check", status=2)
    for cause in (
        "studies.s.treshold: unknown key. Did you mean 'threshold'?",
        "studies.s.alpha",
        "row 2, column subject",
        "b/embeddings.npy",
    ):
        assert cause in printed
    assert not Path("runs").exists()


def test_init_writes_a_catalog_that_its_schema_accepts(cli):
    import jsonschema
    from ruamel.yaml import YAML

    cli("init")
    catalog, schema = (
        Path("data_catalog.yaml"),
        json.loads(Path("data_catalog.schema.json").read_text()),
    )
    assert catalog.read_text() == (Path(__file__).parents[2] / catalog).read_text()
    content = YAML(typ="safe").load(catalog)
    jsonschema.validate(content, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(content | {"outptu": "x"}, schema)
    assert "rallies/spring/manifest.csv" in cli("check", status=2)
    assert "exists" in cli("init", status=2)
    assert "Did you mean 'baseline'" in cli("run baselin", status=2)


def test_a_weak_matchers_own_errors_are_not_blamed_on_the_ids(cli):
    write_rally("a", cohorts=(300, 300), noise=1)
    write_catalog({"a": dataset("a")}, resamples=0)
    assert "could account for" not in cli("run")
    assert em.open_results("runs/s")["pooled_fnmr"][0, 0, 0] > 0.3
    assert len(read_csv("runs/s/review.csv")) < 10


def test_placeholders_and_copies_that_set_the_threshold_are_listed_for_review(cli):
    embeddings, labels = write_rally("a", cohorts=(100, 100), images=1, dimensions=128, pull=0)
    embeddings[:30], embeddings[30:70] = 1, embeddings[30:70:4].repeat(4, axis=0)
    save_rally("a", embeddings, labels)
    write_catalog({"a": dataset("a")})
    printed = cli("run")

    assert "False matches are too few to tell" in printed
    assert "Failures to enrol fall hardest on g00: 30.0%" in printed
    found = read_csv("runs/s/review.csv")["finding"].value_counts().to_dict()
    assert found == {"identical images": 30, "placeholder": 30}
    assert (read_csv("runs/s/samples.csv")["status"] == "placeholder").sum() == 30
