"""Stores and run folders that are shared, oddly named, littered or damaged."""

import errno
from pathlib import Path

import pandas as pd
import pytest
import xarray as xr

import evenmatch as em
import oracle
from rallies import INCOMING, audit_of, computed, dataset, save_rally, write_catalog, write_rally


def test_a_refused_run_leaves_another_runs_store(cli, monkeypatch):
    from evenmatch.catalog.sources import Source

    def while_another_run_stores(*_):
        Path("shared/runs/other").mkdir(parents=True)
        Path("shared/runs/other/subjects.json").write_text("{}")
        raise em.InputError("refused")

    write_rally("a")
    monkeypatch.setattr(Source, "ingested", while_another_run_stores)
    cli(audit_of("a") + " --store shared", status=2)
    assert {x.name for x in Path("shared").rglob("*.json")} == {
        "evenmatch-store.json",
        "subjects.json",
    }
    assert not Path("out").exists()


def test_litter_and_emptied_markers_do_not_make_a_folder_foreign(cli):
    write_rally("a")
    Path("store").mkdir()
    Path("store/.DS_Store").write_text("Finder")
    cli(command := audit_of("a") + " --store store")
    for folder in [x for top in ("store", "out") for x in Path(top).rglob("*") if x.is_dir()]:
        (folder / ".DS_Store").write_text("Finder")
    assert computed(cli(command)) == []
    for marker in ("store/evenmatch-store.json", "out/.evenmatch/published.json"):
        Path(marker).write_text("")
    assert computed(cli(command)) == ["report"]
    assert len(list(Path("out/history").glob("*/report.html"))) == 1


def test_folders_may_have_any_name(cli):
    name = "o::p [1]*%20#"
    embeddings, _ = write_rally(name)
    xr.DataArray(embeddings, name="x").to_zarr("e.zarr", consolidated=False)
    Path("e.zarr").rename(f"{name}/e.zarr")
    cli(f"audit '{name}/manifest.csv' --embeddings '{name}/e.zarr' --out '{name}/o::q'")
    assert em.open_scores(f"{name}/o::q")[0, 0] == pytest.approx(1, abs=1e-4)
    assert [path.name for path in Path().iterdir()] == [name]


@pytest.mark.parametrize("given", ["0,35", "1,05", "62,5", "0,35,0,4"])
def test_a_decimal_comma_is_not_two_thresholds(cli, given):
    write_rally("a")
    assert "may be a decimal one" in cli(f"{audit_of('a')} --threshold {given}", status=2)


def test_check_lists_the_problems_of_every_file(cli):
    for folder in "ab":
        write_rally(folder)
    for name in ("a/manifest.csv", "pairs.csv", "decided.csv", "first.csv", "second.csv"):
        Path(name).write_text("x,y,z\nu,v,w\n")
    Path("a/embeddings.npy").write_text("damaged")
    named = {"a": dataset("a") | {"pairs": "pairs.csv", "exclusions": "decided.csv"}}
    named |= {x: {"manifest": "b/manifest.csv", "scores": f"{x}.csv"} for x in ("first", "second")}
    write_catalog(named)
    printed = cli("check", status=2)
    for name in ("a/manifest.csv", "embeddings.npy", "pairs.csv", "decided", "first", "second"):
        assert name in printed


def test_a_column_that_no_file_has_is_refused(cli):
    write_rally("a")
    write_catalog({"a": dataset("a") | {"columns": {"group": "grop"}}})
    assert "no column 'grop'" in cli("check", status=2)


@pytest.mark.parametrize("code", [errno.EIO, errno.EACCES])
def test_a_passing_fault_does_not_mark_a_rally_as_bad(cli, monkeypatch, code):
    from evenmatch_flows.watching import tick

    def failing(*_, **__):
        raise OSError(code, "It will pass")

    write_catalog(INCOMING, resamples=0)
    write_rally("in/1")
    with monkeypatch.context() as patch:
        patch.setattr("numpy.lib.format.open_memmap", failing)
        assert tick("s", return_state=True).name == "Failed"
    assert tick("s", return_state=True).name == "Completed"


def test_drift_drops_the_threshold_of_a_run_that_was_replaced(cli):
    write_catalog(INCOMING, resamples=0, limits={"fmr": 0.5})
    write_rally("in/1", pull=2)
    write_rally("in/2", seed=1)
    cli("run")
    corrected = oracle.one(em.audit(*write_rally("in/1"), resamples=0))["threshold"].item()
    cli("run")
    assert pd.read_csv("runs/drift.csv")["threshold"].unique() == pytest.approx([corrected])
    for name in "12":
        limits = pd.read_csv(f"runs/s/rallies/{name}/tables/limits.csv")
        assert limits["threshold"].unique() == pytest.approx([corrected])
    assert cli("run").count("nothing new") == 2


def test_a_cumulative_study_does_not_merge_people_who_share_an_id(cli):
    _, labels = write_rally("in/1")
    embeddings, _ = write_rally("in/2", seed=1)
    save_rally("in/2", embeddings, labels)
    write_catalog(INCOMING, cumulative=True, resamples=0)
    for command in ("check", "run"):
        assert "own_ids: true" in cli(command, status=2)

    write_catalog(
        {"incoming": INCOMING["incoming"] | {"own_ids": True}}, cumulative=True, resamples=0
    )
    cli("run")
    assert em.open_results("runs/s")["subjects"].sum() == 240
    own = {"incoming": INCOMING["incoming"] | {"own_ids": True}}
    write_catalog(own, cumulative=True, resamples=0, methods="erase")
    assert "erase" in cli("run")

    returning, labels = oracle.people(0, cohorts=(60, 60), images=4, dimensions=32)
    for name, rows in (("1", slice(0, None, 2)), ("2", slice(1, None, 2))):
        save_rally(f"in/{name}", returning[rows], labels[rows])
    write_catalog(INCOMING, cumulative=True, resamples=0)
    assert "taken as the same person: 120." in cli("run")
