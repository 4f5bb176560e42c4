"""After `forget`, no byte that evenmatch wrote holds the subject, and nobody else is touched."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evenmatch as em
from evenmatch.storage import files
from rallies import (
    INCOMING,
    audit_of,
    dataset,
    files_holding,
    read_csv,
    save_rally,
    write_catalog,
    write_rally,
)

ID = "ID-4711"


def rally(folder, seed=0, name=ID):
    """The first three samples are the subject's. Returns the first one's embedding."""
    embeddings, labels = write_rally(folder, seed, cohorts=(20, 20))
    labels.loc[:2, "subject"] = name
    embeddings[30] = embeddings[1]  # so that the review lists the subject
    save_rally(folder, embeddings, labels)
    return embeddings[0].tobytes()


def traces(home, *markers):
    found = [
        path for one in markers for folder in (".", home) for path in files_holding(folder, one)
    ]
    found += [x for x in Path().rglob("*.parquet") if ID in pd.read_parquet(x).to_csv()]
    sources = ("manifest.csv", "embeddings.npy", "decided.csv")
    return sorted({str(path) for path in found if path.name not in sources})


def has_subject(folder, name=ID):
    return name in read_csv(f"{folder}/samples.csv")["subject"].values


def test_every_byte_goes(cli, home, monkeypatch):
    embedding = rally("a")
    write_rally("b", seed=1, cohorts=(20, 20))
    write_catalog(
        {"a": dataset("a"), "b": dataset("b")}, datasets="b", fit="a", methods="svd", resamples=0
    )
    cli("run")
    cli(audit_of("a") + " --export scores.csv")
    cli(audit_of("a") + " --seed 1 --export scores.parquet")
    crashes = [
        "out/.evenmatch/published.json.staging/samples.csv",
        ".partial-x1/scores",
        "scores.csv.0a.partial",
    ]
    for path in crashes:
        files.write(path, ID.encode())
    sources = {path: path.read_bytes() for path in Path("a").iterdir()}

    monkeypatch.setattr("click.termui.visible_prompt_func", lambda _: "n")
    printed = cli(f"forget {ID}", status=1)
    assert "samples.csv: 3 rows" in printed
    assert "transforms/a.matcher.svd.npz" in printed
    assert len(traces(home, ID, embedding)) > 10

    assert "Done" in cli(f"forget {ID} --yes")
    assert traces(home, ID, embedding) == []
    assert {path: path.read_bytes() for path in sources} == sources
    assert em.open_results("out")["presented"].sum() == 120

    assert "consent was withdrawn: 3" in cli(audit_of("a", "new"))
    assert traces(home, ID, embedding) == []
    rest = np.load("a/embeddings.npy")[3:], read_csv("a/manifest.csv")[3:]
    expected = em.audit(*rest, by="group", resamples=0)["false_matches"]
    np.testing.assert_array_equal(em.open_results("new")["false_matches"], expected)
    for name in ("scores.csv", "scores.parquet"):
        np.testing.assert_array_equal(
            em.audit_scores(name, by="group", resamples=0)["false_matches"], expected
        )


def test_an_id_in_several_datasets_needs_a_choice(cli):
    ours, theirs = rally("a"), rally("b", seed=1)
    for name in "ab":
        cli(audit_of(name, f"out-{name}") + " --store shared")
    printed = cli(f"forget {ID} --yes", status=2)
    assert all(part in printed for part in ("out-a", "out-b", "--only", "--everywhere"))
    assert has_subject("out-a")

    cli(f"forget {ID} --only out-a --yes")
    assert (has_subject("out-a"), has_subject("out-b")) == (False, True)
    assert (len(files_holding("shared", ours)), len(files_holding("shared", theirs))) == (0, 1)
    assert "consent was withdrawn: 3" in cli(audit_of("a", "elsewhere"))
    assert "withdrawn only from another dataset: 1" in cli(
        audit_of("b", "out-b") + " --store shared"
    )

    cli(f"forget {ID} --only out-a --undo")
    cli(audit_of("a", "elsewhere"))
    assert has_subject("elsewhere")
    cli(f"forget {ID} --everywhere --yes")
    assert not has_subject("out-b")
    assert "no such withdrawal" in cli("forget other --undo", status=2)


def test_a_catalogs_dataset_includes_the_rallies_to_come(cli):
    rally("in/1"), rally("b", seed=1)
    write_catalog(INCOMING | {"b": dataset("b")}, resamples=0)
    cli("run")
    cli(f"forget {ID} --only incoming --yes")
    rally("in/2", seed=2)
    cli("run")
    assert [*map(has_subject, ("runs/s", "runs/s/rallies/1", "runs/s/rallies/2"))] == [
        True,
        False,
        False,
    ]


@pytest.mark.parametrize("asked", [ID, "0-00005"])
def test_both_ids_of_a_relabelled_subject_go(cli, home, asked):
    embedding = rally("a")
    cli(audit_of("a", "before"))
    Path("decided.csv").write_text(f"subject,decision,new_subject\n{ID},relabel subject,0-00005\n")
    cli(audit_of("a") + " --exclusions decided.csv")
    cli(f"forget {asked} --yes")
    assert traces(home, ID, "0-00005", embedding) == []
    assert "consent was withdrawn: 6" in cli(audit_of("a", "before"))
    cli(f"forget {asked} --undo")
    assert "withdrawn" not in cli(audit_of("a", "before"))


def test_a_sample_that_stood_under_another_id_goes_too(cli, home):
    rally("a")
    cli(audit_of("a", "before"))
    Path("decided.csv").write_text(f"sample,decision,new_subject\n50,relabel,{ID}\n")
    cli(audit_of("a") + " --exclusions decided.csv")
    cli(f"forget {ID} --yes")
    assert len(read_csv("before/samples.csv")) == 116
    assert "consent was withdrawn: 4" in cli(audit_of("a", "before"))
    assert traces(home, ID, np.load("a/embeddings.npy")[50].tobytes()) == []


def test_damaged_records_hide_nobody(cli, home):
    embedding = rally("a")
    cli(audit_of("a"))
    for pattern in ("subjects.json", "published.json", "samples.zarr/zarr.json"):
        next(Path("out").rglob(pattern)).write_text("")
    cli(f"forget {ID} --yes")
    assert traces(home, ID, embedding) == []


def test_a_read_only_folder_is_named_and_blocks_nothing(cli, home, monkeypatch):
    rally("a")
    cli(audit_of("a", "frozen"))
    Path("decided.csv").write_text(f"subject,decision,new_subject\n0-00005,relabel subject,{ID}\n")
    cli(audit_of("a") + " --exclusions decided.csv")

    def refusing(real):
        def call(path, *arguments, **options):
            if "frozen" in Path(path).parts:
                raise PermissionError(13, "Permission denied")
            return real(path, *arguments, **options)

        return call

    with monkeypatch.context() as patch:  # the tests may run as root, whom no mode stops
        for name in ("touch", "unlink", "mkdir"):
            patch.setattr(Path, name, refusing(getattr(Path, name)))
        patch.setattr(shutil, "rmtree", refusing(shutil.rmtree))
        printed = cli(f"forget {ID} --yes", status=1)
    assert "Done" not in printed
    assert "frozen/samples.csv" in printed.partition("These remain")[2]
    assert not has_subject("out")
    assert "consent was withdrawn: 6" in cli(audit_of("a", "new"))
    assert "Done" in cli(f"forget {ID} --yes")
    assert traces(home, ID, "0-00005") == []


def test_an_id_that_is_nowhere_is_not_done(cli):
    printed = cli("forget nobody --yes", status=2)
    assert "Done" not in printed
    assert "Is it spelt right?" in printed


def test_a_withdrawn_id_that_lost_its_zeros_stops_the_run(cli):
    rally("a", name="007")
    cli(audit_of("a"))
    cli("forget 007 --yes")
    rally("a", name="7")
    assert "'7' may be '007', who has withdrawn" in cli(audit_of("a"), status=2)
    cli("forget 7 --undo")
    cli(audit_of("a"))
    assert has_subject("out", "7")
