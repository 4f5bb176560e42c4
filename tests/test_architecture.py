"""What docs/architecture.md says of the code holds."""

import ast
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import evenmatch as em
from rallies import EVENMATCH, computed, dataset, split_rally, write_catalog

ROOT = Path(__file__).parent.parent


def test_no_two_public_classes_share_a_name():
    paths = [x for top in ("src", "schemas", "tasks", "flows") for x in (ROOT / top).rglob("*.py")]
    nodes = [node for path in paths for node in ast.parse(path.read_text()).body]
    names = Counter(node.name for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, uses in names.items() if uses > 1 and name[0] != "_"] == []


def test_the_flow_can_be_imported_and_called(prefect_server, tmp_path, monkeypatch):
    from prefect import get_client

    from evenmatch.catalog.plans import plans_for, read_catalog
    from evenmatch_flows.pipeline import audit_study

    monkeypatch.chdir(tmp_path)
    write_catalog(split_rally("a"))
    [plan] = plans_for(*read_catalog(Path("data_catalog.yaml")), "s")
    state = audit_study(plan, return_state=True)
    assert state.is_completed()
    assert em.open_results("runs/s")["subjects"].sum() == 180
    with get_client(sync_client=True) as client:
        assert client.read_flow_run(state.state_details.flow_run_id).parameters == {"study": "s"}


# For each kind of addition: the file and text of its one definition, and of its one listing.
ADDITIONS = [
    ("measures/distributions.py", "def own_thresholds(", """\
def margin(view, at):
    return {"margin": at["mated_mean"] - at["threshold"]}
"""),
    ("variables.py", "    ks.ks_tests: {", """\
    distributions.margin: {"margin": Variable(_BY_COHORT, "mated mean over the threshold")},
"""),
    ("transforms/methods.py", "METHODS = {", """\
def _centre(fitting):
    fit = partial(linear.erase, rank=1, damped_share=0)
    return fitting.candidates(Recipe("centre", True, fit))
"""),
    ("transforms/methods.py", '    "erase": Method', '    "centre": Method(_centre),\n'),
    ("inputs/layouts.py", "def _pyeer(", """\
def _triples(rows, expected):
    return (0, ["probe", "reference", "score"]) if all(map(_ends_in_a_score, rows)) else None
"""),
    ("inputs/layouts.py", "    Layout(\"a header such", '    Layout("triples", _triples),\n'),
]  # fmt: skip


@pytest.mark.slow
def test_each_addition_is_a_definition_and_a_listing_and_no_old_output_is_reused(cli, monkeypatch):
    named = split_rally("a", "b")
    write_catalog(named, datasets="b", fit="a", methods="svd")
    cli("run")
    shutil.copytree(Path(em.__file__).parent, "changed/evenmatch")
    monkeypatch.setenv("PYTHONPATH", str(Path("changed").absolute()))

    def run():
        return computed(subprocess.check_output([EVENMATCH, "run"], text=True))

    assert run() == []
    for name, before, added in ADDITIONS:
        path = Path("changed/evenmatch", name)
        path.write_text(path.read_text().replace(before, added + before, 1))
    assert {"transform", "scores", "results"} <= set(run())

    write_catalog(named, datasets="b", fit="a", methods="centre")
    run()
    results = em.open_results("runs/s")
    assert results["variant"].values.tolist() == ["original", "centre"]
    expected = results["mated_mean"] - results["threshold"]
    np.testing.assert_allclose(results["margin"], expected.transpose(*results["margin"].dims))
    assert "margin" in Path("runs/s/tables/cohorts.csv").read_text()

    Path("scores.txt").write_text("0 1 0.9\n0 3 0.1\n1 3 0.2\n")
    write_catalog({"a": {"manifest": dataset("a")["manifest"], "scores": "scores.txt"}})
    run()
    assert em.open_results("runs/s")["pooled_nonmated_pairs"].item() == 2
