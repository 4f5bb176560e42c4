"""Labs' own files and protocols, through the command line."""

from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr

import evenmatch as em
import oracle
from rallies import read_csv, save_rally, write_rally

QUICK = "--out out --resamples 0"


def test_a_workbook_with_a_title_and_untidy_labels(cli):
    embeddings, labels = write_rally("in")
    labels["age"] = 18 + labels["subject"].factorize()[0] % 50
    typed = labels.rename(columns=str.upper)
    typed.loc[::7, "GROUP"] = " " + typed["GROUP"].str.upper()
    with pd.ExcelWriter("labels.xlsx") as book:
        typed.to_excel(book, startrow=2, index=False)
        book.sheets["Sheet1"]["A1"] = "Spring rally"
    cli(f"audit labels.xlsx --embeddings in/embeddings.npy --by Group,AGE --bands Age=40 {QUICK}")

    expected = em.audit(embeddings, labels, by=["group", "age"], bands={"age": [40]}, resamples=0)
    xr.testing.assert_equal(em.open_results("out"), expected)


def test_embeddings_are_joined_anew_when_the_manifest_is_sorted(cli):
    embeddings, labels = write_rally("in", images=1)
    np.savez("named.npz", embeddings=embeddings, id=labels["subject"].to_numpy(str))
    audit = f"audit in/manifest.csv --embeddings named.npz --by group --fmr 0.01 {QUICK}"
    cli(audit)
    before = em.open_results("out")["false_matches"]
    save_rally("in", embeddings, labels[::-1])
    cli(audit)
    xr.testing.assert_equal(em.open_results("out")["false_matches"], before)


def test_probes_against_references(cli):
    embeddings, labels = write_rally("in")
    labels["set"] = np.where(labels["subject"].duplicated(), "Probe", "Reference")
    save_rally("in", embeddings, labels)
    cli(f"audit in/manifest.csv --embeddings in/embeddings.npy --by group --roles set {QUICK}")

    probes, references = (np.flatnonzero(labels["set"] == role) for role in ("Probe", "Reference"))
    scores, pairs = oracle.cosines(embeddings), [(i, j) for i in probes for j in references]
    oracle.assert_counts(
        oracle.one(em.open_results("out")),
        *oracle.counts(scores, labels, pairs, target=1e-3, has_roles=True),
    )
    matrix = xr.open_zarr(next(Path("out").rglob("matrix.zarr")), consolidated=False)["score"]
    np.testing.assert_allclose(
        matrix, scores[np.ix_(matrix["probe"], matrix["reference"])], atol=2e-5
    )

    np.save("scores.npy", scores[np.ix_(probes, references)])
    cli(
        "audit in/manifest.csv --scores scores.npy --by group --roles set --out listed "
        "--resamples 0"
    )
    for name in ("false_matches", "fnmr", "fpir", "fnir"):
        np.testing.assert_array_equal(em.open_results("listed")[name], em.open_results("out")[name])


def test_ofiqs_table_gates_embeddings(cli, data):
    ofiq = data / "ofiq/expected_results.csv"
    names = pd.read_csv(ofiq, sep=";", index_col=False)["Filename"].str.rsplit("/", n=1).str[-1]
    embeddings, labels = oracle.people(0, cohorts=[len(names)], images=1)
    save_rally("in", embeddings, labels.assign(path=names))
    cli(f"audit in/manifest.csv --embeddings in/embeddings.npy --ofiq {ofiq} --fmr 0.05 {QUICK}")

    samples = read_csv("out/samples.csv").set_index("path")
    assert "pose_roll" in samples.loc["b-02-rolled.png", "failed_checks"].split(";")
    compliant = oracle.one(em.open_results("out"), subset="compliant")
    assert 0 < compliant["samples"].item() == (samples["is_compliant"] == "True").sum()


def test_a_folder_for_each_subject(cli, data, models):
    table = read_csv(data / "london/manifest.csv").query("view == 'front' and subject <= '004'")
    for row in table.itertuples():
        Path("photos", row.subject).mkdir(parents=True, exist_ok=True)
        Path("photos", row.subject, f"{row.expression}.jpg").symlink_to(data / "london" / row.path)
    table[["subject", "gender"]].drop_duplicates().to_csv("subjects.csv", index=False)
    cli(
        f"audit subjects.csv --folders photos --matcher {models}/matcher.yaml "
        f"--threshold 0.4 {QUICK}"
    )

    audit = oracle.one(em.open_results("out"))
    assert (audit["pooled_mated_pairs"], audit["pooled_false_nonmatches"]) == (4, 0)
