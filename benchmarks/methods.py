"""The table of transforms on real faces.

    python benchmarks/methods.py

Fits on one half of UTKFace, and judges on the other at pooled FMR 1e-3. FNMR is LFW's, at that
same threshold. Needs the test data (EVENMATCH_SHARED).
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import evenmatch as em
from evenmatch.transforms import Transform

DATA = Path(__file__).parent.parent / os.environ.get("EVENMATCH_SHARED", "../shared") / "data"
BY = ["race", "gender"]

Rally = tuple[np.ndarray, pd.DataFrame]


def load(name: str) -> Rally:
    return np.load(DATA / f"{name}.sface.npy"), pd.read_csv(DATA / f"{name}.csv", dtype=str)


def first(rally: Rally, count: int, *, of_each: str | list[str]) -> Rally:
    embeddings, labels = rally
    is_kept = (labels.groupby(of_each).cumcount() < count).to_numpy()
    return embeddings[is_kept], labels[is_kept]


def judge(transform: Transform | None, faces: Rally, mated: Rally) -> dict:
    results = em.audit(*faces, by=BY, target_fmr=1e-3, transform=transform, resamples=0)
    fairness = results.sel(subset="all").isel(variant=-1, operating_point=0)
    threshold = fairness["threshold"].item()
    results = em.audit(*mated, by="gender", threshold=threshold, transform=transform, resamples=0)
    cost = results.sel(subset="all").isel(variant=-1, operating_point=0)
    return {
        **{name: fairness[name].item() for name in ("garbe", "ineq", "ineq_within")},
        **{name: cost["fnmr"].sel(cohort=name).item() for name in ("female", "male")},
        "fnmr": cost["pooled_fnmr"].item(),
    }


def main() -> None:
    fitting, faces = load("utkface/fit"), load("utkface/validate")
    mated = first(load("lfw/all"), 5, of_each="subject")
    print("| Method | Subjects | Choice | GARBE | INEQ | INEQ* | FNMR | female | male |")
    print("|---" * 9 + "|")
    rows = [("none", "", None)]
    for method in ("svd", "auto", "equalize"):
        for size in (150, 500):
            transform = em.fit(*first(fitting, size, of_each=BY), by=BY, method=method)
            rows.append((f"`{method}`", f"{4 * size:,}", transform))
    for method, subjects, transform in rows:
        found = judge(transform, faces, mated)
        print(
            f"| {method} | {subjects} | {transform.chosen if transform else ''} "
            f"| {found['garbe']:.3f} | {found['ineq']:.1f} | {found['ineq_within']:.1f} "
            f"| {found['fnmr']:.2%} | {found['female']:.2%} | {found['male']:.2%} |"
        )


if __name__ == "__main__":
    main()
