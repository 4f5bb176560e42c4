"""What fitting a transform costs, in CPU time on one thread.

python benchmarks/fitting.py
"""

import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

import evenmatch as em


def rally(subjects: int, dimensions: int) -> tuple[np.ndarray, pd.DataFrame]:
    rng = np.random.default_rng(0)
    cohort = np.arange(subjects) % 4
    means = 0.3 * rng.normal(size=(4, dimensions))
    embeddings = means[cohort] + rng.normal(size=(subjects, dimensions))
    return embeddings, pd.DataFrame({"subject": np.arange(subjects), "cohort": cohort})


def seconds(work: Callable[[], object], rounds: int) -> float:
    times = []
    for _ in range(rounds):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def measure() -> list[tuple[str, float, str]]:
    def fit(method: str, subjects: int, rounds: int = 1) -> float:
        return seconds(partial(em.fit, *rally(subjects, 512), by="cohort", method=method), rounds)

    with threadpool_limits(1):
        bare = seconds(partial(np.linalg.svd, rally(600, 512)[0], full_matrices=False), 5)
        rows = [("Fit svd, 600 x 512, 1,000 shuffles", fit("svd", 600, 5) / bare, "x the bare SVD")]
        return rows + [
            (f"Fit {method}, {subjects:,} x 512", fit(method, subjects), "s")
            for subjects in (2_000, 14_000)
            for method in ("svd", "auto", "equalize")
        ]


if __name__ == "__main__":
    for what, value, unit in measure():
        print(f"{what:45} {value:8.2f} {unit}")
