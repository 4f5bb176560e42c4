"""The command line: start-up, small and large audits, re-runs, and a cluster."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from harness import best_of, cluster, rally, sgemm

EVENMATCH = [str(Path(sys.executable).with_name("evenmatch"))]
EMPTY_FLOW = "import great_expectations, prefect; prefect.flow(lambda: None, name='empty')()"
CATALOG = """
datasets: {d: {manifest: small.csv, embeddings: small.npy}}
studies: {s: {datasets: d, by: group}}
"""


def call(command, folder, **environment):
    return partial(
        subprocess.run,
        command,
        cwd=folder,
        env=os.environ | environment,
        check=True,
        capture_output=True,
    )


@contextmanager
def in_background(command, folder):
    with subprocess.Popen(
        command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.terminate()


def anew(work, out):
    """Each run gets a fresh folder. Moving the last one aside takes no time."""

    def run():
        if out.exists():
            out.rename(out.with_name(f"old-{time.monotonic_ns()}"))
        work()

    return run


def measure():
    import evenmatch  # noqa: F401  (switches telemetry off for the baselines too)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ |= {"EVENMATCH_HOME": f"{name}/home", "PREFECT_HOME": f"{name}/baseline"}
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        for size, samples in (("small", 2000), ("large", 53_231)):
            embeddings, labels = rally(samples, 512)
            np.save(folder / f"{size}.npy", embeddings)
            labels.to_csv(folder / f"{size}.csv", index=False)
        (folder / "data_catalog.yaml").write_text(CATALOG)

        def python(code, **environment):
            return call([sys.executable, "-c", code], folder, **environment)

        def audit(size, *more):
            options = ["--embeddings", f"{size}.npy", "--by", "group", "--out", "out", *more]
            return call([*EVENMATCH, "audit", f"{size}.csv", *options], folder)

        def small_runs(baseline, where):
            first, run = anew(audit("small"), folder / "out"), call([*EVENMATCH, "run"], folder)
            limit, *times = best_of(
                3, baseline, first, audit("small"), anew(run, folder / "runs"), run
            )
            for what, took in zip(
                ("A small audit", "Its re-run", "A small run", "Its re-run"), times, strict=True
            ):
                yield (
                    f"{what}, {where}",
                    took / limit,
                    f"x an empty flow with Great Expectations; {took:.1f} s",
                )

        ours, limit = best_of(5, call([*EVENMATCH, "--help"], folder), python("import prefect"))
        yield "evenmatch --help", ours / limit, "x import prefect"
        bare, whole, limit = best_of(
            5, *map(python, ("import evenmatch", "from evenmatch import audit", "import xarray"))
        )
        yield "import evenmatch", bare / limit, "x import xarray"
        yield "from evenmatch import audit", whole / limit, "x import xarray"
        yield from small_runs(python(EMPTY_FLOW), "no server")

        with in_background([*EVENMATCH, "serve", "--port", "0"], folder) as serve:
            url = serve.stdout.readline().decode().split()[-1]
            password = (folder / "home/password").read_text().strip()
            time.sleep(5)
            yield from small_runs(
                python(EMPTY_FLOW, PREFECT_API_URL=f"{url}/api", PREFECT_API_AUTH_STRING=password),
                "server running",
            )
            here, limit = best_of(
                2, anew(audit("large"), folder / "out"), partial(sgemm, embeddings)
            )
            yield (
                "audit of 53,231 x 512, matrix stored, to the report",
                here / limit,
                f"x bare sgemm; {here:.1f} s",
            )
            for old in folder.glob("old-*"):
                shutil.rmtree(old)
            with cluster(2) as address:
                [there] = best_of(2, anew(audit("large", "--scheduler", address), folder / "out"))
            yield "The same on a cluster of 2 workers", there / here, f"x the time; {there:.1f} s"
