"""`evenmatch serve`: a real cron tick, the UI in a browser, and the password."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

import oracle
from rallies import (
    EVENMATCH,
    audit_of,
    dataset,
    eventually,
    files_holding,
    own_environment,
    running,
    save_rally,
    write_catalog,
    write_rally,
)

pytestmark = pytest.mark.slow
HOSTILE = "<img src=x onerror=alert(1)>"


def log_in(page, url, password):
    page.goto(f"{url}/v2/")
    page.fill("input[type=password]", password)
    page.keyboard.press("Enter")
    page.wait_for_url("**/dashboard*")


def test_a_tick_picks_up_a_rally_and_the_ui_shows_it(tmp_path, home, page, monkeypatch):
    (tmp_path / "MARKED-PATH").mkdir()
    monkeypatch.chdir(tmp_path / "MARKED-PATH")
    incoming = {"pattern": "in/*", "manifest": "manifest.csv", "embeddings": "embeddings.npy"}
    write_catalog({"incoming": incoming}, schedule="* * * * *")
    options = {"env": own_environment(), "stdout": subprocess.PIPE, "text": True}

    with running([EVENMATCH, "serve", "--port", "0"], **options) as serve:
        url, password = serve.stdout.readline().split()[-1], (home / "password").read_text().strip()
        assert httpx.post(f"{url}/api/flow_runs/filter").status_code == 401
        assert subprocess.run([EVENMATCH, "serve", "--port", "0"], **options).returncode == 2
        embeddings, labels = oracle.people(0, cohorts=(60, 60), pull=[1, 0.2])
        save_rally("in/autumn", embeddings, labels.replace({"group": {"g00": HOSTILE}}))

        def read(kind, **filters):
            return httpx.post(
                f"{url}/api/{kind}/filter", json=filters, auth=tuple(password.split(":"))
            ).json()

        def finished(name):
            return read(
                "flow_runs",
                flow_runs={"name": {"any_": [name]}, "state": {"type": {"any_": ["COMPLETED"]}}},
            )

        [run] = eventually(lambda: finished("s: autumn"), 240)
        assert Path("runs/s/rallies/autumn/report.html").exists()
        subprocess.run([EVENMATCH, *audit_of("in/autumn").split()], check=True, **options)
        assert finished("audit")
        eventually(
            lambda: (
                len(
                    [
                        t
                        for t in read("task_runs")
                        if t["name"].endswith(": rally") and t["state_type"] == "COMPLETED"
                    ]
                )
                == 5
            )
        )

        log_in(page, url, password)
        artifacts = {
            one["key"]: one["id"]
            for one in read("artifacts", artifacts={"flow_run_id": {"any_": [run["id"]]}})
        }
        views = {
            "tasks": (f"runs/flow-run/{run['id']}?tab=Task Runs", "text=score: autumn"),
            "artifacts": (
                f"runs/flow-run/{run['id']}?tab=Artifacts",
                "text=Contract met: embeddings",
            ),
            "summary": (
                f"artifacts/artifact/{artifacts['summary']}",
                f"text=fall hardest on {HOSTILE}",
            ),
            "heat-map": (
                f"artifacts/artifact/{artifacts['fmr-matrix']}",
                "img[src^='data:image/svg']",
            ),
        }
        for name, (path, expected) in views.items():
            page.goto(f"{url}/v2/{path}")
            page.wait_for_selector(expected)
            page.screenshot(
                path=Path(os.environ.get("EVENMATCH_SCREENSHOTS", tmp_path), f"{name}.png")
            )
        # Prefect's UI probes its own server for a login and for features that it may lack.
        page.faults[:] = [fault for fault in page.faults if "the server responded" not in fault]

    assert not files_holding(home / "prefect", "MARKED-PATH")
    with pytest.raises(httpx.ConnectError):
        httpx.get(f"{url}/api/health")


def test_the_demo_is_one_connected_graph_in_the_ui(tmp_path, home, page, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"env": own_environment(), "stdout": subprocess.PIPE, "text": True}
    with running([EVENMATCH, "serve", "--port", "0"], **options) as serve:
        url, password = serve.stdout.readline().split()[-1], (home / "password").read_text().strip()
        subprocess.run([EVENMATCH, "demo"], check=True, **options)
        auth = tuple(password.split(":"))
        [run] = httpx.post(f"{url}/api/flow_runs/filter", auth=auth).json()
        address = f"/api/flow_runs/{run['id']}/graph-v2"
        eventually(lambda: "report: " in httpx.get(url + address, auth=auth).text)

        page.set_viewport_size({"width": 1600, "height": 1100})
        log_in(page, url, password)
        with page.expect_response(lambda response: address in response.url) as drawn:
            page.goto(f"{url}/v2/runs/flow-run/{run['id']}")
        nodes = dict(drawn.value.json()["nodes"])
        page.wait_for_selector("canvas")
        page.wait_for_timeout(3000)
        page.screenshot(path=Path(os.environ.get("EVENMATCH_SCREENSHOTS", tmp_path), "graph.png"))
        page.faults[:] = [fault for fault in page.faults if "the server responded" not in fault]

    def leads_to(key):
        return {nodes[key]["label"]}.union(*(leads_to(one["id"]) for one in nodes[key]["children"]))

    assert len(nodes) == 25
    assert all("report: synthetic-demo" in leads_to(key) for key in nodes)
    assert {one["label"].split(":")[0] for one in nodes.values() if not one["parents"]} == {
        "ingest"
    }


def test_the_work_pool_deployment_runs(cli):
    write_rally("a")
    Path("data_catalog.yaml").write_text(
        json.dumps(
            {
                "datasets": {"a": dataset("a")},
                "studies": {"nightly": {"datasets": "a"}},
                "settle_seconds": 0,
            }
        )
    )
    shutil.copy(Path(__file__).parents[2] / "deployments/prefect.yaml", ".")
    prefect = [sys.executable, "-m", "prefect", "--no-prompt"]
    environment = os.environ | {"EVENMATCH_CATALOG": str(Path("data_catalog.yaml").absolute())}
    worker = "worker start --pool evenmatch --type process --install-policy never --run-once"
    for command in (worker, "deploy --all", "deployment run 'evenmatch watch/nightly'", worker):
        subprocess.run([*prefect, *shlex.split(command)], env=environment, check=True, timeout=120)
    assert Path("runs/nightly/report.html").exists()
