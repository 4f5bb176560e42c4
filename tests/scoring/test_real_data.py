import numpy as np
import pandas as pd
import pytest

import evenmatch as em
import oracle


def load(data, name):
    return np.load(data / f"{name}.sface.npy"), pd.read_csv(data / f"{name}.csv", dtype=str)


def test_utkface_counts(data):
    audit = oracle.one(em.audit(*load(data, "utkface/validate"), by=["race", "gender"]))

    assert audit["cohort"].values.tolist() == [
        "Black female",
        "Black male",
        "White female",
        "White male",
    ]
    assert audit["false_matches"].values.tolist() == [
        [1237, 110, 88, 28],
        [110, 260, 24, 56],
        [88, 24, 102, 21],
        [28, 56, 21, 73],
    ]
    assert (audit["nonmated_pairs"] == 250_000 - 125_250 * np.eye(4)).all()
    assert audit["threshold"] == pytest.approx(0.3492819, abs=1e-7)
    summaries = [float(audit[name]) for name in ("garbe", "fdr", "ineq", "ineq_within")]
    assert summaries == pytest.approx([0.79185, 0.99017, 118.046, 16.945], rel=2e-5)
    for name in ("garbe", "fdr", "ineq", "ineq_within", "net_clustering"):
        assert audit[f"{name}_p_value"] < 0.01
        assert audit[f"{name}_low"] < audit[name] < audit[f"{name}_high"]


def test_lfw_counts(data):
    audit = oracle.one(em.audit(*load(data, "lfw/all"), by="gender", resamples=0))

    assert audit["threshold"] == pytest.approx(0.3643384, abs=1e-7)
    assert audit["subjects"].sel(cohort="(unlabelled)") == 5
    assert audit["false_matches"][:2, :2].values.tolist() == [[10_168, 11_412], [11_412, 65_655]]
    assert audit["nonmated_pairs"][:2, :2].values.tolist() == [
        [4_372_477, 30_400_587],
        [30_400_587, 52_468_057],
    ]
    assert audit["false_nonmatches"][:2].values.tolist() == [211, 251]
    assert audit["mated_pairs"][:2].values.tolist() == [9_803, 232_454]


def test_lfw_accuracy_over_ten_folds(data):
    results = em.audit(
        *load(data, "lfw/all"), by="gender", pairs=data / "lfw/pairs.csv", resamples=50
    )

    assert results.sizes["fold"] == 10
    assert results["fold_accuracy"].mean() == pytest.approx(0.9940, abs=3e-4)
    assert oracle.one(results)["pooled_mated_pairs"] == 3000


@pytest.mark.parametrize(
    ("files", "threshold", "counts"),
    [
        (["dev-4col.txt"], 0.045884, [5, 520, 85, 390]),
        (["dev-5col.txt"], 0.045884, [5, 520, 85, 390]),
        (["exp1_true.txt", "exp1_false.txt"], 0.06614096, [49, 4950, 360, 2793]),
        (["exp3_true.txt", "exp3_false.txt"], 93, [650, 66_633, 455, 2786]),
    ],
)
def test_score_files(data, files, threshold, counts):
    paths = tuple(data / "scores" / name for name in files)
    results = em.audit_scores(paths if len(paths) > 1 else paths[0], target_fmr=0.01)

    audit, names = (
        oracle.one(results),
        ["false_matches", "nonmated_pairs", "false_nonmatches", "mated_pairs"],
    )
    assert audit["threshold"] == pytest.approx(threshold, abs=1e-8)
    assert [audit[f"pooled_{name}"] for name in names] == counts
    assert ("independent" in " ".join(results.attrs["notes"])) == (len(files) == 2)


def test_reversed_scores_are_refused_with_the_fix(data):
    with pytest.raises(em.InputError, match=r"reversed.*say so with `--similarities`"):
        em.audit_scores(data / "scores/dev-4col.txt", distances=True)


def test_a_score_table_gives_the_results_of_its_embeddings(data, tmp_path):
    embeddings, labels = load(data, "utkface/validate")
    labels["sample"] = labels["subject"]
    i, j = np.triu_indices(len(labels), 1)
    ids = labels["sample"].astype("category")
    table = {
        "probe": ids.array[i],
        "reference": ids.array[j],
        "score": oracle.cosines(embeddings)[i, j],
    }
    pd.DataFrame(table).to_parquet(tmp_path / "scores.parquet")

    options = {"by": ["race", "gender"], "resamples": 200}
    listed = em.audit_scores(tmp_path / "scores.parquet", labels, **options)
    direct = em.audit(embeddings, labels, **options)

    for name, values in direct.items():
        # Net clustering needs the embeddings, and histograms follow the range of the scores.
        if "score" not in values.dims and not name.startswith("net_clustering"):
            tolerance = 2e-3 if name == "ks_nonmated" else 1e-7
            np.testing.assert_allclose(
                listed[name], values, rtol=1e-5, atol=tolerance, err_msg=name
            )
